package azureapi_test

import (
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/azure/azureapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/azuresim"
)

func TestAnotherProcessTrustsACustomCA(t *testing.T) {
	const variable = "AZUREAPI_TEST_CONFIG"
	if file := os.Getenv(variable); file != "" {
		cloud := must(azureapi.New(t.Context(), providers.Options{ConfigFile: file}))
		equal(t, "instances", len(must(cloud.List(t.Context()))), 1)
		return
	}
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is read only on Linux")
	}
	sim := azuresim.New()
	sim.Fleet().Launch(cloudsim.Spec{})
	server := must(cloudsim.Serve(must(net.Listen("tcp", "127.0.0.1:0")), sim))
	defer server.Close()
	config := must(sim.WriteConfig(t.TempDir(), server.Endpoint))
	child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
	child.Env = append(config.Env, variable+"="+config.File)
	if output, err := child.CombinedOutput(); err != nil || sim.Wire().Counts().ListPages == 0 {
		t.Errorf("%v, after %+v:\n%s", err, sim.Wire().Counts(), output)
	}
}
