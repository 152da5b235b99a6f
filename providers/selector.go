package providers

import (
	"slices"
	"strings"
)

// AnyValue in a [Selector] matches a tag whatever its value.
const AnyValue = "*"

// Selector picks instances. Each field that is set must match.
type Selector struct {
	// Tags must all be present, with the given value or [AnyValue].
	Tags map[string]string `json:"tags,omitempty"`
	// ResourceGroups and ScaleSets each match any one name, ignoring case.
	ResourceGroups []string `json:"resourceGroups,omitempty"`
	ScaleSets      []string `json:"scaleSets,omitempty"`
}

// IsEmpty reports whether s would match every instance.
func (s Selector) IsEmpty() bool {
	return len(s.Tags) == 0 && len(s.ResourceGroups) == 0 && len(s.ScaleSets) == 0
}

// Matches reports whether s picks the instance.
func (s Selector) Matches(instance *Instance) bool {
	for key, want := range s.Tags {
		values, tagged := instance.Tags[key]
		if !tagged || want != AnyValue && !hasValue(values, want) {
			return false
		}
	}
	return allows(s.ResourceGroups, instance.ResourceGroup) && allows(s.ScaleSets, instance.ScaleSet)
}

func hasValue(values, want string) bool {
	for value := range strings.SplitSeq(values, TagSeparator) {
		if value == want {
			return true
		}
	}
	return false
}

func allows(names []string, name string) bool {
	return len(names) == 0 || name != "" && slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}
