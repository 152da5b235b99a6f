package systemd

import "strings"

// SplitWords splits a value into arguments as systemd does for $NAME in a
// command line: at blanks, minding quotes and backslashes.
func SplitWords(value string) []string { return splitWords(value, false) }

// JoinWords is the inverse of [SplitWords].
func JoinWords(words []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, blanks+`"'\`) {
			word = "'" + escape.Replace(word) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

// splitWords with inUnit also knows the escapes \n, \t and \s of unit files.
func splitWords(text string, inUnit bool) []string {
	var words []string
	var word []byte
	var quote byte
	started := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			if i++; i == len(text) {
				break
			}
			c = text[i]
			if n := strings.IndexByte("nts", c); inUnit && n >= 0 {
				c = "\n\t "[n]
			}
			word = append(word, c)
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && strings.IndexByte(blanks, c) >= 0:
			if started {
				words, word, started = append(words, string(word)), nil, false
			}
			continue
		default:
			word = append(word, c)
		}
		started = true
	}
	if started {
		words = append(words, string(word))
	}
	return words
}
