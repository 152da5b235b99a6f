package awssim_test

import (
	"fmt"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
)

func Example() {
	simulator := awssim.New()
	machine := simulator.Fleet().Launch(cloudsim.Spec{})
	group := simulator.CreatePool(cloudsim.PoolSpec{Name: "api", ByAddress: true, Port: 6443})
	simulator.SetPoolMember(group, machine.ID, true)
	fmt.Println(simulator.PoolMembers(group))

	// An IP target outlives its instance.
	simulator.Fleet().Delete(machine.ID)
	fmt.Println(simulator.PoolMembers(group))
	// Output:
	// [i-0910a61c29da04d18]
	// [10.0.0.5]
}
