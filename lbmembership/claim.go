package lbmembership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// launchGrace is how long a cloud's API may deny a new instance that it has
// already shown us once.
const launchGrace = 2 * time.Minute

// Claim records that a member stands for one of the cluster's instances. Once
// the instance has vanished, nothing else tells its address from a stranger's.
type Claim struct {
	InstanceID string `json:"instance"`
	ProviderID string `json:"providerID"`
	// Scope is the account and region in which the instance was last seen.
	Scope string `json:"scope"`
	// Started is the instance's start, or failing that the time of the claim.
	Started time.Time `json:"started"`
	// Joined says that the member has been seen in an inbound pool.
	Joined bool `json:"joined,omitempty"`
}

// NewClaim returns a claim for an instance that was seen in scope at now.
func NewClaim(instance *providers.Instance, scope string, now time.Time) Claim {
	started := instance.Started
	if started.IsZero() || started.After(now) {
		started = now
	}
	return Claim{InstanceID: instance.ID, ProviderID: instance.ProviderID, Scope: scope, Started: started.UTC().Truncate(time.Second)}
}

// Gone asks the cloud afresh whether the claimed instance is gone. A not-found
// answer counts only in the claim's scope, and not for a just-launched instance.
func (c Claim) Gone(ctx context.Context, inventory Inventory) (bool, error) {
	if err := checkScope(ctx, inventory, c.Scope); err != nil {
		return false, err
	}
	asked := time.Now()
	instance, err := inventory.Confirm(ctx, c.ProviderID, c.InstanceID)
	switch {
	case err == nil:
		return instance.State == providers.Deleted, nil
	case !errors.Is(err, providers.ErrNotFound):
		return false, err
	case asked.Sub(c.Started) < launchGrace:
		return false, nil
	}
	// The credentials may have been replaced while we asked.
	err = checkScope(ctx, inventory, c.Scope)
	return err == nil, err
}

func checkScope(ctx context.Context, inventory Inventory, want string) error {
	scope, err := inventory.Scope(ctx)
	if err == nil && scope != want {
		return fmt.Errorf("it was seen in %q, but the credentials now read %q", want, scope)
	}
	return err
}

// Store keeps each pool's claims, by member key, across restarts. It is called
// concurrently for different pools.
type Store interface {
	// Load returns no claims and no error for a pool that was never saved.
	Load(ctx context.Context, pool Pool) (map[string]Claim, error)
	// Save replaces the pool's claims. It must not keep the map.
	Save(ctx context.Context, pool Pool, claims map[string]Claim) error
}
