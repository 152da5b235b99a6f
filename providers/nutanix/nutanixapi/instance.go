package nutanixapi

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/internal/label"
	"github.com/cloudhook-dev/cloudhook/providers/nutanix"
)

const instanceType = "ahv-vm"

// surroundings resolves the IDs that some VMs refer to.
type surroundings struct {
	clusters   map[string]cluster
	categories map[string]category
	hostNames  map[string]string
}

func (c *Cloud) describe(ctx context.Context, vms ...*vm) ([]*providers.Instance, error) {
	if len(vms) == 0 {
		return nil, nil
	}
	around, err := c.surroundingsOf(ctx, vms)
	if err != nil {
		return nil, err
	}
	instances := make([]*providers.Instance, len(vms))
	for i, v := range vms {
		instances[i] = c.instance(v, around)
	}
	return instances, nil
}

func (s Settings) topologyFromCategories() bool {
	return s.RegionCategory != "" || s.ZoneCategory != ""
}

func (c *Cloud) surroundingsOf(ctx context.Context, vms []*vm) (around surroundings, err error) {
	var clusterIDs, categoryIDs, hostIDs []string
	for _, v := range vms {
		clusterIDs, hostIDs = append(clusterIDs, v.clusterID), append(hostIDs, v.hostID)
		categoryIDs = append(categoryIDs, v.categoryIDs...)
	}
	if around.clusters, err = c.clusters.covering(ctx, clusterIDs); err != nil {
		return around, err
	}
	if c.settings.topologyFromCategories() {
		for _, id := range clusterIDs {
			categoryIDs = append(categoryIDs, around.clusters[id].categoryIDs...)
		}
	}
	if len(categoryIDs) > 0 {
		if around.categories, err = c.categories.covering(ctx, categoryIDs); err != nil {
			return around, err
		}
	}
	if c.settings.CustomLabels {
		around.hostNames, err = c.hostNames.covering(ctx, hostIDs)
	}
	return around, err
}

func (c *Cloud) instance(v *vm, around surroundings) *providers.Instance {
	element := around.clusters[v.clusterID]
	instance := &providers.Instance{
		ID:          v.biosUUID,
		ProviderID:  nutanix.ProviderID(v.biosUUID),
		SystemUUIDs: []string{v.biosUUID},
		Names:       nutanix.Names(v.biosUUID, v.name, ""),
		State:       v.state(),
		Started:     v.created,
		Type:        instanceType,
		Labels:      c.labels(v, around),
		Tags:        around.tags(v.categorized),
	}
	if v.customID != "" {
		// Upstream keeps this value's case, and a provider ID cannot change.
		instance.ProviderID = nutanix.Name + "://" + v.customID
	}
	for _, alias := range v.keys()[1:] {
		instance.Aliases = append(instance.Aliases, nutanix.ProviderID(alias))
	}
	region, zone := element.central, element.name
	if c.settings.topologyFromCategories() {
		inherited := around.tags(element.categorized)
		region = soleValue(c.settings.RegionCategory, instance.Tags, inherited)
		zone = soleValue(c.settings.ZoneCategory, instance.Tags, inherited)
	}
	instance.Region, instance.Zone = labelValue(region), labelValue(zone)
	instance.Addresses, instance.Interfaces = v.addresses(c.ignored)
	return instance
}

func (v *vm) state() providers.State {
	switch {
	case v.isOn():
		return providers.Running
	case v.powerState == "OFF":
		return providers.Stopped
	default:
		return providers.Other
	}
}

func (s surroundings) tags(entity categorized) map[string]string {
	values := map[string][]string{}
	for _, c := range entity.categories {
		values[c.key] = append(values[c.key], c.value)
	}
	for _, id := range entity.categoryIDs {
		if c, known := s.categories[id]; known {
			values[c.key] = append(values[c.key], c.value)
		}
	}
	if len(values) == 0 {
		return nil
	}
	tags := make(map[string]string, len(values))
	for key, all := range values {
		slices.Sort(all)
		tags[key] = strings.Join(slices.Compact(all), providers.TagSeparator)
	}
	return tags
}

// soleValue prefers the VM's category to its cluster's. Several values give none.
func soleValue(key string, own, inherited map[string]string) string {
	text, found := own[key]
	if !found {
		text = inherited[key]
	}
	if strings.Contains(text, providers.TagSeparator) {
		return ""
	}
	return text
}

func (c *Cloud) labels(v *vm, around surroundings) map[string]string {
	if !c.settings.CustomLabels && v.metroGroup == "" {
		return nil
	}
	labels := map[string]string{}
	if c.settings.CustomLabels {
		labels["nutanix.com/prism-element-uuid"] = labelValue(v.clusterID)
		labels["nutanix.com/prism-element-name"] = labelValue(around.clusters[v.clusterID].name)
		labels["nutanix.com/prism-host-uuid"] = labelValue(v.hostID)
		labels["nutanix.com/prism-host-name"] = labelValue(around.hostNames[v.hostID])
	}
	if labelValue(v.metroGroup) == v.metroGroup {
		labels["nutanix.com/metro-site-group"] = v.metroGroup
	}
	maps.DeleteFunc(labels, func(_, text string) bool { return text == "" })
	return labels
}

var unfitForLabel = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

// labelValue gives what upstream does, wherever that is a valid label value.
func labelValue(text string) string { return label.Value(text, unfitForLabel, "_") }
