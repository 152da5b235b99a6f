package cloudsim

import (
	"context"
	"fmt"
)

// Secret serves the config's Secrets to a client that has no cluster.
func (c Config) Secret(_ context.Context, namespace, name string) (map[string][]byte, error) {
	if data, found := c.Secrets[name]; found && namespace == "kube-system" {
		return data, nil
	}
	return nil, fmt.Errorf("no Secret %s/%s", namespace, name)
}

// ConfigMap always fails: no simulator's config refers to one.
func (Config) ConfigMap(_ context.Context, namespace, name string) (map[string][]byte, error) {
	return nil, fmt.Errorf("no ConfigMap %s/%s", namespace, name)
}
