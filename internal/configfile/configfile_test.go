package configfile

import (
	"strings"
	"testing"
)

func TestCleanGivesOneTextForEveryWayToSaveIt(t *testing.T) {
	for _, raw := range []string{"é\nb\n", "\xef\xbb\xbfé\r\nb\r\n", "é\rb\r", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\n\x00", "\xfe\xff\x00\xe9\x00\n\x00b\x00\n"} {
		if text, err := Clean([]byte(raw)); string(text) != "é\nb\n" {
			t.Errorf("Clean(%q) = %q, %v", raw, text, err)
		}
	}
}

func TestCleanRefusesWithoutQuoting(t *testing.T) {
	for raw, want := range map[string]string{"a\nhunter2\xe9": "line 2", "h\x00u\x00": "line 1", strings.Repeat("hunter2", MaxSize): "1 MiB"} {
		if _, err := Clean([]byte(raw)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Clean(%.20q) = %v, want an error with %q", raw, err, want)
		}
	}
}
