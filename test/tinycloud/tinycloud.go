// Package tinycloud is the smallest possible [providers.Cloud], for examples and
// for tests of shared code that count calls.
package tinycloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// PageSize is the number of instances that one list call returns.
const PageSize = 100

// Cloud has instances whose provider ID is tiny://NAME.
type Cloud struct {
	// Latency delays each call, and Err fails it.
	Latency time.Duration
	Err     error

	mu        sync.Mutex
	instances map[string]*providers.Instance
	calls     int
}

// New returns a cloud with running instances of the given names.
func New(names ...string) *Cloud {
	cloud := &Cloud{instances: map[string]*providers.Instance{}}
	for _, name := range names {
		cloud.Set(name, providers.Running)
	}
	return cloud
}

// Set creates an instance or changes its state.
func (c *Cloud) Set(name string, state providers.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances[name] = &providers.Instance{
		ID: name, ProviderID: "tiny://" + name, State: state, Started: time.Now(), Zone: "zone-a",
		Names: nodename.Candidates{InstanceName: name, Auto: []string{name}},
		Tags:  map[string]string{"cluster": "demo"},
	}
}

// Calls returns the number of calls so far.
func (c *Cloud) Calls() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls
}

// Traits implements [providers.Cloud].
func (*Cloud) Traits() providers.Traits {
	return providers.Traits{Name: "tiny", Cluster: providers.Selector{Tags: map[string]string{"cluster": "demo"}}}
}

// Scope implements [providers.Cloud].
func (*Cloud) Scope(context.Context) (string, error) { return "tiny", nil }

// ParseProviderID implements [providers.Cloud].
func (*Cloud) ParseProviderID(providerID string) (string, error) {
	name, ours := strings.CutPrefix(providerID, "tiny://")
	if !ours {
		return "", fmt.Errorf("provider ID %q: %w", providerID, providers.ErrForeign)
	}
	return name, nil
}

// List implements [providers.Cloud].
func (c *Cloud) List(ctx context.Context) ([]*providers.Instance, error) {
	c.mu.Lock()
	instances := slices.Collect(maps.Values(c.instances))
	c.mu.Unlock()
	for range slices.Chunk(instances, PageSize) {
		if err := c.call(ctx, "list"); err != nil {
			return nil, err
		}
	}
	return instances, nil
}

// Get implements [providers.Cloud].
func (c *Cloud) Get(ctx context.Context, providerID string) (*providers.Instance, error) {
	name, err := c.ParseProviderID(providerID)
	if err == nil {
		err = c.call(ctx, "get")
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if instance := c.instances[name]; instance != nil {
		return instance, nil
	}
	return nil, providers.ErrNotFound
}

func (c *Cloud) call(ctx context.Context, name string) error {
	_, err := providers.Do(ctx, providers.Operation{Name: name}, func(context.Context) (int, error) {
		time.Sleep(c.Latency)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls++
		return c.calls, c.Err
	})
	return err
}
