package awsapi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// It uses a socket, since a transport in memory replaces the client under test.
func TestOversizedReplyIsRefused(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(1<<30))
	}))
	defer endpoint.Close()
	cleanEnvironment(t, append([]string{"AWS_ENDPOINT_URL=" + endpoint.URL}, userKeys...)...)
	config := plainConfig + fmt.Sprintf("[ServiceOverride \"1\"]\nService = ec2\nRegion = %s\nURL = %s\n", cloudsim.AWSRegion, endpoint.URL)
	cloud, err := awsapi.New(t.Context(), providers.Options{ConfigFile: writeFile(t, config)})
	must(t, err)
	if _, err := cloud.List(t.Context()); err == nil || !strings.Contains(err.Error(), "limit of 256 MiB") {
		t.Errorf("List = %v", err)
	}
}

func TestListWhosePagesNeverEndIsRefused(t *testing.T) {
	cleanEnvironment(t, append([]string{"AWS_ENDPOINT_URL=" + cloudsim.InMemory.URL}, userKeys...)...)
	pages := 0
	cloud := connect(t, writeFile(t, plainConfig), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if pages++; pages < 2000 {
			fmt.Fprintf(w, "<DescribeInstancesResponse><reservationSet/><nextToken>%d</nextToken></DescribeInstancesResponse>", pages)
		}
	}))
	if _, err := cloud.List(t.Context()); err == nil || !strings.Contains(err.Error(), "limit of 1000 pages") {
		t.Errorf("List = %v after %d pages", err, pages)
	}
}
