package providers_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
)

func TestAskFallsBackUnlessAnAddressIsGiven(t *testing.T) {
	for override, want := range map[string][]string{"": {"ipv4", "ipv6"}, "given": {"given"}} {
		var asked []string
		metadata, err := providers.Guest{MetadataURL: override}.Ask([]string{"ipv4", "ipv6", "spare"}, func(endpoint string) (providers.Metadata, error) {
			if asked = append(asked, endpoint); endpoint == "ipv4" {
				return providers.Metadata{}, errors.New("network is unreachable")
			}
			return providers.Metadata{InstanceID: endpoint}, nil
		})
		if err != nil || !slices.Equal(asked, want) || metadata.InstanceID != want[len(want)-1] {
			t.Errorf("asked %q and got %+v, %v; want %q", asked, metadata, err, want)
		}
	}
}
