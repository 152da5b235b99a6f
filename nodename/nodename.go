// Package nodename holds the rules that turn what a cloud says about a machine
// into a Kubernetes node name. It is pure, and shared by the boot hook and the
// cloud controller manager so that the two cannot disagree.
package nodename

import (
	"errors"
	"fmt"
	"strings"
)

// MaxLength is below the API's 253 because the kubelet copies the name into
// the kubernetes.io/hostname label.
const MaxLength = 63

// ErrInvalid is wrapped by every error about a name that breaks the rules.
var ErrInvalid = errors.New("invalid node name")

// Normalize trims and lower-cases raw and drops one final dot. What is left
// must be a DNS-1123 subdomain of at most [MaxLength] characters. Nothing else
// is rewritten, because mangled names collide.
func Normalize(raw string) (string, error) {
	name := strings.Map(lowerASCII, strings.TrimSuffix(strings.TrimSpace(raw), "."))
	if problem := problemWith(name); problem != "" {
		return "", fmt.Errorf("%w %.100q: %s", ErrInvalid, raw, problem)
	}
	return name, nil
}

// FirstWord returns the first name in a hostname. DHCP options with several
// domains make clouds report "host.a.example b.example".
func FirstWord(hostname string) string {
	for word := range strings.FieldsSeq(hostname) {
		return word
	}
	return ""
}

// FirstLabel returns a hostname without its domain.
func FirstLabel(hostname string) string {
	label, _, _ := strings.Cut(FirstWord(hostname), ".")
	return label
}

// lowerASCII leaves other scripts alone: Unicode folds the Kelvin sign to "k".
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

func problemWith(name string) string {
	if name == "" {
		return "it is empty"
	}
	for _, r := range name {
		if (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' {
			return fmt.Sprintf("it holds %q; only letters, digits, '-' and '.' are allowed", r)
		}
	}
	if len(name) > MaxLength {
		return fmt.Sprintf("it has %d characters; at most %d are allowed", len(name), MaxLength)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || label[0] == '-' || label[len(label)-1] == '-' {
			return "each part between dots must start and end with a letter or digit"
		}
	}
	return ""
}
