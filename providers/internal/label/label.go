// Package label turns a cloud's names into values for Node labels.
package label

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const notAtTheEnds = "-_."

// Value returns text if a label can hold it. Otherwise it replaces each match
// of unfit, on which the clouds' upstream controllers differ, and cuts the
// result to a valid value.
func Value(text string, unfit *regexp.Regexp, replacement string) string {
	if len(validation.IsValidLabelValue(text)) == 0 {
		return text
	}
	text = strings.Trim(unfit.ReplaceAllString(text, replacement), notAtTheEnds)
	return strings.TrimRight(text[:min(len(text), validation.LabelValueMaxLength)], notAtTheEnds)
}
