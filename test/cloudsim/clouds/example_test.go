package clouds_test

import (
	"context"
	"fmt"
	"os"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/clouds"
)

func ExampleConnect() {
	dir, _ := os.MkdirTemp("", "cloud")
	defer os.RemoveAll(dir)
	simulator := clouds.NewSimulator("openstack")
	machine := simulator.Fleet().Launch(cloudsim.Spec{})

	cloud, err := clouds.Connect(context.Background(), simulator, dir)
	if err != nil {
		panic(err)
	}
	instance, err := cloud.Get(context.Background(), machine.ProviderID)
	if err != nil {
		panic(err)
	}
	fmt.Println(instance.ID == machine.ID)
	// Output: true
}
