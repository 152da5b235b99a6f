package openstackapi

import (
	"context"
	"regexp"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/internal/label"
)

// No policy rule guards the list of flavors.
var opListFlavors = providers.Operation{Name: "os_compute_api:flavors"}

var unfitForLabel = regexp.MustCompile(`[^-A-Za-z0-9_.]+`)

// labelValue rewrites text as upstream does a zone, except that the result is
// valid even where it had to be cut.
func labelValue(text string) string { return label.Value(text, unfitForLabel, "-") }

func isLabelValue(text string) bool { return text != "" && labelValue(text) == text }

// flavorRef has the name from microversion 2.47 on, and the ID before.
type flavorRef struct {
	ID   string `json:"id"`
	Name string `json:"original_name"`
}

// tableKey is empty if the reference alone gives the label.
func (f flavorRef) tableKey() string {
	switch {
	case f.ID != "":
		return "id " + f.ID
	case f.Name != "" && !isLabelValue(f.Name):
		return "name " + f.Name
	}
	return ""
}

// readFlavorLabels gives each flavor upstream's label: its name if that is a
// valid one, else its ID.
func (c *Cloud) readFlavorLabels(ctx context.Context) (map[string]string, error) {
	flavors, err := list[named](ctx, c, request{op: opListFlavors, service: nova, path: "flavors"}, "flavors")
	labels := make(map[string]string, len(flavors))
	for _, flavor := range flavors {
		value := flavor.Name
		if !isLabelValue(value) {
			value = flavor.ID
			labels[flavorRef{Name: flavor.Name}.tableKey()] = value
		}
		labels[flavorRef{ID: flavor.ID}.tableKey()] = value
	}
	delete(labels, "")
	return labels, err
}
