package uuids_test

import (
	"testing"

	"github.com/google/uuid"

	"github.com/cloudhook-dev/cloudhook/providers/internal/uuids"
)

func FuzzValid(f *testing.F) {
	const id = "35e740a2-10AB-4822-8f33-8ee3052a1891"
	for _, seed := range []string{id, "", id[1:], id + "0", "{" + id + "}", "g" + id[1:], "é" + id[2:], "-" + id[1:], id[:8] + "0" + id[9:]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if want := len(text) == len(id) && uuid.Validate(text) == nil; uuids.Valid(text) != want {
			t.Errorf("Valid(%q) is not %t", text, want)
		}
	})
}
