package manager_test

import (
	"context"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/manager"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/tinycloud"
)

// A whole controller manager for a cloud of one's own.
func Example() {
	cmd, err := manager.NewCommand(context.Background(), manager.Options{
		Name:    "tiny-ccm",
		Version: "v1.0.0",
		Connect: func(context.Context, string, providers.Options) (providers.Cloud, error) {
			return tinycloud.New(), nil
		},
		Controllers: ccm.Controllers(),
	})
	if err != nil {
		panic(err)
	}
	cmd.SetArgs([]string{"--version"})
	if err := cmd.Execute(); err != nil {
		panic(err)
	}
	// Output: tiny-ccm v1.0.0
}
