package aws

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/guest"
)

func ExampleBoot_Fetch() {
	// This VPC's DHCP options have no domain name.
	imds := guest.NewService(cloudsim.Machine{
		Cloud: "aws", ID: "i-00c3c1b8ac9e27704", Region: "us-east-2", ZoneName: "us-east-2c", Spec: cloudsim.Spec{Hostname: "ip-10-0-200-145"},
	})
	metadata, _ := Boot{}.Fetch(context.Background(), providers.Guest{HTTP: &http.Client{Transport: cloudsim.Transport(imds)}, MetadataURL: "http://127.0.0.1:1"})
	name, _ := metadata.Names.Choose(nodename.Auto)
	fmt.Println(name, metadata.ProviderID)
	// Output: ip-10-0-200-145.us-east-2.compute.internal aws:///us-east-2c/i-00c3c1b8ac9e27704
}

func TestBootKnowsBothIMDSAddresses(t *testing.T) {
	if want := []string{"http://169.254.169.254", "http://[fd00:ec2::254]"}; !slices.Equal(imdsEndpoints, want) {
		t.Errorf("got %q", imdsEndpoints)
	}
}
