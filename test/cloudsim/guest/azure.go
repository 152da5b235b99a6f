package guest

import (
	"net/http"
	"net/netip"
	"strconv"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// azureRate is how many requests a second IMDS takes from one machine.
const azureRate = 5

func (s *Service) serveAzure(w http.ResponseWriter, r *http.Request, m cloudsim.Machine, halfFilled bool) {
	switch {
	case !s.limiter.Allow():
		refuse(w, http.StatusTooManyRequests)
	case r.Method != http.MethodGet:
		refuse(w, http.StatusMethodNotAllowed)
	case r.Header.Get("Metadata") != "true", r.Header.Get("X-Forwarded-For") != "", r.URL.Query().Get("api-version") == "":
		refuse(w, http.StatusBadRequest)
	case r.URL.Path != "/metadata/instance":
		refuse(w, http.StatusNotFound)
	default:
		reply(w, "application/json; charset=utf-8", toJSON(azureInstance(m, halfFilled)))
	}
}

func azureInstance(m cloudsim.Machine, halfFilled bool) object {
	compute := object{
		"azEnvironment":     "AzurePublicCloud",
		"location":          m.Region,
		"name":              m.Name,
		"osProfile":         object{"adminUsername": "admin", "computerName": m.Hostname},
		"resourceGroupName": m.ResourceGroup,
		"resourceId":        m.ResourceID,
		"subscriptionId":    cloudsim.AzureSubscription,
		"userData":          Secret,
		"vmId":              m.ID,
		"vmScaleSetName":    m.ScaleSet,
		"zone":              strconv.Itoa(m.Zone + 1),
	}
	if halfFilled {
		compute["name"], compute["osProfile"] = "", object{"adminUsername": "", "computerName": ""}
		return object{"compute": compute}
	}
	family := func(ip netip.Addr) object {
		addresses := []object{}
		if ip.IsValid() {
			addresses = append(addresses, object{"privateIpAddress": ip.String(), "publicIpAddress": ""})
		}
		return object{"ipAddress": addresses}
	}
	return object{"compute": compute, "network": object{"interface": []object{{"ipv4": family(m.IP), "ipv6": family(m.IPv6)}}}}
}
