// Package noderecord names the labels in which the controller manager records
// a Node's instance. It imports nothing of Kubernetes, so that the guard on the
// node can read the record too.
package noderecord

import (
	"crypto/sha256"
	"encoding/hex"
)

// The NodeRestriction admission plugin keeps kubelets from writing labels under
// node-restriction.kubernetes.io. Annotations have no such protection.
const (
	// Prefix starts every label that a kubelet must not be able to forge.
	Prefix = "cloudhook.dev.node-restriction.kubernetes.io/"

	// InstanceLabel holds the ID of the instance that the Node was first seen with.
	InstanceLabel = Prefix + "instance"
	// ScopeLabel holds a digest of the account and region where it was last seen.
	ScopeLabel = Prefix + "scope"
	// SystemUUIDLabel holds the system UUID that the instance's kubelet reported.
	SystemUUIDLabel = Prefix + "system-uuid"
)

// ScopeDigest fits a scope of any length and alphabet into a label value.
func ScopeDigest(scope string) string {
	sum := sha256.Sum256([]byte(scope))
	return hex.EncodeToString(sum[:8])
}
