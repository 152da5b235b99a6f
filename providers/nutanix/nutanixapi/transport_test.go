package nutanixapi_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
)

func TestOversizedReplyIsRefusedAndNotAskedForAgain(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		r.overrides["/vms"] = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "1000000000") }
		_, err := r.cloud.List(t.Context())
		if expectMentions(t, err, "limit of 64 MiB"); errors.Is(err, providers.ErrUnavailable) {
			t.Errorf("List = %v, which would be retried", err)
		}
	})
}
