package nutanixapi

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	networking "github.com/nutanix/ntnx-api-golang-clients/networking-go-client/v4/models/networking/v4/config"
	prism "github.com/nutanix/ntnx-api-golang-clients/prism-go-client/v4/models/prism/v4/config"
)

const (
	clusterNamespace = "clustermgmt"
	// tableRetry paces reloads after a failure, or for an ID that was not there.
	tableRetry = 30 * time.Second
)

// table caches a slow-changing collection that VMs refer to by ID.
type table[T any] struct {
	load   func(context.Context) (listing[T], error)
	maxAge time.Duration

	mu         sync.Mutex
	rows       map[string]T
	freshUntil time.Time
	// absent holds the IDs that loads did not bring, and when to look again.
	absent map[string]time.Time
}

// covering returns the rows, reloaded if they are old or lack one of the IDs.
// The map is never changed afterwards.
func (t *table[T]) covering(ctx context.Context, ids []string) (map[string]T, error) {
	now := time.Now()
	t.mu.Lock()
	rows, fresh := t.rows, now.Before(t.freshUntil)
	lacking := rows == nil || slices.ContainsFunc(ids, func(id string) bool {
		_, known := rows[id]
		return !known && id != "" && !now.Before(t.absent[id])
	})
	t.mu.Unlock()
	if fresh && !lacking {
		return rows, nil
	}

	loaded, err := t.load(ctx)
	if err != nil && lacking {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.freshUntil = now.Add(tableRetry)
		return rows, nil
	}
	// Old rows stay, since a list that misses one must not strip VMs of a category.
	rows = make(map[string]T, len(loaded.items))
	maps.Copy(rows, t.rows)
	maps.Copy(rows, loaded.items)
	t.rows, t.freshUntil = rows, now.Add(t.maxAge)
	if t.absent == nil {
		t.absent = map[string]time.Time{}
	}
	maps.DeleteFunc(t.absent, func(_ string, retry time.Time) bool { return retry.Before(now) })
	for _, id := range ids {
		if _, known := rows[id]; !known {
			t.absent[id] = now.Add(tableRetry)
		}
	}
	return rows, nil
}

type category struct{ key, value string }

// categorized is an entity's categories: by ID on v4, spelled out on v3.
type categorized struct {
	categoryIDs []string
	categories  []category
}

// cluster is a Prism Element, or the Prism Central's own entry.
type cluster struct {
	name      string
	isCentral bool
	// central is the name of the Prism Central, if exactly one was listed.
	central string
	categorized
}

func (c *client) clusters(ctx context.Context) (listing[cluster], error) {
	clusters, err := listV4(ctx, c, viewCluster, clusterNamespace, "/config/clusters", decodeCluster)
	if errors.Is(err, errNoV4) {
		clusters, err = listV3(ctx, c, viewCluster, clusterNamespace, "cluster", decodeClusterV3)
	}
	var centrals []string
	for _, entry := range clusters.items {
		if entry.isCentral {
			centrals = append(centrals, entry.name)
		}
	}
	if len(centrals) == 1 {
		for id, entry := range clusters.items {
			entry.central = centrals[0]
			clusters.items[id] = entry
		}
	}
	return clusters, err
}

const prismCentral = "PRISM_CENTRAL"

func decodeCluster(entity json.RawMessage) (string, cluster) {
	type software struct{ SoftwareType string }
	raw := lenient[struct {
		ExtID, Name string
		Categories  []string
		Config      struct {
			ClusterFunction    []string
			ClusterSoftwareMap []software
		}
	}](entity)
	isCentral := slices.Contains(raw.Config.ClusterSoftwareMap, software{prismCentral}) || slices.Contains(raw.Config.ClusterFunction, prismCentral)
	return raw.ExtID, cluster{name: raw.Name, isCentral: isCentral, categorized: categorized{categoryIDs: raw.Categories}}
}

// entityV3 is a v3 cluster or host.
type entityV3 struct {
	Metadata metadataV3
	Status   struct {
		Name      string
		Resources struct {
			Config struct {
				Services []string `json:"service_list"`
			}
		}
	}
}

func decodeClusterV3(entity json.RawMessage) (string, cluster) {
	raw := lenient[entityV3](entity)
	isCentral := slices.Contains(raw.Status.Resources.Config.Services, prismCentral)
	return raw.Metadata.UUID, cluster{name: raw.Status.Name, isCentral: isCentral, categorized: categorized{categories: raw.Metadata.categories()}}
}

func (c *client) hostNames(ctx context.Context) (listing[string], error) {
	hosts, err := listV4(ctx, c, viewHost, clusterNamespace, "/config/hosts", func(entity json.RawMessage) (string, string) {
		host := lenient[struct{ ExtID, HostName string }](entity)
		return host.ExtID, host.HostName
	})
	if !errors.Is(err, errNoV4) {
		return hosts, err
	}
	return listV3(ctx, c, viewHost, clusterNamespace, "host", func(entity json.RawMessage) (string, string) {
		host := lenient[entityV3](entity)
		return host.Metadata.UUID, host.Status.Name
	})
}

func (c *client) categories(ctx context.Context) (listing[category], error) {
	return listV4(ctx, c, viewCategory, prismNamespace, "/config/categories", func(entity json.RawMessage) (string, category) {
		raw := lenient[prism.Category](entity)
		return value(raw.ExtId), category{value(raw.Key), value(raw.Value)}
	})
}

func (c *client) subnetVPCs(ctx context.Context) (listing[string], error) {
	return listV4(ctx, c, viewSubnet, networkNamespace, "/config/subnets", func(entity json.RawMessage) (string, string) {
		subnet := lenient[networking.Subnet](entity)
		return value(subnet.ExtId), value(subnet.VpcReference)
	})
}
