package azureapi_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
)

func TestOversizedReplyIsRefusedAndNotAskedForAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		r.list()
		r.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Content-Length", "1000000000")
			return false
		}
		if _, err := r.cloud.List(r.Context()); err == nil || errors.Is(err, providers.ErrUnavailable) || !strings.Contains(err.Error(), "limit of 128 MiB") {
			r.Errorf("List = %v", err)
		}
	})
}
