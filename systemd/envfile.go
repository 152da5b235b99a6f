package systemd

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cloudhook-dev/cloudhook/internal/configfile"
)

const blanks = " \t\r\n"

// EncodeEnvironment returns an environment file, sorted by name, from which
// systemd reads exactly the given values.
func EncodeEnvironment(variables map[string]string) ([]byte, error) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", `$`, `\$`)
	var file []byte
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		value := variables[name]
		if !validName(name) || !validValue(value) {
			return nil, fmt.Errorf("variable %q cannot go into an environment file: its name or value is invalid", name)
		}
		if strings.ContainsFunc(value, needsQuotes) {
			value = `"` + escape.Replace(value) + `"`
		}
		file = fmt.Appendf(file, "%s=%s\n", name, value)
	}
	return file, nil
}

// ParseEnvironment reads an environment file of up to 1 MiB by systemd's rules,
// in which the last assignment wins. It also takes what systemd would skip
// although its meaning is plain: UTF-16, a byte order mark and "export".
func ParseEnvironment(file []byte) (map[string]string, error) {
	// Clean would refuse a Latin-1 comment, which systemd does not mind.
	if len(file) > configfile.MaxSize || bytes.IndexByte(file, 0) >= 0 {
		var err error
		if file, err = configfile.Clean(file); err != nil {
			return nil, err
		}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(file), "\uFEFF"))
	variables := map[string]string{}
	for rest := strings.TrimLeft(text, blanks); rest != ""; rest = strings.TrimLeft(rest, blanks) {
		stops := "=\n"
		if rest[0] == '#' || rest[0] == ';' {
			stops = "\n"
		}
		end := strings.IndexAny(rest, stops)
		if end < 0 {
			break
		}
		if rest[end] != '=' {
			rest = rest[end:]
			continue
		}
		start, name := len(text)-len(rest), strings.TrimRight(rest[:end], blanks)
		if words := strings.Fields(name); len(words) == 2 && words[0] == "export" {
			name = words[1]
		}
		var value string
		value, rest = cutValue(rest[end+1:])
		if !validName(name) {
			continue
		}
		if !validValue(value) {
			return nil, fmt.Errorf("line %d: the value of %s is not UTF-8 text; save the file as UTF-8", 1+strings.Count(text[:start], "\n"), name)
		}
		variables[name] = value
	}
	return variables, nil
}

// cutValue reads quoted parts, then the rest of the line, in which quotes are text.
func cutValue(text string) (value, rest string) {
	var out []byte
	text = strings.TrimLeft(text, " \t")
	for text != "" && (text[0] == '"' || text[0] == '\'') {
		quote, i := text[0], 1
		for ; i < len(text) && text[i] != quote; i++ {
			if quote == '"' && text[i] == '\\' && i+1 < len(text) && strings.IndexByte("\"\\`$\n", text[i+1]) >= 0 {
				if i++; text[i] == '\n' {
					continue
				}
			}
			out = append(out, text[i])
		}
		text = strings.TrimLeft(text[min(i+1, len(text)):], " \t")
	}
	kept, i := len(out), 0 // blanks after kept are dropped if the line ends
	for ; i < len(text) && text[i] != '\n'; i++ {
		switch text[i] {
		case '\\':
			if i++; i < len(text) && text[i] != '\n' {
				out = append(out, text[i])
			}
			kept = len(out)
		case ' ', '\t':
			out = append(out, text[i])
		default:
			out = append(out, text[i])
			kept = len(out)
		}
	}
	return string(out[:kept]), text[min(i, len(text)):]
}

func validName(name string) bool {
	const letters = "_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	return name != "" && strings.IndexByte(letters, name[0]) >= 0 && strings.Trim(name, letters+"0123456789") == ""
}

func validValue(value string) bool {
	return utf8.ValidString(value) && !strings.ContainsAny(value, "\x00\r")
}

func needsQuotes(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.,:/=+@", r)
}
