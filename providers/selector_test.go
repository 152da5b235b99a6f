package providers_test

import (
	"fmt"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
)

func TestSelectorNeedsEveryFieldToMatch(t *testing.T) {
	instance := &providers.Instance{Tags: map[string]string{"role": "a" + providers.TagSeparator + "b", "flag": ""}, ResourceGroup: "Prod"}
	type tags = map[string]string
	for want, selectors := range map[bool][]providers.Selector{
		true:  {{Tags: tags{"role": "b"}}, {Tags: tags{"flag": ""}}, {Tags: tags{"flag": "*"}, ResourceGroups: []string{"x", "prod"}}},
		false: {{Tags: tags{"role": ""}}, {Tags: tags{"other": "*"}}, {Tags: tags{"other": ""}}, {ScaleSets: []string{""}}, {Tags: tags{"role": "a"}, ResourceGroups: []string{"x"}}},
	} {
		for _, selector := range selectors {
			if selector.Matches(instance) != want {
				t.Errorf("%+v: Matches = %t", selector, !want)
			}
		}
	}
}

func ExampleSelector() {
	controlPlane := providers.Selector{Tags: map[string]string{"cluster": providers.AnyValue, "role": "control-plane"}}
	fmt.Println(controlPlane.Matches(&providers.Instance{Tags: map[string]string{"cluster": "demo", "role": "control-plane"}}))
	fmt.Println(controlPlane.Matches(&providers.Instance{Tags: map[string]string{"cluster": "demo", "role": "worker"}}))
	// Output:
	// true
	// false
}
