package openstack_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/internal/uuids"
	"github.com/cloudhook-dev/cloudhook/providers/openstack"
)

const serverID = "35e740a2-10ab-4822-8f33-8ee3052a1891"

var providerIDs = map[string]struct {
	region string
	err    error
}{
	"openstack:///" + serverID:                  {},
	"openstack:///" + strings.ToUpper(serverID): {},
	"/" + serverID:                              {},
	"openstack://RegionOne/" + serverID:         {region: "RegionOne"},
	"RegionOne/" + serverID:                     {region: "RegionOne"},
	serverID:                                    {err: providers.ErrMalformedID},
	"openstack://" + serverID:                   {err: providers.ErrMalformedID},
	"openstack:///" + serverID + "\n":           {err: providers.ErrMalformedID},
	"openstack:///" + serverID + "/action":      {err: providers.ErrMalformedID},
	"openstack:///worker-1":                     {err: providers.ErrMalformedID},
	"":                                          {err: providers.ErrMalformedID},
	"nutanix:///" + serverID:                    {err: providers.ErrForeign},
	"i-0123456789abcdef0":                       {err: providers.ErrForeign},
}

func TestParseProviderID(t *testing.T) {
	for id, want := range providerIDs {
		region, uuid, err := openstack.ParseProviderID(id)
		if !errors.Is(err, want.err) || region != want.region || err == nil && uuid != serverID {
			t.Errorf("ParseProviderID(%q) = %q, %q, %v; want %+v", id, region, uuid, err, want)
		}
	}
}

func FuzzParseProviderID(f *testing.F) {
	for id := range providerIDs {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		region, uuid, err := openstack.ParseProviderID(id)
		if err != nil {
			if errors.Is(err, providers.ErrForeign) == errors.Is(err, providers.ErrMalformedID) {
				t.Fatalf("%q: %v is not of exactly one kind", id, err)
			}
			return
		}
		sameRegion, sameUUID, err := openstack.ParseProviderID(openstack.ProviderID(region, uuid))
		if err != nil || sameRegion != region || sameUUID != uuid || !uuids.Valid(uuid) {
			t.Fatalf("%q gives %q and %q, which give %q, %q, %v", id, region, uuid, sameRegion, sameUUID, err)
		}
	})
}
