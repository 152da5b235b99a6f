package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/kubeconfig"
)

// maxNode is above what etcd stores.
const maxNode = 4 << 20

var errNoLogin = errors.New("the kubelet logs in with neither a client certificate nor a token")

// A kubelet writes its kubeconfig before the certificate that it names is issued.
var errRequestPending = errors.New("the kubelet has no credentials yet; see whether its certificate request is pending")

// node is the part of a Node, or of the Status that stands in for one, that the
// guard reads.
type node struct {
	Kind     string
	Metadata struct{ Labels map[string]string }
	Spec     struct{ ProviderID string }

	Reason  string
	Details struct{ Kind string }
}

// apiClient asks the API server with the kubelet's credentials.
type apiClient struct {
	*machine
	config    *kubeconfig.Config
	transport *http.Transport
}

// getNode reads the credentials again after any failure, since the kubelet may
// not have had them yet, or may have replaced them.
func (c *apiClient) getNode(ctx context.Context, name string) (*node, error) {
	if c.transport == nil {
		if err := c.connect(); errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New("the kubelet has no credentials yet")
		} else if err != nil {
			return nil, err
		}
	}
	node, err := c.request(ctx, name)
	if err != nil {
		c.close()
		return nil, fmt.Errorf("read Node %s from %s: %w", name, c.config.Cluster.Server, err)
	}
	return node, nil
}

func (c *apiClient) connect() error {
	kubelet, err := c.kubelet()
	if err != nil {
		return err
	}
	if c.config, err = kubeconfig.Load(c.root, kubelet.Kubeconfig); err != nil {
		return err
	}
	if c.config.Cluster.Server == "" {
		return fmt.Errorf("%s names no server", kubelet.Kubeconfig)
	}
	if !c.config.User.HasCertificate() && c.config.User.Token == "" {
		return errNoLogin
	}
	if c.transport, err = c.config.Transport(); errors.Is(err, fs.ErrNotExist) {
		return errRequestPending
	}
	return err
}

func (c *apiClient) request(ctx context.Context, name string) (*node, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(c.config.Cluster.Server, "/")+"/api/v1/nodes/"+name, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"cloudhook-guard"}}
	if token := c.config.User.Token; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply node
	err = json.NewDecoder(io.LimitReader(response.Body, maxNode)).Decode(&reply)
	switch status := response.StatusCode; {
	case err == nil && status == http.StatusOK && reply.Kind == "Node":
		return &reply, nil
	case err == nil && status == http.StatusNotFound && reply.Reason == "NotFound" && reply.Details.Kind == "nodes":
		return nil, nil // a proxy's 404 is not the API server's
	default:
		return nil, fmt.Errorf("status %d %s, and no Node in the reply", status, http.StatusText(status))
	}
}

func (c *apiClient) close() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
		c.transport = nil
	}
}
