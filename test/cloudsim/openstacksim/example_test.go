package openstacksim_test

import (
	"fmt"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
)

// Octavia knows members by address, so a deleted server leaves its member behind.
func Example() {
	simulator := openstacksim.New()
	machine := simulator.Fleet().Launch(cloudsim.Spec{})
	pool := simulator.CreatePool(cloudsim.PoolSpec{Name: "api", Port: 6443})
	simulator.SetPoolMember(pool, machine.ID, true)

	simulator.Fleet().Delete(machine.ID)
	fmt.Println(simulator.PoolMembers(pool))
	// Output: [10.0.0.5]
}
