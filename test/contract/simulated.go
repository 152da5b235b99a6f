package contract

import (
	"context"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// Simulated runs a provider against fresh simulators, with machines and pools
// of the given kind. Leave machine.Name and machine.IP empty.
func Simulated[S cloudsim.Simulator, C providers.Cloud](
	newSimulator func() S,
	connect func(context.Context, providers.Options) (C, error),
	machine cloudsim.Spec,
	pool cloudsim.PoolSpec,
) Setup {
	return Setup{Simulated: true, New: func(t *testing.T) Subject {
		simulator := newSimulator()
		config, err := simulator.WriteConfig(t.TempDir(), cloudsim.InMemory)
		if err != nil {
			t.Fatal(err)
		}
		cloud, err := connect(t.Context(), providers.Options{ConfigFile: config.File, Objects: config, Transport: cloudsim.Transport(simulator)})
		if err != nil {
			t.Fatal(err)
		}
		fleet := simulator.Fleet()
		return Subject{
			Cloud:     cloud,
			Simulator: simulator,
			Launch: func() Machine {
				m := fleet.Launch(machine)
				return Machine{ID: m.ID, ProviderID: m.ProviderID, NodeName: m.NodeName, IP: m.IP}
			},
			Stop:        func(m Machine) { fleet.Stop(m.ID) },
			Delete:      func(m Machine) { fleet.Delete(m.ID) },
			CreatePool:  func() (string, int32) { return simulator.CreatePool(pool), pool.Port },
			PoolMembers: simulator.PoolMembers,
			AddToPool:   func(poolID string, m Machine) { simulator.SetPoolMember(poolID, m.ID, true) },
		}
	}}
}
