package nutanixsim_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/nutanixsim"
)

// After a failover, a live machine is no longer found under its old extId.
func ExampleSimulator_Failover() {
	prism := nutanixsim.New()
	machine := prism.Fleet().Launch(cloudsim.Spec{})
	recovered := prism.Failover(machine.ID, nutanixsim.Recovery{})

	for _, extID := range []string{machine.ID, recovered} {
		request := httptest.NewRequest(http.MethodGet, "/api/vmm/v4.2/ahv/config/vms/"+extID, nil)
		request.SetBasicAuth(nutanixsim.User, nutanixsim.Password)
		reply := httptest.NewRecorder()
		prism.ServeHTTP(reply, request)
		fmt.Println(reply.Code)
	}
	// Output:
	// 404
	// 200
}
