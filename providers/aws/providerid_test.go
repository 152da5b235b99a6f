package aws_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws"
)

const parsedID = "i-0123456789abcdef0"

// providerIDs holds the error that each gives in us-west-2.
var providerIDs = map[string]error{
	"aws:///us-west-2a/" + parsedID:              nil,
	"aws:///us-west-2a/" + parsedID + "/":        nil,
	"aws:///us-west-2-lax-1a/" + parsedID:        nil,
	"aws:///us-west-2-wl1-sea-wlz-1/" + parsedID: nil,
	"aws:////" + parsedID:                        nil,
	"aws:///" + parsedID:                         nil,
	"aws://host/us-west-2a/" + parsedID:          nil,
	"aws://us-west-2a/" + parsedID:               nil,
	"/us-west-2a/" + parsedID:                    nil,
	parsedID:                                     nil,

	"aws:///ap-southeast-2a/" + parsedID: providers.ErrForeign,
	"aws://ap-southeast-2a/" + parsedID:  providers.ErrForeign,
	"aws:///us-west-22a/" + parsedID:     providers.ErrForeign,
	"aws:///us-gov-west-1a/" + parsedID:  providers.ErrForeign,
	"aws:///US-EAST-1A/" + parsedID:      providers.ErrForeign,
	"other://a/" + parsedID:              providers.ErrForeign,
	"foo://bar-1":                        providers.ErrForeign,
	"not:///a/b":                         providers.ErrForeign,

	"eks-hybrid:///us-west-2/demo/mi-0123456789abcdef0":                        providers.ErrForeign,
	"aws:///us-west-2a/1a2b-3c/fargate-ip-10-0-0-5.us-west-2.compute.internal": providers.ErrForeign,
	"aws:///us-west-2a/1a2b-3c/fargate-10.0.0.5":                               providers.ErrForeign,

	"":                               providers.ErrMalformedID,
	"aws":                            providers.ErrMalformedID,
	"aws:///us-west-2a/":             providers.ErrMalformedID,
	"aws:///us-west-2a/vol-01234567": providers.ErrMalformedID,
	"aws:///us-west-2a/i-*":          providers.ErrMalformedID,
	"i-" + strings.Repeat("0", 600):  providers.ErrMalformedID,
}

func TestParseProviderID(t *testing.T) {
	for providerID, want := range providerIDs {
		if id, err := aws.ParseProviderID(providerID, "us-west-2"); !errors.Is(err, want) || (id == parsedID) != (want == nil) {
			t.Errorf("ParseProviderID(%q) = %q, %v; want error %v", providerID, id, err, want)
		}
	}
}

func FuzzParseProviderID(f *testing.F) {
	for providerID := range providerIDs {
		f.Add(providerID)
	}
	f.Fuzz(func(t *testing.T, providerID string) {
		id, err := aws.ParseProviderID(providerID, "us-west-2")
		if err != nil {
			if !errors.Is(err, providers.ErrForeign) && !errors.Is(err, providers.ErrMalformedID) {
				t.Fatalf("an error of no kind: %v", err)
			}
			return
		}
		if strings.ContainsAny(id, "*?") {
			t.Fatalf("%q would be a wildcard in a filter", id)
		}
		if again, err := aws.ParseProviderID(aws.ProviderID("us-west-2a", id), "us-west-2"); again != id && len(id) < 100 {
			t.Fatalf("%q came back as %q, %v", id, again, err)
		}
	})
}

func ExampleParseProviderID() {
	fmt.Println(aws.ParseProviderID("aws:////i-0123456789abcdef0", "us-east-2"))
	// Output: i-0123456789abcdef0 <nil>
}
