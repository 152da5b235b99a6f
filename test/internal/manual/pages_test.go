package manual

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const top = "../../.."

// eachPage runs check on the README and on every page under docs/.
func eachPage(t *testing.T, check func(t *testing.T, path string, page Page)) {
	paths, _ := filepath.Glob(filepath.Join(top, "*.md"))
	err := filepath.WalkDir(filepath.Join(top, "docs"), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, top+"/"), func(t *testing.T) {
			page, err := Read(path)
			if err != nil {
				t.Fatal(err)
			}
			check(t, path, page)
		})
	}
}

var (
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	inlineCode = regexp.MustCompile("`([^`\n]+)`")
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	eachPage(t, func(t *testing.T, path string, page Page) {
		for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(page.Prose, ""), -1) {
			if problem := brokenLink(path, match[1]); problem != "" {
				t.Errorf("link to %s: %s", match[1], problem)
			}
		}
	})
}

func brokenLink(from, to string) string {
	target, err := url.Parse(to)
	if err != nil {
		return err.Error()
	} else if target.IsAbs() {
		return ""
	}
	path := from
	if target.Path != "" {
		path = filepath.Join(filepath.Dir(from), target.Path)
	}
	if _, err := os.Stat(path); err != nil {
		return "there is no such file"
	}
	if target.Fragment == "" || filepath.Ext(path) != ".md" {
		return ""
	}
	page, _ := Read(path)
	if !slices.ContainsFunc(page.Headings, func(heading string) bool {
		return strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == target.Fragment
	}) {
		return "there is no such heading"
	}
	return ""
}

func TestBrokenLinksAreSeen(t *testing.T) {
	for _, to := range []string{"nowhere.md", "#nowhere", "migrating.md#nowhere"} {
		if brokenLink(top+"/docs/install.md", to) == "" {
			t.Errorf("a link to %s passes", to)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("# A\n1. Step\n   ```sh\n   # no heading\n   ```\ntext\n")
	f.Add("```")
	f.Fuzz(func(t *testing.T, text string) {
		if page, _ := parse(text); 2*len(page.Blocks) > strings.Count(text, "```") {
			t.Errorf("%d blocks in %q", len(page.Blocks), text)
		}
	})
}
