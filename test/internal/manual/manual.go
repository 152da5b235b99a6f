// Package manual reads the examples out of the README and the pages under
// docs/, so that tests can run them as they are written.
package manual

import (
	"fmt"
	"os"
	"strings"
)

// Block is a fenced block of a page.
type Block struct {
	// Heading is the last one above the block, without its marks.
	Heading  string
	Language string
	Text     string
	Line     int
}

// Page is a Markdown page.
type Page struct {
	Headings []string
	Blocks   []Block
	// Prose is all that is outside the blocks.
	Prose string
}

// Read reads a page.
func Read(path string) (Page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Page{}, err
	}
	page, closed := parse(string(text))
	if !closed {
		return page, fmt.Errorf("%s: a fenced block is never closed", path)
	}
	return page, nil
}

func parse(text string) (page Page, closed bool) {
	var open *Block
	var heading, indent string
	for i, line := range strings.Split(text, "\n") {
		margin, language, fence := strings.Cut(line, "```")
		fence = fence && strings.TrimSpace(margin) == ""
		switch {
		case fence && open == nil:
			open, indent = &Block{Heading: heading, Language: strings.TrimSpace(language), Line: i + 1}, margin
		case fence:
			page.Blocks, open = append(page.Blocks, *open), nil
		case open != nil:
			open.Text += strings.TrimPrefix(line, indent) + "\n"
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimSpace(strings.TrimLeft(line, "#"))
			page.Headings = append(page.Headings, heading)
		default:
			page.Prose += line + "\n"
		}
	}
	return page, open == nil
}

// Under returns the blocks in a language that stand under a heading.
func (p Page) Under(heading, language string) (blocks []Block) {
	for _, block := range p.Blocks {
		if block.Heading == heading && block.Language == language {
			blocks = append(blocks, block)
		}
	}
	return blocks
}
