package azureapi

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/azure"
)

const computeScope = "/subscriptions/S/resourceGroups/rg/providers/Microsoft.Compute/"

var providerIDs = map[string]any{
	"azure://" + computeScope + "virtualMachines/VM":                                    "virtualmachines/vm",
	"AZURE:/" + strings.ToUpper(computeScope) + "VIRTUALMACHINES/VM/":                   "virtualmachines/vm",
	"azure://" + computeScope + "virtualMachineScaleSets/ss/virtualMachines/10":         "virtualmachinescalesets/ss/virtualmachines/10",
	"azure://" + computeScope + "virtualMachineScaleSets/SS/virtualMachines/ss_10":      "virtualmachinescalesets/ss/virtualmachines/10",
	"azure://" + computeScope + "virtualMachineScaleSets/s/virtualMachines/s_1a2b3c4d":  "virtualmachines/s_1a2b3c4d",
	"azure://" + computeScope + "virtualMachineScaleSets/s/virtualMachines/s_12345678":  "virtualmachines/s_12345678",
	"azure://" + strings.Replace(computeScope, "/S/", "/T/", 1) + "virtualMachines/vm":  providers.ErrForeign,
	"azure://" + strings.Replace(computeScope, "Compute", "HybridCompute", 1) + "m/arc": providers.ErrForeign,
	computeScope + "virtualMachines/vm":                                                 providers.ErrForeign,
	"azure://" + computeScope + "virtualMachineScaleSets/ss":                            providers.ErrMalformedID,
	"azure://" + computeScope + "virtualMachines/":                                      providers.ErrMalformedID,
	"azure://" + computeScope + "virtualMachines/..":                                    providers.ErrMalformedID,
	"azure://" + computeScope + "virtualMachines/vm?x=1":                                providers.ErrMalformedID,
	"azure://" + computeScope + "virtualMachines/vm\n":                                  providers.ErrMalformedID,
	"azure://" + computeScope + "virtualMachines/" + strings.Repeat("v", maxIDLength):   providers.ErrMalformedID,
}

func TestProviderIDSpellings(t *testing.T) {
	for text, want := range providerIDs {
		id, err := parseProviderID(text, "s")
		if kind, refused := want.(error); refused && !errors.Is(err, kind) || !refused && id.key() != strings.ToLower(computeScope)+want.(string) {
			t.Errorf("%.200q: got %q, %v; want %v", text, id.key(), err, want)
		}
	}
}

func TestByteSwappedUUID(t *testing.T) {
	if got := byteSwapped("00112233-4455-6677-8899-aabbccddeeff"); got != "33221100-5544-7766-8899-aabbccddeeff" {
		t.Errorf("got %s", got)
	}
}

func FuzzProviderID(f *testing.F) {
	for text := range providerIDs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := parseProviderID(text, "s")
		if err != nil {
			if !errors.Is(err, providers.ErrForeign) && !errors.Is(err, providers.ErrMalformedID) {
				t.Errorf("%q: %v has no kind", text, err)
			}
			return
		}
		if again, err := parseProviderID(azure.ProviderID(id.String()), "s"); len(text) < maxIDLength/2 && again.key() != id.key() {
			t.Errorf("%q is %q, then %q, %v", text, id.key(), again.key(), err)
		}
		if address, err := url.Parse(id.String()); err != nil || address.JoinPath().Path != id.String() {
			t.Errorf("%q does not stay one path: %v, %v", id, address, err)
		}
	})
}
