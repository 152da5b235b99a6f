package nutanixapi_test

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/nutanixsim"
)

func TestRolesGrantExactlyWhatIsUsed(t *testing.T) {
	lookups, pools := map[string]bool{}, map[string]bool{}
	for _, version := range []nutanixsim.Version{nutanixsim.V42, nutanixsim.V3} {
		simulate(t, `"enableCustomLabeling":true`, func(t *testing.T, r *rig) {
			noteCalls := func(used map[string]bool) {
				for call := range r.Wire().Calls() {
					if !call.Login {
						used[call.Permission] = true
					}
				}
				r.Wire().Reset()
			}
			r.SetVersion(version)
			machines := r.launch(2)
			instance := r.list()[0]
			r.Fleet().Delete(machines[0].ID)
			r.expectGone(machines[0].ProviderID)
			must(r.cloud.Locate(t.Context(), []string{instance.ID}))(t)
			instance = r.get(machines[1].ProviderID)
			noteCalls(lookups)
			if version == nutanixsim.V3 {
				return
			}
			r.CreatePool(cloudsim.PoolSpec{Name: "api"})
			pool := r.readPool("api", 0)
			members := must(pool.MembersFor(instance))(t)
			r.apply(pool, providers.Change{Add: members})
			r.apply(pool, providers.Change{Remove: members})
			noteCalls(pools)
		})
	}
	for name, used := range map[string]map[string]bool{"lookups": lookups, "pools": pools} {
		var role struct{ Operations []string }
		if err := json.Unmarshal(must(os.ReadFile("../../../deploy/permissions/nutanix-"+name+".json"))(t), &role); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(slices.Sorted(maps.Keys(used)), role.Operations); diff != "" {
			t.Errorf("%s (-used +granted):\n%s", name, diff)
		}
	}
}
