package openstackapi_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// redirect sends requests whose path holds part on to origin, and counts those
// that arrive.
func (f *fixture) redirect(part, origin string, status int) (arrived *int) {
	arrived = new(int)
	f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("moved") {
			*arrived++
		} else if strings.Contains(r.URL.Path, part) {
			http.Redirect(w, r, origin+r.URL.Path+"?moved", status)
			return true
		}
		return false
	}
	return arrived
}

func TestRedirectTakesNoCredentialsElsewhere(t *testing.T) {
	for _, part := range []string{"/auth/tokens", "/servers/"} {
		for _, origin := range []string{"https://elsewhere.invalid", strings.Replace(cloudsim.InMemory.URL, "https", "http", 1)} {
			simulate(t, "", func(t *testing.T, f *fixture) {
				arrived := f.redirect(part, origin, http.StatusTemporaryRedirect)
				if _, err := f.cloud.Get(t.Context(), f.launch().ProviderID); err == nil || errors.Is(err, providers.ErrNotFound) || *arrived > 0 {
					t.Errorf("%s: Get = %v, and %d requests reached %s", part, err, *arrived, origin)
				}
			})
		}
	}
}

func TestRedirectWithinTheHostIsFollowed(t *testing.T) {
	simulate(t, "", func(t *testing.T, f *fixture) {
		arrived := f.redirect("/servers/", cloudsim.InMemory.URL, http.StatusMovedPermanently)
		if f.get(f.launch()); *arrived != 1 {
			t.Errorf("%d requests were sent on, want 1", *arrived)
		}
	})
}

func TestRedirectDoesNotTurnAWriteIntoARead(t *testing.T) {
	simulate(t, "", func(t *testing.T, f *fixture) {
		p := testPool{f, f.CreatePool(cloudsim.PoolSpec{})}
		members := p.newMembers(2)
		reads := 0
		f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("moved") {
				reads++
			}
			if r.Method != http.MethodPut {
				return false
			}
			http.Redirect(w, r, cloudsim.InMemory.URL+r.URL.Path+"?moved", http.StatusFound)
			return true
		}
		if failures := p.apply(members, nil); len(failures) != 2 || reads > 0 {
			t.Errorf("Apply = %v, after %d writes became reads", failures, reads)
		}
	})
}
