package tinycloud_test

import (
	"context"
	"fmt"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/tinycloud"
)

func Example() {
	cloud := tinycloud.New("worker-1")
	cloud.Set("worker-1", providers.Stopped)

	instance, err := cloud.Get(context.Background(), "tiny://worker-1")
	fmt.Println(instance.State == providers.Stopped, err, cloud.Calls())
	// Output: true <nil> 1
}
