package pools

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/lbmembership"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

func TestConfigMapHoldsFiveThousandOfTheLongestMembers(t *testing.T) {
	const group = "/subscriptions/" + cloudsim.AzureSubscription + "/resourceGroups/mc_production-clusters_shop-frontend_eastus/providers/"
	claims := map[string]lbmembership.Claim{}
	for i := range 5000 {
		// Random names compress worst.
		name := "worker-" + cloudsim.UUID("name", i)
		claims[group+"Microsoft.Network/networkInterfaces/nic-"+cloudsim.UUID("nic", i)+"/ipConfigurations/ipconfig1"] = lbmembership.Claim{
			InstanceID: cloudsim.UUID(i), ProviderID: "azure://" + group + "Microsoft.Compute/virtualMachines/" + name,
			Scope: cloudsim.AzureSubscription + "/eastus", Started: time.Unix(1e9+int64(i)*7919, 0).UTC(), Joined: true,
		}
	}
	pool, store := lbmembership.Pool{ID: "Pool", Port: 443}, configMapStore{fake.NewSimpleClientset().CoreV1().ConfigMaps("ns")}
	for _, saved := range []map[string]lbmembership.Claim{nil, claims} {
		if err := store.Save(t.Context(), pool, saved); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := store.Load(t.Context(), lbmembership.Pool{ID: "pool", Port: 443})
	if err != nil || !maps.Equal(loaded, claims) {
		t.Fatalf("loaded %d claims, which differ from those saved; error: %v", len(loaded), err)
	}
	configMap, err := store.configMaps.Get(t.Context(), configMapName(pool), metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if size := len(configMap.BinaryData[claimsKey]); size > v1.MaxSecretSize*3/4 {
		t.Errorf("the claims take %d bytes, too near the limit", size)
	}
}

func zipped(text string) []byte {
	var out bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	fmt.Fprint(zipper, text)
	zipper.Close()
	return out.Bytes()
}

func TestUnreadableConfigMapIsRefusedWithARemedy(t *testing.T) {
	for want, tc := range map[string]struct {
		format string
		claims []byte
	}{
		`has format "2"`:    {"2", zipped("{}")},
		"invalid header":    {format, []byte("not compressed")},
		"names no instance": {format, zipped(`{"10.0.0.4": {}}`)},
		"more than 32 MiB":  {format, zipped(strings.Repeat(" ", maxClaimsSize+1))},
	} {
		pool := lbmembership.Pool{ID: "pool"}
		client := fake.NewSimpleClientset(&v1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: configMapName(pool)},
			Data:       map[string]string{formatKey: tc.format},
			BinaryData: map[string][]byte{claimsKey: tc.claims},
		})
		_, err := configMapStore{client.CoreV1().ConfigMaps("ns")}.Load(t.Context(), pool)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "delete it") {
			t.Errorf("error = %v, want %q and a remedy", err, want)
		}
	}
}

func FuzzDecodeClaims(f *testing.F) {
	f.Add(`{"10.0.0.4":{"instance":"i-1","providerID":"aws:///a/i-1","scope":"s","started":"2026-01-02T03:04:05Z","joined":true}}`)
	f.Add(`null`)
	f.Add(`{"x":null}`)
	f.Fuzz(func(t *testing.T, text string) {
		claims, err := decodeClaims(zipped(text))
		for key, claim := range claims {
			if err != nil || claim.InstanceID == "" || claim.ProviderID == "" {
				t.Errorf("returned %q: %+v with error %v", key, claim, err)
			}
		}
	})
}
