// Package printable keeps outside text from driving a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// longestText bounds one message, in bytes, whatever the cloud put into it.
const longestText = 2000

// Line makes outside text safe for a terminal: one line of bounded length,
// with control and direction characters spelled out as escapes.
func Line(text string) string {
	var line strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		switch {
		case line.Len() >= longestText:
			return line.String() + "..."
		case unicode.IsPrint(r):
			line.WriteRune(r)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return line.String()
}
