package nutanixapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// keys returns the provider-ID keys that lead to the VM, the one it emits first.
func (v *vm) keys() []string {
	var keys []string
	for _, key := range append([]string{strings.ToLower(strings.Trim(v.customID, "/")), v.biosUUID, v.extID}, v.formerIDs...) {
		if key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// byAge orders VMs by creation, and within one second by descent.
func byAge(a, b *vm) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.generation, b.generation), strings.Compare(a.extID, b.extID))
}

// outranks reports whether v rather than other is the machine that both claim
// to be. A running VM is. If both run, the younger is a clone or the rehearsal
// of a failover. If neither does, the younger was the last in use.
func (v *vm) outranks(other *vm) bool {
	switch {
	case v.isOn() != other.isOn():
		return v.isOn()
	case v.isOn():
		return byAge(v, other) < 0
	default:
		return byAge(v, other) > 0
	}
}

// maxGenerations ends a chain of sources that failbacks have made circular.
const maxGenerations = 16

// machines keeps one VM for each biosUuid, oldest first.
func machines(entities map[string]*vm) []*vm {
	for _, v := range entities {
		for source := entities[v.sourceID]; source != nil && v.generation < maxGenerations; source = entities[source.sourceID] {
			v.generation++
		}
	}
	vms := slices.SortedFunc(maps.Values(entities), byAge)
	current := make(map[string]*vm, len(vms))
	for _, v := range vms {
		if rival := current[v.biosUUID]; rival == nil || v.outranks(rival) {
			current[v.biosUUID] = v
		}
	}
	for _, v := range vms {
		if heir := current[v.biosUUID]; heir != v && !v.isOn() {
			heir.formerIDs = append(heir.formerIDs, v.extID)
		}
	}
	return slices.DeleteFunc(vms, func(v *vm) bool { return current[v.biosUUID] != v })
}

// claims returns the VM that each key leads to.
func claims(vms []*vm) map[string]*vm {
	byKey := make(map[string]*vm, len(vms))
	for _, v := range vms {
		for _, key := range v.keys() {
			if rival := byKey[key]; rival == nil || v.outranks(rival) {
				byKey[key] = v
			}
		}
	}
	return byKey
}
