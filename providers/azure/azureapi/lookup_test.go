package azureapi_test

import (
	"errors"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/azuresim"
)

const home = cloudsim.AzureResourceGroup

func TestAddressesKeepUpstreamsOrderAndLeaveOutPods(t *testing.T) {
	forEachKind(t, func(r *rig, kind cloudsim.Spec) {
		m := r.launch(dualStackAndPublic(kind))
		r.sim.EditNIC(m.ID, func(nic object) {
			pod := object{"name": "pod", "properties": object{"privateIPAddress": "10.9.9.9", "privateIPAddressVersion": "IPv4"}}
			properties(nic)["ipConfigurations"] = append([]any{pod}, properties(nic)["ipConfigurations"].([]any)...)
		})
		equal(r.T, "addresses", r.get(m).Addresses, []providers.Address{
			{Type: providers.InternalIP, Value: m.IP.String()},
			{Type: providers.Hostname, Value: m.NodeName},
			{Type: providers.ExternalIP, Value: "203.0.113.4"},
			{Type: providers.InternalIP, Value: "fd00::4"},
		})
	})
}

func TestOnlyAMachineThatIsOffIsShutDown(t *testing.T) {
	forEachKind(t, func(r *rig, kind cloudsim.Spec) {
		m := r.launch(kind)
		for status, want := range map[azuresim.Status]providers.State{
			{Provisioning: "Creating", Power: "stopped"}:       providers.Pending,
			{Provisioning: "Succeeded"}:                        providers.Other,
			{Provisioning: "Succeeded", Power: "deallocating"}: providers.Stopped,
			{Provisioning: "Updating", Power: "deallocating"}:  providers.Stopped,
			{Provisioning: "Succeeded", Power: "stopped"}:      providers.Stopped,
			{Provisioning: "Updating", Power: "stopping"}:      providers.Other,
			{Provisioning: "Updating", Power: "starting"}:      providers.Pending,
			{Provisioning: "Failed", Power: "running"}:         providers.Running,
			{Provisioning: "Deleting", Power: "running"}:       providers.Deleting,
		} {
			r.sim.SetStatus(m.ID, status)
			if got, listed := r.get(m).State, r.list()[0].State; got != want || listed != want {
				r.Errorf("%v: read as %s and listed as %s, want %s", status, got, listed, want)
			}
		}
	})
}

func TestZoneIsTheFaultDomainInAnAvailabilitySet(t *testing.T) {
	simulate(t, func(r *rig) {
		zonal, inSet := r.launch(cloudsim.Spec{Zone: 2}), r.launch(cloudsim.Spec{Zone: 2})
		r.sim.SetStatus(inSet.ID, azuresim.Status{Provisioning: "Succeeded", Power: "running", AvailabilitySet: "workers"})
		listed := r.list()
		equal(r.T, "zones", []string{r.get(zonal).Zone, r.get(inSet).Zone, listed[0].Zone, listed[1].Zone}, []string{"eastus-3", "2", "eastus-3", "2"})
	})
}

func TestOnlyTheGroupIsLowerCasedAndTheHostnamePlaysNoPart(t *testing.T) {
	simulate(t, func(r *rig) {
		m := r.launch(cloudsim.Spec{Name: "Prod-1", Hostname: "web1", ResourceGroup: "Prod"})
		m.ProviderID = strings.ToLower(m.ProviderID)
		instance := r.get(m)
		equal(r.T, "provider ID", instance.ProviderID,
			"azure:///subscriptions/"+cloudsim.AzureSubscription+"/resourceGroups/prod/providers/Microsoft.Compute/virtualMachines/Prod-1")
		equal(r.T, "names", instance.Names.All(), []string{"prod-1", "web1", m.ID})
		equal(r.T, "hostname", must(instance.Names.Choose(nodename.Hostname)), "web1")
	})
}

func TestARecreatedMachineIsSeenAtOnceUnderItsOwnID(t *testing.T) {
	simulate(t, func(r *rig) {
		old := r.launch(cloudsim.Spec{Name: "vm-1"})
		r.sim.Fleet().Delete(old.ID)
		if _, err := r.cloud.Get(r.Context(), old.ProviderID); !errors.Is(err, providers.ErrNotFound) {
			r.Errorf("Get = %v, want not found", err)
		}
		successor := r.launch(old.Spec)
		equal(r.T, "ID", r.get(old).ID, successor.ID)
		equal(r.T, "located", must(r.cloud.Locate(r.Context(), []string{old.ID})), nil)
	})
}

func TestAMachineThatARMLagsBehindAppearsWithoutDelay(t *testing.T) {
	forEachKind(t, func(r *rig, kind cloudsim.Spec) {
		r.sim.Fleet().SetLag(3 * time.Second)
		m := r.launch(kind)
		equal(r.T, "listed early", r.list(), nil)
		time.Sleep(3 * time.Second)
		equal(r.T, "listed", instanceIDs(r.list()), idsOf(m))
	})
}

func TestAMachineGoesWithItsScaleSetOrGroup(t *testing.T) {
	simulate(t, func(r *rig) {
		inSet, inGroup, stays := r.launch(kinds["uniform"]), r.launch(cloudsim.Spec{ResourceGroup: "Extra"}), r.launch(cloudsim.Spec{})
		r.connect(providers.Selector{ResourceGroups: []string{"Extra"}})
		r.intercept = func(_ http.ResponseWriter, request *http.Request) bool {
			if strings.HasSuffix(request.URL.Path, "/Pool/virtualMachines") {
				r.sim.DeleteScaleSet("Pool")
			}
			return false
		}
		r.sim.DeleteGroup("Extra")
		equal(r.T, "listed", instanceIDs(r.list()), idsOf(stays))
		for _, m := range []cloudsim.Machine{inSet, inGroup} {
			if _, err := r.cloud.Get(r.Context(), m.ProviderID); !errors.Is(err, providers.ErrNotFound) {
				r.Errorf("Get(%s) = %v, want not found", m.ProviderID, err)
			}
		}
	})
}

func TestListCoversConfiguredAndLearntGroups(t *testing.T) {
	forEachKind(t, func(r *rig, kind cloudsim.Spec) {
		in := func(group string) cloudsim.Machine {
			kind.ResourceGroup = group
			return r.launch(kind)
		}
		ours, selected, learnt, _ := in(home), in("Selected"), in("Learnt"), in("Strangers")
		r.connect(providers.Selector{ResourceGroups: []string{"SELECTED"}})
		equal(r.T, "at first", instanceIDs(r.list()), idsOf(ours, selected))
		r.get(learnt)
		equal(r.T, "after a read", instanceIDs(r.list()), idsOf(ours, selected, learnt))
		r.sim.Restrict(azuresim.Access{Groups: []string{home, "Selected"}})
		equal(r.T, "once it is closed to us", instanceIDs(r.list()), idsOf(ours, selected))
		r.sim.Restrict(azuresim.Access{Groups: []string{home}})
		if _, err := r.cloud.List(r.Context()); !errors.Is(err, providers.ErrDenied) {
			r.Errorf("List = %v, want a configured group's refusal", err)
		}
	})
}

func TestRepliesThatAreNotAzuresProveNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		m := r.launch(cloudsim.Spec{})
		r.get(m)
		for body, status := range map[string]int{
			`{}`:                  http.StatusOK,
			`<html>`:              http.StatusOK,
			``:                    http.StatusNoContent,
			`{"code":"NotFound"}`: http.StatusNotFound,
			`{"error":{"code":"SubscriptionNotFound"}}`:                     http.StatusNotFound,
			`{"error":{"code":"NotFound"}}`:                                 http.StatusBadGateway,
			`{"value":[],"nextLink":"https://127.0.0.1:2/subscriptions/x"}`: http.StatusOK,
		} {
			r.intercept = func(w http.ResponseWriter, request *http.Request) bool {
				if request.URL.Port() != "1" {
					r.Errorf("the token was sent to %s", request.URL)
				}
				return answer(w, status, body)
			}
			_, getErr := r.cloud.Get(r.Context(), m.ProviderID)
			_, listErr := r.cloud.List(r.Context())
			_, locateErr := r.cloud.Locate(r.Context(), []string{m.ID})
			for _, err := range []error{getErr, listErr, locateErr} {
				if err == nil || errors.Is(err, providers.ErrNotFound) {
					r.Errorf("%d %s: got %v, want an error other than not found", status, body, err)
				}
			}
		}
	})
}

func TestAMachineWithoutItsInterfaceStillExists(t *testing.T) {
	simulate(t, func(r *rig) {
		m := r.launch(cloudsim.Spec{})
		r.intercept = func(w http.ResponseWriter, request *http.Request) bool {
			return strings.HasSuffix(request.URL.Path, "-nic") && answer(w, http.StatusNotFound, `{"error":{"code":"ResourceNotFound"}}`)
		}
		instance := r.get(m)
		equal(r.T, "state", instance.State, providers.Running)
		equal(r.T, "addresses", instance.Addresses, nil)
	})
}

func TestOddMachinesDoNotFailAList(t *testing.T) {
	simulate(t, func(r *rig) {
		m := r.launch(cloudsim.Spec{})
		r.intercept = func(w http.ResponseWriter, request *http.Request) bool {
			return strings.HasSuffix(request.URL.Path, "/virtualMachines") && answer(w, http.StatusOK, `{"value":[null,{},{"id":"x","properties":{"vmId":"a"}},
				{"id":"`+m.ResourceID+`","zones":7,"tags":{"n":1},"properties":{"vmId":"B","timeCreated":"soon","networkProfile":{"networkInterfaces":[{"id":"?"}]}}}]}`)
		}
		equal(r.T, "listed", instanceIDs(r.list()), []string{"b"})
	})
}

func TestAFailedPageIsRepeatedAlone(t *testing.T) {
	simulate(t, func(r *rig) {
		machines := r.launchMany(450, kinds["uniform"])
		var pages []string
		r.intercept = func(w http.ResponseWriter, request *http.Request) bool {
			if !strings.HasSuffix(request.URL.Path, "/Pool/virtualMachines") {
				return false
			}
			pages = append(pages, request.URL.Query().Get("$skiptoken"))
			w.Header().Set("Retry-After", "7")
			return len(pages) == 2 && answer(w, http.StatusTooManyRequests, `{"error":{"code":"OperationNotAllowed"}}`)
		}
		start := time.Now()
		equal(r.T, "listed", instanceIDs(r.list()), idsOf(machines...))
		equal(r.T, "pages", pages, []string{"", "201", "201", "401"})
		equal(r.T, "wait", time.Since(start), 7*time.Second)
	})
}

func TestLocateFollowsAMoveWithRolesOnGroupsOnly(t *testing.T) {
	forEachKind(t, func(r *rig, kind cloudsim.Spec) {
		m := r.launch(kind)
		swapped := r.get(m).SystemUUIDs[1]
		moved := r.sim.Move(m.ID, "New-Home")
		r.sim.Restrict(azuresim.Access{Groups: []string{home, "New-Home"}})
		for _, id := range []string{m.ID, strings.ToUpper(swapped)} {
			found := must(r.cloud.Locate(r.Context(), []string{id}))
			if len(found) != 1 || found[0].ID != m.ID || found[0].ProviderID != moved.ProviderID {
				r.Fatalf("Locate(%s) = %v, want the machine at %s", id, found, moved.ProviderID)
			}
			equal(r.T, "listed", instanceIDs(r.list()), idsOf(m))
			r.connect(providers.Selector{}) // A restart forgets the machine's kind.
		}
	})
}

func TestGroupsAreAskedWhereTheSubscriptionMayNotBeListed(t *testing.T) {
	forEachKind(t, func(r *rig, kind cloudsim.Spec) {
		stopped, deleted := r.launch(kind), r.launch(kind)
		r.sim.Fleet().Stop(stopped.ID)
		r.sim.Fleet().Delete(deleted.ID)
		r.sim.Restrict(azuresim.Access{Groups: []string{home}, NoSubscriptionLists: true})
		equal(r.T, "state", r.list()[0].State, providers.Stopped)
		equal(r.T, "located", instanceIDs(must(r.cloud.Locate(r.Context(), idsOf(stopped, deleted)))), idsOf(stopped))
	})
}

func TestAWaveOfDeletionsSharesOneSearchThatHidesNoLiveMachine(t *testing.T) {
	simulate(t, func(r *rig) {
		machines := r.launchMany(450, cloudsim.Spec{})
		r.list()
		for _, m := range machines[:100] {
			r.sim.Fleet().Delete(m.ID)
		}
		locate := func(m cloudsim.Machine) []string { return instanceIDs(must(r.cloud.Locate(r.Context(), idsOf(m)))) }
		r.sim.Wire().Reset()
		for _, m := range machines[:100] {
			equal(r.T, "deleted", locate(m), nil)
		}
		equal(r.T, "calls for 350 machines in pages of 200", r.sim.Wire().Counts().Total, 2)

		r.sim.Move(machines[100].ID, "Elsewhere")
		equal(r.T, "moved since the search", locate(machines[100]), idsOf(machines[100]))
		r.sim.Fleet().Delete(machines[101].ID)
		equal(r.T, "deleted since the search", locate(machines[101]), nil)
		late := r.launch(cloudsim.Spec{})
		r.get(late)
		equal(r.T, "launched since the search", locate(late), idsOf(late))
	})
}

func TestListsStayWithinTheRateLimits(t *testing.T) {
	simulate(t, func(r *rig) {
		r.launch(cloudsim.Spec{})
		r.sim.Wire().EnforceRateLimits()
		ctx := providers.WithGate(r.Context(), providers.NewBudget(r.cloud.Traits().Limits))
		for range 900 {
			must(r.cloud.List(ctx))
		}
		equal(r.T, "calls over a limit", r.sim.Wire().OverLimit(), 0)
	})
}

func TestInstancesAreCompact(t *testing.T) {
	simulate(t, func(r *rig) {
		const n = 1000
		r.launchMany(n, cloudsim.Spec{IPv6: netip.MustParseAddr("fd00::4")})
		r.sim.LinkedPermissions() // Any call makes the simulator build its index.
		heap := func() int64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		before := heap()
		instances := r.list()
		if each := (heap() - before) / n; each > 2500 {
			r.Errorf("an instance holds %d bytes, want at most 2,500", each)
		} else {
			r.Logf("an instance holds %d bytes", each)
		}
		equal(r.T, "distinct instances", len(slices.Compact(instanceIDs(instances))), n)
	})
}
