package main

import (
	"fmt"
	"regexp"
	"strings"
)

// The columns of a page.
const (
	width      = 110
	labelWidth = 11
	keyWidth   = 23
	margin     = "  "
)

// The terminal's styles.
const (
	plain  = ""
	bold   = "1"
	dim    = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// page is one story's text: rows with a label, which a run of like rows shows once.
type page struct {
	strings.Builder
	color     bool
	lastLabel string
}

func (p *page) paint(style, text string) string {
	if !p.color || style == plain || strings.TrimSpace(text) == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (p *page) heading(title string) { fmt.Fprintf(p, "\n%s\n", p.paint(bold, title)) }

// premise says what was done to the cluster, as opposed to what came of it.
func (p *page) premise(format string, args ...any) {
	for _, line := range wrap(fmt.Sprintf(format, args...), width-len(margin)) {
		fmt.Fprintln(p, margin+p.paint(dim, line))
	}
}

func (p *page) row(style, label, text string) { p.keyedRow(style, label, "", 0, text) }

func (p *page) keyedRow(style, label, key string, keyWidth int, text string) {
	if label == p.lastLabel {
		label = ""
	} else {
		p.lastLabel = label
	}
	for _, line := range wrap(text, width-len(margin)-labelWidth-keyWidth) {
		fmt.Fprintln(p, margin+p.paint(style, fmt.Sprintf("%-*s", labelWidth, label))+p.paint(bold, fmt.Sprintf("%-*s", keyWidth, key))+line)
		label, key = "", ""
	}
}

// wrap breaks text at spaces, and a word that fits no line before a slash.
func wrap(text string, room int) (lines []string) {
	for len(text) > room {
		cut := strings.LastIndexByte(text[:room+1], ' ')
		if cut <= 0 {
			cut = strings.LastIndexByte(text[:room+1], '/')
		}
		if cut <= 0 {
			cut = room
		}
		lines, text = append(lines, text[:cut]), strings.TrimLeft(text[cut:], " ")
	}
	return append(lines, text)
}

var (
	uuidTail    = regexp.MustCompile(`(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	azureParent = regexp.MustCompile(`/subscriptions/\S+/([^/ ]+/[^/ ]+/[^/ ]+)`)
)

// gist returns a message's first sentence, with long IDs cut short.
func gist(message string) string {
	first, _, _ := strings.Cut(message, ". ")
	first = azureParent.ReplaceAllString(strings.TrimSuffix(first, "."), "$1")
	return uuidTail.ReplaceAllString(first, "") + "."
}
