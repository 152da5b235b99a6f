package nutanixapi_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/nutanix/nutanixapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/nutanixsim"
)

// rig is an adapter and a simulator whose replies a test can replace.
type rig struct {
	*nutanixsim.Simulator
	t       *testing.T
	cloud   *nutanixapi.Cloud
	objects cloudsim.Config
	// overrides answer the requests whose path ends with their key.
	overrides map[string]http.HandlerFunc
}

// simulate runs test on a fake clock. settings are further keys of the config.
func simulate(t *testing.T, settings string, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Simulator: nutanixsim.New(), t: t, overrides: map[string]http.HandlerFunc{}}
		r.objects.Secrets = map[string]map[string][]byte{"creds": {}}
		r.setCredentials(nutanixsim.Credentials(nutanixsim.User))
		config := fmt.Sprintf(`{"prismCentral":{"address":"127.0.0.1","port":1,"credentialRef":{"name":"creds","namespace":"kube-system"}},%s}`, settings)
		r.cloud = must(nutanixapi.New(t.Context(), providers.Options{ConfigFile: writeFile(t, config), Objects: r.objects, Transport: cloudsim.Transport(r)}))(t)
		test(t, r)
	})
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	for suffix, handler := range r.overrides {
		if strings.HasSuffix(request.URL.Path, suffix) {
			handler(w, request)
			return
		}
	}
	r.Simulator.ServeHTTP(w, request)
}

func (r *rig) setCredentials(text []byte) { r.objects.Secrets["creds"]["credentials"] = text }

func (r *rig) answer(pathSuffix string, status int, body string) {
	r.overrides[pathSuffix] = func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// answerList gives a v4 list these entities, on one page.
func (r *rig) answerList(pathSuffix string, entities ...string) {
	r.answer(pathSuffix, http.StatusOK, fmt.Sprintf(`{"data":[%s],"metadata":{"totalAvailableResults":%d}}`, strings.Join(entities, ","), len(entities)))
}

func (r *rig) launch(n int) []cloudsim.Machine {
	machines := make([]cloudsim.Machine, n)
	for i := range machines {
		machines[i] = r.Fleet().Launch(cloudsim.Spec{})
	}
	return machines
}

func (r *rig) get(providerID string) *providers.Instance {
	r.t.Helper()
	return must(r.cloud.Get(r.t.Context(), providerID))(r.t)
}

func (r *rig) list() []*providers.Instance {
	r.t.Helper()
	return must(r.cloud.List(r.t.Context()))(r.t)
}

func (r *rig) expectGone(providerID string) {
	r.t.Helper()
	if instance, err := r.cloud.Get(r.t.Context(), providerID); !errors.Is(err, providers.ErrNotFound) {
		r.t.Fatalf("Get = %+v, %v; want not found", instance, err)
	}
}

func (r *rig) expectUnknown(providerID string) error {
	r.t.Helper()
	instance, err := r.cloud.Get(r.t.Context(), providerID)
	if err == nil || errors.Is(err, providers.ErrNotFound) {
		r.t.Fatalf("Get = %+v, %v; want an error other than not found", instance, err)
	}
	return err
}

func must[T any](result T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func expectMentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not mention %q", fmt.Sprint(err), word)
		}
	}
}
