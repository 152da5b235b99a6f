package inventory_test

import (
	"context"
	"fmt"
	"time"

	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/test/tinycloud"
)

func Example() {
	cloud := tinycloud.New("a", "b", "c")
	inv := inventory.New(cloud, inventory.Options{})
	for _, providerID := range []string{"tiny://a", "tiny://b", "tiny://c"} {
		instance, err := inv.Get(context.Background(), providerID, time.Minute)
		if err != nil {
			panic(err)
		}
		fmt.Println(instance.ID, instance.State)
	}
	fmt.Println("calls:", cloud.Calls())
	// Output:
	// a running
	// b running
	// c running
	// calls: 1
}
