package openstackapi_test

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/openstack/openstackapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
)

const (
	memberPort = 6443
	authURL    = "https://127.0.0.1:1/identity/v3"
	demoScope  = openstacksim.ProjectID + "/" + cloudsim.OpenStackRegion
)

func TestMain(m *testing.M) {
	// A developer's own cloud must play no part.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OS_") {
			os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

// fixture is the adapter on a simulator.
type fixture struct {
	*openstacksim.Simulator
	t     *testing.T
	cloud *openstackapi.Cloud
	dir   string
	// intercept, if set, sees each request first, and reports whether it answered.
	intercept func(http.ResponseWriter, *http.Request) bool
}

// simulate runs a test on a fake clock. config is added to the cloud.conf.
func simulate(t *testing.T, config string, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{Simulator: openstacksim.New(), t: t, dir: t.TempDir()}
		written, err := f.WriteConfig(f.dir, cloudsim.InMemory)
		must(t, err)
		text, err := os.ReadFile(written.File)
		must(t, err)
		write(t, f.dir, filepath.Base(written.File), string(text)+config)
		f.cloud, err = openstackapi.New(t.Context(), providers.Options{ConfigFile: written.File, Transport: cloudsim.Transport(f)})
		must(t, err)
		test(t, f)
	})
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f.intercept == nil || !f.intercept(w, r) {
		f.Simulator.ServeHTTP(w, r)
	}
}

// answer gives one reply to every request whose path holds part.
func (f *fixture) answer(part string, status int, body string) {
	f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, part) {
			return false
		}
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
		return true
	}
}

func (f *fixture) launch() cloudsim.Machine { return f.Fleet().Launch(cloudsim.Spec{}) }

func (f *fixture) get(m cloudsim.Machine) *providers.Instance {
	f.t.Helper()
	instance, err := f.cloud.Get(f.t.Context(), m.ProviderID)
	must(f.t, err)
	return instance
}

func (f *fixture) list() []*providers.Instance {
	f.t.Helper()
	instances, err := f.cloud.List(f.t.Context())
	must(f.t, err)
	return instances
}

func (f *fixture) calls(permission string) (count int) {
	for call, n := range f.Wire().Calls() {
		if call.Permission == permission {
			count += n
		}
	}
	return count
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func ips(texts ...string) (parsed []netip.Addr) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}
