package guest_test

import (
	"fmt"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/guest"
)

func ExampleFiles() {
	machine := cloudsim.NewFleet("aws").Launch(cloudsim.Spec{Hostname: "ip-10-0-0-5.example.com"})
	files := guest.Files(machine)
	fmt.Print(files[guest.DMIDir+"/sys_vendor"], files["etc/hostname"])
	// Output:
	// Amazon EC2
	// ip-10-0-0-5
}
