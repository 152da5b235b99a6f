package nutanixapi_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/nutanix/nutanixapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/nutanixsim"
)

func basicAuth(user, password string) []byte {
	return fmt.Appendf(nil, `[{"type":"basic_auth","data":{"prismCentral":{"username":%q,"password":%q}}}]`, user, password)
}

func apiKey(key string) []byte {
	return fmt.Appendf(nil, `[{"type":"api_key","data":{"prismCentral":{"apiKey":%q}}}]`, key)
}

func TestAPIKeysWorkAndStayOutOfTheScope(t *testing.T) {
	for _, text := range [][]byte{apiKey(nutanixsim.APIKey + "\n"), basicAuth("x-ntnx-api-key", nutanixsim.APIKey)} {
		simulate(t, "", func(t *testing.T, r *rig) {
			r.setCredentials(text)
			r.get(r.launch(1)[0].ProviderID)
			scope := must(r.cloud.Scope(t.Context()))(t)
			r.setCredentials(apiKey("another"))
			time.Sleep(10 * time.Second)
			if next := must(r.cloud.Scope(t.Context()))(t); strings.Contains(scope, nutanixsim.APIKey) || next == scope {
				t.Errorf("scope %q, and with another key %q", scope, next)
			}
		})
	}
}

func TestNarrowerUserChangesTheScope(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		m := r.launch(1)[0]
		r.Failover(m.ID, nutanixsim.Recovery{})
		r.get(m.ProviderID)
		for _, user := range []string{nutanixsim.RestrictedUser, nutanixsim.User} {
			time.Sleep(10 * time.Second)
			r.setCredentials(nutanixsim.Credentials(user))
			_, err := r.cloud.Get(t.Context(), m.ProviderID)
			scope := must(r.cloud.Scope(t.Context()))(t)
			if errors.Is(err, providers.ErrNotFound) != (user == nutanixsim.RestrictedUser) || scope != "127.0.0.1:1/"+user {
				t.Errorf("as %s: %v in scope %q", user, err, scope)
			}
		}
	})
}

func TestPasswordIsSentOncePerSession(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		m, passwords := r.launch(1)[0], 0
		r.overrides[""] = func(w http.ResponseWriter, request *http.Request) {
			if _, _, sent := request.BasicAuth(); sent {
				passwords++
			}
			r.Simulator.ServeHTTP(w, request)
		}
		for range 2 {
			r.get(m.ProviderID)
			r.list()
			r.ExpireTokens()
		}
		if passwords != 2 {
			t.Errorf("the password was sent %d times in two sessions", passwords)
		}
	})
}

func TestRefusedPasswordIsReadAgainAndNeverShown(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		m := r.launch(1)[0]
		r.setCredentials(basicAuth(nutanixsim.User, "hunter2"))
		r.answer(m.ID, http.StatusUnauthorized, `{"message_list":[{"reason":"AUTHENTICATION_REQUIRED","message":"hunter2 is wrong\u001b[2J"}]}`)
		if err := r.expectUnknown(m.ProviderID); !errors.Is(err, providers.ErrUnauthenticated) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("error = %q", err)
		}
		delete(r.overrides, m.ID)
		r.setCredentials(nutanixsim.Credentials(nutanixsim.User))
		r.get(m.ProviderID)
	})
}

func TestLastGoodCredentialsOutliveTheSecret(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		m, secret := r.launch(1)[0], r.objects.Secrets["creds"]
		delete(r.objects.Secrets, "creds")
		expectMentions(t, r.expectUnknown(m.ProviderID), "Secret kube-system/creds")
		r.objects.Secrets["creds"] = secret
		r.get(m.ProviderID)
		delete(r.objects.Secrets, "creds")
		time.Sleep(time.Hour)
		r.get(m.ProviderID)
	})
}

func TestRedirectIsNotFollowed(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		m := r.launch(1)[0]
		r.overrides[m.ID] = http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP
		r.overrides["/elsewhere"] = func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }
		expectMentions(t, r.expectUnknown(m.ProviderID), "302")
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		m, start := r.launch(1)[0], time.Now()
		r.overrides[m.ID] = func(w http.ResponseWriter, _ *http.Request) {
			delete(r.overrides, m.ID)
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		if r.get(m.ProviderID); time.Since(start) != 7*time.Second {
			t.Errorf("waited %s", time.Since(start))
		}
	})
}

func clearEnvironment(t *testing.T) {
	for _, name := range []string{"ENDPOINT", "PORT", "INSECURE", "USERNAME", "PASSWORD", "API_KEY", "CREDENTIALS_FILE", "ADDITIONAL_TRUST_BUNDLE"} {
		t.Setenv("NUTANIX_"+name, "")
	}
}

func TestCredentialsFileIsFollowedWithoutACluster(t *testing.T) {
	clearEnvironment(t)
	simulator := nutanixsim.New()
	config := must(simulator.WriteConfig(t.TempDir(), cloudsim.InMemory))(t)
	options := providers.Options{ConfigFile: config.File, Transport: cloudsim.Transport(simulator)}
	_, err := nutanixapi.New(t.Context(), options)
	expectMentions(t, err, "NUTANIX_CREDENTIALS_FILE")

	name, path, _ := strings.Cut(config.Env[0], "=")
	t.Setenv(name, path)
	synctest.Test(t, func(t *testing.T) {
		cloud := must(nutanixapi.New(t.Context(), options))(t)
		must(cloud.List(t.Context()))(t)
		if err := os.WriteFile(path, nutanixsim.Credentials("next"), 0o600); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Second)
		if scope := must(cloud.Scope(t.Context()))(t); scope != "127.0.0.1:1/next" {
			t.Errorf("scope = %q", scope)
		}
	})
}

func serve(t *testing.T, handler http.Handler) *cloudsim.Server {
	server := must(cloudsim.Serve(must(net.Listen("tcp", "127.0.0.1:0"))(t), handler))(t)
	t.Cleanup(server.Close)
	return server
}

// trustBundle is a cluster with credentials and one ConfigMap.
type trustBundle struct{ pem []byte }

func (trustBundle) Secret(context.Context, string, string) (map[string][]byte, error) {
	return map[string][]byte{"credentials": nutanixsim.Credentials(nutanixsim.User)}, nil
}

func (b trustBundle) ConfigMap(_ context.Context, namespace, name string) (map[string][]byte, error) {
	if namespace != "own-namespace" || name != "ca" {
		return nil, os.ErrNotExist
	}
	return map[string][]byte{"ca.crt": b.pem}, nil
}

func TestTLS(t *testing.T) {
	clearEnvironment(t)
	t.Setenv("POD_NAMESPACE", "own-namespace")
	server, other := serve(t, nutanixsim.New()), serve(t, http.NotFoundHandler())
	const inConfigMap = `"additionalTrustBundle":{"kind":"ConfigMap","name":"ca"}`
	for name, c := range map[string]struct {
		setting string
		pem     []byte
		trusted bool
	}{
		"no CA":             {},
		"insecure":          {`"insecure":true`, nil, true},
		"CA in the file":    {fmt.Sprintf(`"additionalTrustBundle":{"kind":"String","data":%q}`, server.CAPEM), nil, true},
		"CA in a ConfigMap": {inConfigMap, server.CAPEM, true},
		"another CA":        {inConfigMap, other.CAPEM, false},
	} {
		t.Run(name, func(t *testing.T) {
			file := writeFile(t, fmt.Sprintf(`{"prismCentral":{"address":%q,"credentialRef":{"name":"creds"},%s}}`, server.URL, c.setting))
			_, err := must(nutanixapi.New(t.Context(), providers.Options{ConfigFile: file, Objects: trustBundle{c.pem}}))(t).List(t.Context())
			if !c.trusted {
				expectMentions(t, err, "additionalTrustBundle")
			} else if err != nil {
				t.Error(err)
			}
		})
	}

	t.Run("environment alone", func(t *testing.T) {
		host, port, _ := net.SplitHostPort(strings.TrimPrefix(server.URL, "https://"))
		t.Setenv("NUTANIX_ENDPOINT", host)
		t.Setenv("NUTANIX_PORT", port)
		t.Setenv("NUTANIX_USERNAME", nutanixsim.User)
		t.Setenv("NUTANIX_PASSWORD", nutanixsim.Password)
		t.Setenv("NUTANIX_ADDITIONAL_TRUST_BUNDLE", string(server.CAPEM))
		must(must(nutanixapi.New(t.Context(), providers.Options{}))(t).List(t.Context()))(t)
	})
}
