package azureapi

import "github.com/cloudhook-dev/cloudhook/providers"

// overallLimits are ARM's buckets for a principal in a subscription, with writes
// lowered from 10 a second to the 500 a minute that Compute allows.
var overallLimits = providers.Limits{ReadsPerSecond: 25, ReadBurst: 250, WritesPerSecond: 8, WriteBurst: 200}

// pacing holds the narrower buckets that only some requests count against.
// Folding them into overallLimits would slow every other request to their rate.
type pacing map[bucket]*providers.Budget

type bucket int

const (
	noBucket bucket = iota
	vmLists
	scaleSetReads
	networkWrites
)

func newPacing() pacing {
	return pacing{
		vmLists:       providers.NewBudget(providers.Limits{ReadsPerSecond: 5, ReadBurst: 900}),
		scaleSetReads: providers.NewBudget(providers.Limits{ReadsPerSecond: 6, ReadBurst: 1080}),
		// Network allows 1,000 in any five minutes, burst and refill together.
		networkWrites: providers.NewBudget(providers.Limits{WritesPerSecond: 500.0 / 300, WriteBurst: 500}),
	}
}
