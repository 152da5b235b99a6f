// Package contract is the one suite that every provider passes, on its
// simulator and on whatever real or third-party service can run locally.
package contract

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// Machine is what the cloud itself, not the provider, says about an instance.
type Machine struct {
	ID, ProviderID, NodeName string
	IP                       netip.Addr
}

// Subject is a provider and the means to change the cloud behind its back.
type Subject struct {
	Cloud providers.Cloud
	// Launch returns once the machine runs. Each gets a name of its own.
	Launch       func() Machine
	Stop, Delete func(Machine)

	// CreatePool makes an empty pool. The rest of this group is for [Pools] too.
	CreatePool func() (id string, port int32)
	// PoolMembers returns a Machine.ID for each member.
	PoolMembers func(poolID string) []string
	// AddToPool adds a machine as some other controller would.
	AddToPool func(poolID string, machine Machine)

	// Simulator, if set, enables the checks that need faults or call counts.
	Simulator cloudsim.Simulator
}

// Setup makes the subject of each check.
type Setup struct {
	// New may return the same cloud each time, with other machines in it.
	New func(t *testing.T) Subject
	// Simulated says that subjects have a Simulator and use no network, so
	// that checks run on a fake clock.
	Simulated bool
}

type check struct {
	name string
	run  func(*testing.T, Subject)
}

func (s Setup) run(t *testing.T, anywhere, simulated []check) {
	if s.Simulated {
		anywhere = append(anywhere, simulated...)
	}
	for _, c := range anywhere {
		t.Run(c.name, func(t *testing.T) {
			body := func(t *testing.T) { c.run(t, s.New(t)) }
			if s.Simulated {
				synctest.Test(t, body)
			} else {
				body(t)
			}
		})
	}
}

// eventually waits for the cloud to catch up with a change.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func mustGet(t *testing.T, s Subject, machine Machine) *providers.Instance {
	t.Helper()
	instance, err := s.Cloud.Get(t.Context(), machine.ProviderID)
	if err != nil {
		t.Fatalf("Get(%s): %v", machine.ProviderID, err)
	}
	return instance
}

func mustList(t *testing.T, s Subject) map[string]*providers.Instance {
	t.Helper()
	instances, err := s.Cloud.List(t.Context())
	if err != nil {
		t.Fatalf("List: %v", err)
	}
	byID := map[string]*providers.Instance{}
	for _, instance := range instances {
		if byID[instance.ID] != nil {
			t.Errorf("List has %s twice", instance.ID)
		}
		byID[instance.ID] = instance
	}
	return byID
}

func saysGone(instance *providers.Instance, err error) bool {
	return errors.Is(err, providers.ErrNotFound) || err == nil && instance.State == providers.Deleted
}
