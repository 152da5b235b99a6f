package cloudsim_test

import (
	"fmt"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// On Azure, a replacement is another instance under the same provider ID.
func ExampleFleet() {
	fleet := cloudsim.NewFleet("azure")
	first := fleet.Launch(cloudsim.Spec{Name: "worker"})
	fleet.Delete(first.ID)
	second := fleet.Launch(cloudsim.Spec{Name: "worker"})
	fmt.Println(first.ID == second.ID, first.ProviderID == second.ProviderID)
	// Output: false true
}
