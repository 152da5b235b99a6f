package nutanix_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/nutanix"
)

func TestParseProviderID(t *testing.T) {
	const uuid = "7d2c41f0-9b1e-4c55-a3d8-0f6e5b2a9c11"
	for id, want := range map[string]struct {
		key string
		err error
	}{
		"nutanix://" + uuid:                     {key: uuid},
		"nutanix:///" + uuid:                    {key: uuid},
		" NUTANIX://" + strings.ToUpper(uuid):   {key: uuid},
		"nutanix://Custom-ID":                   {key: "custom-id"},
		"nutanix://":                            {err: providers.ErrMalformedID},
		"nutanix://two words":                   {err: providers.ErrMalformedID},
		"nutanix://" + strings.Repeat("a", 300): {err: providers.ErrMalformedID},
		"openstack:///" + uuid:                  {err: providers.ErrForeign},
		uuid:                                    {err: providers.ErrForeign},
	} {
		if key, err := nutanix.ParseProviderID(id); key != want.key || !errors.Is(err, want.err) {
			t.Errorf("ParseProviderID(%q) = %q, %v; want %q, %v", id, key, err, want.key, want.err)
		}
	}
}

func FuzzParseProviderID(f *testing.F) {
	for _, seed := range []string{"nutanix://7D2C41F0-9b1e-4c55-a3d8-0f6e5b2a9c11", "nutanix:///a/", "nutanix://", "aws:///z/i-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		key, err := nutanix.ParseProviderID(id)
		if err != nil {
			if !errors.Is(err, providers.ErrForeign) && !errors.Is(err, providers.ErrMalformedID) {
				t.Fatalf("error of no kind: %v", err)
			}
			return
		}
		if again, err := nutanix.ParseProviderID(nutanix.ProviderID(key)); again != key {
			t.Fatalf("key %q reads back as %q, %v", key, again, err)
		}
	})
}
