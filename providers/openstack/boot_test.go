package openstack

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
)

func ExampleBoot_Fetch() {
	drive := func(string) ([]byte, error) {
		return []byte(`{"uuid": "8a2f316e-b087-4640-82ea-6a4f75ae264b", "name": "my server (2)", "hostname": "my-server-2.novalocal"}`), nil
	}
	metadata, _ := Boot{}.Fetch(context.Background(), providers.Guest{ReadConfigDrive: drive})
	name, _ := metadata.Names.Choose(nodename.Auto)
	fmt.Println(name, metadata.ProviderID)
	// Output: my-server-2 openstack:///8a2f316e-b087-4640-82ea-6a4f75ae264b
}

func TestBootTriesIPv4AndThenLinkLocalIPv6(t *testing.T) {
	for i, endpoint := range metadataEndpoints() {
		want := "fe80::a9fe:a9fe%"
		if i == 0 {
			want = "169.254.169.254"
		}
		if parsed, err := url.Parse(endpoint); err != nil || !strings.HasPrefix(parsed.Hostname(), want) {
			t.Errorf("endpoint %d is %s (%v)", i, endpoint, err)
		}
	}
}
