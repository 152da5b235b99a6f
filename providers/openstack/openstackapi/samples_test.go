package openstackapi_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudhook-dev/cloudhook/internal/samples"
	"github.com/cloudhook-dev/cloudhook/providers"
)

type sample struct {
	Request struct{ URL string }
	Status  int
	Body    json.RawMessage
}

// readSample takes both a recorded exchange and one of Nova's published bodies.
func readSample(t *testing.T, name string) (s sample) {
	if strings.Contains(name, "/") {
		return sample{Status: http.StatusOK, Body: samples.Read(t, name+".json")}
	}
	must(t, json.Unmarshal(samples.Read(t, "openstack-real/"+name+".json"), &s))
	return s
}

// replay answers with a sample where the key is in "path?query METHOD". The
// longest key wins.
func (f *fixture) replay(names map[string]string) {
	replies := map[string]sample{}
	for key, name := range names {
		reply := readSample(f.t, name)
		if name == "pool-create" || name == "lb-create" {
			reply.Status = http.StatusOK // a read gives the same body
		}
		replies[key] = reply
	}
	f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		best := ""
		for key := range replies {
			if strings.Contains(r.URL.RequestURI()+" "+r.Method, key) && len(key) > len(best) {
				best = key
			}
		}
		if best != "" {
			w.Header().Set("X-Subject-Token", "recorded")
			w.WriteHeader(replies[best].Status)
			_, _ = w.Write(replies[best].Body)
		}
		return best != ""
	}
}

func (f *fixture) getSample(name string) (*providers.Instance, error) {
	var body struct{ Server struct{ ID string } }
	s := readSample(f.t, name)
	must(f.t, json.Unmarshal(s.Body, &body))
	if body.Server.ID == "" {
		body.Server.ID = path.Base(s.Request.URL)
	}
	f.replay(map[string]string{"/servers/": name, "/ports": "ports-of-server"})
	return f.cloud.Get(f.t.Context(), "openstack:///"+body.Server.ID)
}

func TestRecordedServers(t *testing.T) {
	samples.Path(t, "")
	simulate(t, "", func(t *testing.T, f *fixture) {
		for name, want := range map[string]providers.State{
			"server-active": providers.Running, "server-active-as-admin": providers.Running, "server-active-2.93": providers.Running,
			"server-build": providers.Pending, "server-deleting": providers.Deleting, "server-error": providers.Other,
			"server-paused": providers.Other, "server-suspended": providers.Other,
			"server-shutoff": providers.Stopped, "server-shelved-offloaded": providers.Stopped,
		} {
			if got, err := f.getSample(name); err != nil || got.State != want || got.Started.Year() != 2026 || got.Type == "" {
				t.Errorf("%s: %+v, %v; want %s", name, got, err, want)
			}
		}
		for name, want := range map[string]string{
			"server-two-ports-floating-ip": "I:192.0.2.7 I:192.0.2.125 E:203.0.113.72",
			"openstack/server-get-v2.1":    "E:1.2.3.4 E:80fe:: I:192.168.1.30",
		} {
			if got, err := f.getSample(name); err != nil || describe(got.Addresses) != want {
				t.Errorf("%s: %+v, %v; want %s", name, got, err, want)
			}
		}
		got, err := f.getSample("server-odd-name-2.93")
		if err != nil || got.Names.Hostname != "worker-1-example.novalocal" || got.Type != "m1.small" || got.Zone != "nova" ||
			!got.Started.Equal(time.Date(2026, 12, 25, 5, 48, 20, 562869000, time.UTC)) {
			t.Errorf("odd name: %+v, %v", got, err)
		}
		for _, name := range []string{"server-404", "server-404-other-project"} {
			if _, err := f.getSample(name); !errors.Is(err, providers.ErrNotFound) {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestRecordedLists(t *testing.T) {
	samples.Path(t, "")
	simulate(t, "", func(t *testing.T, f *fixture) {
		for name, want := range map[string]int{
			"list-page-1": 3, "list-page-last": 0, "list-duplicate-names": 2, "list-name-substring": 3,
			"list-changes-since": 4, "list-changes-since-no-detail": 5,
			"openstack/servers-detail-v2.94": 1, "openstack/servers-detail-down-cell-v2.69": 0,
		} {
			f.replay(map[string]string{"/detail": name, "&marker=": "list-page-last"})
			if live := slices.DeleteFunc(f.list(), func(i *providers.Instance) bool { return i.State == providers.Deleted }); len(live) != want {
				t.Errorf("%s: %d servers exist, want %d", name, len(live), want)
			}
		}
		for name, want := range map[string]string{
			"list-bad-marker": "marker [", "list-bad-regex": "status 400", "nova-401": "credentials refused",
			"server-stop-409": "locked by someone else", "server-interfaces": `no "servers"`,
		} {
			f.replay(map[string]string{"/detail": name})
			if _, err := f.cloud.List(t.Context()); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, providers.ErrNotFound) {
				t.Errorf("%s: %v, want %q", name, err, want)
			}
		}
	})
}

func TestRecordedLogins(t *testing.T) {
	samples.Path(t, "")
	simulate(t, "", func(t *testing.T, f *fixture) {
		f.replay(map[string]string{"/tokens": "token-application-credential-scoped-401"})
		if _, err := f.cloud.Scope(t.Context()); !errors.Is(err, providers.ErrUnauthenticated) {
			t.Errorf("Scope = %v", err)
		}
		time.Sleep(time.Minute)
		f.replay(map[string]string{"/tokens": "token-application-credential"})
		if scope, err := f.cloud.Scope(t.Context()); scope != "1eb63d98d85b40218e6c13abcfd846aa/RegionOne" {
			t.Errorf("Scope = %q, %v", scope, err)
		}
	})
}

func TestRecordedPools(t *testing.T) {
	samples.Path(t, "")
	simulate(t, "", func(t *testing.T, f *fixture) {
		read := func(balancer, members, write string) (providers.Pool, error) {
			f.replay(map[string]string{"/pools/": "pool-create", "/loadbalancers/": balancer, "/members?limit": members, "/members PUT": write})
			return f.cloud.ReadPool(t.Context(), "212ec3f8-8e92-4f22-94f0-3469983e8c68", 30080)
		}
		active := []providers.Member{{Key: "192.0.2.11:30080"}, {Key: "192.0.2.12:30080"}}
		pool, err := read("lb-create", "members-pending", "members-batch-update")
		if want := []providers.Member{active[1], {Key: "192.0.2.13:30080"}}; err != nil || !slices.Equal(pool.Facts().Members, want) || pool.Facts().HasHealthProbe {
			t.Errorf("pending: %+v, %v", pool, err)
		}
		for write, want := range map[string]error{
			"members-batch-update": nil, "lb-403-member-role-only": providers.ErrDenied,
			"members-409-pending-update": providers.ErrConflict, "members-409-duplicate": providers.ErrConflict,
			"lb-409-pending-create": providers.ErrConflict, "lb-409-delete-pending": providers.ErrConflict, "listener-409-duplicate": providers.ErrConflict,
		} {
			pool, err := read("lb-active", "members-active", write)
			must(t, err)
			var got error
			for _, failure := range pool.Apply(t.Context(), providers.Change{Remove: active}) {
				got = failure.Err
			}
			if !errors.Is(got, want) {
				t.Errorf("%s: %v, want %v", write, got, want)
			}
		}
		if _, err := read("lb-404", "members-active", "members-batch-update"); err == nil || !strings.Contains(err.Error(), "Load Balancer") {
			t.Errorf("lb-404: %v", err)
		}
	})
}
