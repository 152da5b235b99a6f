//go:build e2e

package openstack

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/openstack/openstackapi"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

const (
	keystone = "http://127.0.0.1:5000/v3"
	nova     = "http://127.0.0.1:8774/v2.1"
	metadata = "http://127.0.0.1:8775"
	neutron  = "http://127.0.0.1:9696/v2.0"
	octavia  = "http://127.0.0.1:9876/v2/lbaas"
)

type object = map[string]any

// realCloud changes the cloud as its user "demo", over plain HTTP, so that it
// shares no code with the adapter.
type realCloud struct {
	// These are what seed.py made.
	Password, User, Project, Image, Subnet, Private, Storage, Public string

	dir, token string
	launched   atomic.Int32
	// owners maps an address to the server that has it.
	owners sync.Map
}

func startCloud(t *testing.T) *realCloud {
	c := &realCloud{}
	var err error
	// The servers write here until the sandbox ends, so t.TempDir would not do.
	if c.dir, err = os.MkdirTemp("", "openstack"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := filepath.Glob(filepath.Join(c.dir, "log", "*"))
			tails, _ := exec.Command("tail", append([]string{"-n", "25"}, logs...)...).Output()
			t.Logf("%s", tails)
		}
	})
	t.Log(run(t, "cloud/up", c.dir))
	seeded, err := os.ReadFile(filepath.Join(c.dir, "seeded.json"))
	must(t, err)
	must(t, json.Unmarshal(seeded, c))
	c.token = c.call(t, "POST", keystone+"/auth/tokens", object{"auth": object{
		"identity": object{"methods": []string{"password"}, "password": object{"user": object{"id": c.User, "password": c.Password}}},
		"scope":    object{"project": object{"id": c.Project}},
	}}, nil).Get("X-Subject-Token")
	return c
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return strings.TrimSpace(string(output))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// call makes a request that must succeed. body and into may be nil.
func (c *realCloud) call(t *testing.T, method, url string, body, into any) http.Header {
	t.Helper()
	var encoded bytes.Buffer
	if body != nil {
		must(t, json.NewEncoder(&encoded).Encode(body))
	}
	request, err := http.NewRequestWithContext(t.Context(), method, url, &encoded)
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-OpenStack-Nova-API-Version", "2.52")
	if c.token != "" {
		request.Header.Set("X-Auth-Token", c.token)
	}
	return send(t, request, into)
}

func send(t *testing.T, request *http.Request, into any) http.Header {
	t.Helper()
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s %s %v", request.Method, request.URL, response.Status, reply, err)
	}
	if into != nil {
		must(t, json.Unmarshal(reply, into))
	}
	return response.Header
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// config returns a cloud.conf whose [Global] goes on with the given lines.
func config(lines ...string) string {
	return "[Global]\nauth-url = " + keystone + "\nregion = RegionOne\n" + strings.Join(lines, "\n") + "\n"
}

func (c *realCloud) passwordConfig(user string, lines ...string) string {
	return config(append([]string{"username = " + user, "password = " + c.Password, "tenant-name = " + user, "domain-name = Default"}, lines...)...)
}

// restrictedConfig makes an application credential as the manual says to.
func (c *realCloud) restrictedConfig(t *testing.T, name string, roleNames []string, rulesFile string) string {
	rules, err := os.ReadFile(rig.Checkout("deploy/permissions/" + rulesFile))
	must(t, err)
	var roles []object
	for _, role := range roleNames {
		roles = append(roles, object{"name": role})
	}
	var made struct {
		Credential struct{ ID, Secret string } `json:"application_credential"`
	}
	c.call(t, "POST", keystone+"/users/"+c.User+"/application_credentials",
		object{"application_credential": object{"name": name, "roles": roles, "access_rules": json.RawMessage(rules)}}, &made)
	return config("application-credential-id = "+made.Credential.ID, fmt.Sprintf("application-credential-secret = %q", made.Credential.Secret))
}

func connect(t *testing.T, config string) *openstackapi.Cloud {
	t.Helper()
	file := filepath.Join(t.TempDir(), "cloud.conf")
	must(t, os.WriteFile(file, []byte(config), 0o600))
	cloud, err := openstackapi.New(t.Context(), providers.Options{ConfigFile: file})
	must(t, err)
	return cloud
}
