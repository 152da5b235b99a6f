package azureapi_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/azure/azureapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/azuresim"
)

type object = azuresim.Object

// rig is the adapter on a simulator.
type rig struct {
	*testing.T
	sim   *azuresim.Simulator
	cloud *azureapi.Cloud
	file  string
	// intercept, if set, sees each request first and reports whether it answered.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func simulate(t *testing.T, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, sim: azuresim.New()}
		r.file = must(r.sim.WriteConfig(t.TempDir(), cloudsim.InMemory)).File
		r.connect(providers.Selector{})
		test(r)
	})
}

func forEachKind(t *testing.T, test func(r *rig, kind cloudsim.Spec)) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) { simulate(t, func(r *rig) { test(r, kind) }) })
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if r.intercept == nil || !r.intercept(w, request) {
		r.sim.ServeHTTP(w, request)
	}
}

func (r *rig) connect(cluster providers.Selector) {
	r.cloud = must(azureapi.New(r.Context(), providers.Options{ConfigFile: r.file, Cluster: cluster, Transport: cloudsim.Transport(r)}))
}

// configure sets keys in azure.json and connects anew.
func (r *rig) configure(keys object) {
	var config object
	check(json.Unmarshal(must(os.ReadFile(r.file)), &config))
	for key, value := range keys {
		config[key] = value
	}
	check(os.WriteFile(r.file, must(json.Marshal(config)), 0o600))
	r.connect(providers.Selector{})
}

func (r *rig) launch(spec cloudsim.Spec) cloudsim.Machine { return r.sim.Fleet().Launch(spec) }

func (r *rig) launchMany(n int, spec cloudsim.Spec) (machines []cloudsim.Machine) {
	for range n {
		machines = append(machines, r.launch(spec))
	}
	return machines
}

func (r *rig) get(m cloudsim.Machine) *providers.Instance {
	r.Helper()
	instance, err := r.cloud.Get(r.Context(), m.ProviderID)
	if err != nil {
		r.Fatalf("Get(%s): %v", m.ProviderID, err)
	}
	return instance
}

func (r *rig) list() []*providers.Instance {
	r.Helper()
	instances, err := r.cloud.List(r.Context())
	if err != nil {
		r.Fatalf("List: %v", err)
	}
	return instances
}

func (r *rig) pool(id string) providers.Pool {
	r.Helper()
	pool, err := r.cloud.ReadPool(r.Context(), id, 0)
	if err != nil {
		r.Fatalf("ReadPool: %v", err)
	}
	return pool
}

// members returns what stands for every listed instance in the pool.
func (r *rig) members(id string) (members []providers.Member) {
	pool, seen := r.pool(id), map[string]bool{}
	for _, instance := range r.list() {
		for _, member := range must(pool.MembersFor(instance)) {
			if !seen[member.Key] {
				members, seen[member.Key] = append(members, member), true
			}
		}
	}
	return members
}

func (r *rig) tryFill(id string) []providers.MemberError {
	return r.pool(id).Apply(r.Context(), providers.Change{Add: r.members(id)})
}

func (r *rig) fill(id string) {
	r.Helper()
	if failures := r.tryFill(id); failures != nil {
		r.Fatalf("Apply: %v", failures)
	}
}

func (r *rig) drain(id string) {
	r.Helper()
	pool := r.pool(id)
	if failures := pool.Apply(r.Context(), providers.Change{Remove: pool.Facts().Members}); failures != nil {
		r.Fatalf("Apply: %v", failures)
	}
}

func (r *rig) expectMembers(id string, machines ...cloudsim.Machine) {
	r.Helper()
	equal(r.T, "members", r.sim.PoolMembers(id), idsOf(machines...))
}

func idsOf(machines ...cloudsim.Machine) (ids []string) {
	for _, m := range machines {
		ids = append(ids, m.ID)
	}
	slices.Sort(ids)
	return ids
}

func instanceIDs(instances []*providers.Instance) (ids []string) {
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	slices.Sort(ids)
	return ids
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func answer(w http.ResponseWriter, status int, body string) bool {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
	return true
}

func properties(o any) object { return o.(object)["properties"].(object) }

func ipConfiguration(nic object, index int) object {
	return properties(properties(nic)["ipConfigurations"].([]any)[index])
}

func peekBody(request *http.Request) []byte {
	body := must(io.ReadAll(request.Body))
	request.Body = io.NopCloser(bytes.NewReader(body))
	return body
}
