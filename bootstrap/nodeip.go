package bootstrap

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

func nodeIPItems(setting string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(setting, ",", " ")))
}

func family(ip netip.Addr) string {
	if ip.Is4() {
		return "ipv4"
	}
	return "ipv6"
}

func checkNodeIP(setting string) error {
	var families []string
	for _, item := range nodeIPItems(setting) {
		if ip, err := netip.ParseAddr(item); err == nil && ip.Zone() == "" {
			item = family(ip)
		} else if item != "ipv4" && item != "ipv6" {
			return fmt.Errorf("%q is neither ipv4, ipv6 nor an address", item)
		}
		if slices.Contains(families, item) {
			return errors.New("give at most one address of each family")
		}
		families = append(families, item)
	}
	return nil
}

// chooseNodeIPs takes the first known address for each family that is asked for.
func chooseNodeIPs(setting string, known []netip.Addr) ([]netip.Addr, error) {
	var chosen []netip.Addr
	for _, item := range nodeIPItems(setting) {
		ip, err := netip.ParseAddr(item)
		if err != nil {
			i := slices.IndexFunc(known, func(ip netip.Addr) bool { return family(ip) == item })
			if i < 0 {
				return nil, notYet{fmt.Errorf("the cloud reports no %s address", item), "give the address itself with --node-ip"}
			}
			ip = known[i]
		}
		chosen = append(chosen, ip)
	}
	return chosen, nil
}
