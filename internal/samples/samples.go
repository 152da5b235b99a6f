// Package samples finds recorded cloud replies, which are kept outside the
// repository because they are other people's work.
package samples

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a sample, such as "azure/vm-get.json". It skips the
// test unless CLOUDHOOK_SAMPLES names the samples' directory.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("CLOUDHOOK_SAMPLES")
	if dir == "" {
		t.Skip("CLOUDHOOK_SAMPLES is not set")
	}
	return filepath.Join(dir, name)
}

// Read returns a sample's content, or skips the test as [Path] does.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}
