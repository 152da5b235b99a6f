// Package configfile reads configuration files as people really save them.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most that a Secret or ConfigMap can hold.
const MaxSize = 1 << 20

// Read returns the file's content, passed through [Clean].
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return nil, err
	}
	text, err := Clean(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Clean turns UTF-8 or UTF-16 text with any line ends into UTF-8 with "\n" and
// no byte order mark. Its errors quote nothing, since the text may hold secrets.
func Clean(raw []byte) ([]byte, error) {
	if len(raw) > MaxSize {
		return nil, errors.New("larger than the limit of 1 MiB; check that this is the right file")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fmt.Errorf("cannot be decoded (%w); save it as UTF-8", err)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", i+1)
		}
	}
	return text, nil
}
