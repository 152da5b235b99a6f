package systemd_test

import (
	"fmt"

	"github.com/cloudhook-dev/cloudhook/systemd"
)

func ExampleEncodeEnvironment() {
	flags := systemd.JoinWords([]string{"--v=2", "--node-labels=cost=$5 a day"})
	file, _ := systemd.EncodeEnvironment(map[string]string{"KUBELET_EXTRA_ARGS": flags})
	fmt.Printf("%s", file)
	// Output: KUBELET_EXTRA_ARGS="--v=2 '--node-labels=cost=\$5 a day'"
}
