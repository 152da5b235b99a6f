package awsapi_test

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
)

// region is an adapter and the simulator behind it.
type region struct {
	*awssim.Simulator
	cloud *awsapi.Cloud
	t     *testing.T
}

// inRegion runs body on a fake clock. global holds more lines for [Global].
func inRegion(t *testing.T, global string, body func(r region)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		simulator := awssim.New()
		body(region{simulator, connect(t, simulatorConfig(t, simulator, global), onlyOverrides(t, simulator)), t})
	})
}

func simulatorConfig(t *testing.T, simulator *awssim.Simulator, global string) string {
	t.Helper()
	config, err := simulator.WriteConfig(t.TempDir(), cloudsim.InMemory)
	must(t, err)
	text, err := os.ReadFile(config.File)
	must(t, err)
	must(t, os.WriteFile(config.File, append(text, "[Global]\n"+global...), 0o600))
	return config.File
}

// onlyOverrides fails the test for a request that names any other endpoint.
func onlyOverrides(t *testing.T, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if "https://"+r.Host != cloudsim.InMemory.URL {
			t.Errorf("a request for %s missed the overrides", r.Host)
		}
		next.ServeHTTP(w, r)
	})
}

// connect gives the adapter an in-memory transport, so that it dials nothing.
func connect(t *testing.T, configFile string, handler http.Handler) *awsapi.Cloud {
	t.Helper()
	cloud, err := awsapi.New(t.Context(), providers.Options{ConfigFile: configFile, Transport: cloudsim.Transport(handler)})
	must(t, err)
	return cloud
}

func (r region) launch(spec cloudsim.Spec, details awssim.Details) cloudsim.Machine {
	machine := r.Fleet().Launch(spec)
	r.SetDetails(machine.ID, details)
	return machine
}

func (r region) get(machine cloudsim.Machine) *providers.Instance {
	r.t.Helper()
	instance, err := r.cloud.Get(r.t.Context(), machine.ProviderID)
	must(r.t, err)
	return instance
}

func (r region) list() []*providers.Instance {
	r.t.Helper()
	instances, err := r.cloud.List(r.t.Context())
	must(r.t, err)
	return instances
}

func (r region) calls(permission string) (total int) {
	for call, n := range r.Wire().Calls() {
		if call.Permission == permission {
			total += n
		}
	}
	return total
}

func (r region) fail(permission string, fault cloudsim.Fault) {
	r.Wire().Inject(func(call cloudsim.Call) cloudsim.Fault {
		if call.Permission == permission {
			return fault
		}
		return cloudsim.NoFault
	})
}

// cleanEnvironment hides the developer's own AWS settings, then sets NAME=value pairs.
func cleanEnvironment(t *testing.T, pairs ...string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	absent := filepath.Join(t.TempDir(), "absent")
	for _, pair := range append([]string{"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + absent, "AWS_SHARED_CREDENTIALS_FILE=" + absent}, pairs...) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func ips(texts ...string) (ips []netip.Addr) {
	for _, text := range texts {
		ips = append(ips, netip.MustParseAddr(text))
	}
	return ips
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
