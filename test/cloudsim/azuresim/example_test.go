package azuresim_test

import (
	"fmt"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/azuresim"
)

func Example() {
	var simulator cloudsim.Simulator = azuresim.New()
	machine := simulator.Fleet().Launch(cloudsim.Spec{ScaleSet: "workers"})
	pool := simulator.CreatePool(cloudsim.PoolSpec{Name: "egress", SNAT: true})
	simulator.SetPoolMember(pool, machine.ID, true)
	fmt.Println(machine.NodeName, len(simulator.PoolMembers(pool)))

	simulator.Fleet().Delete(machine.ID)
	fmt.Println(len(simulator.PoolMembers(pool)))
	// Output:
	// workers000001 1
	// 0
}
