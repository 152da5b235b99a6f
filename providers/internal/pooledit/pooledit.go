// Package pooledit has what the adapters' Apply methods share.
package pooledit

import "github.com/cloudhook-dev/cloudhook/providers"

// Edit adds or removes one member, for APIs that take both in one write.
type Edit struct {
	providers.Member
	Add bool
}

// Of returns the change's additions, then its removals.
func Of(change providers.Change) []Edit {
	edits := make([]Edit, 0, len(change.Add)+len(change.Remove))
	for _, member := range change.Add {
		edits = append(edits, Edit{member, true})
	}
	for _, member := range change.Remove {
		edits = append(edits, Edit{member, false})
	}
	return edits
}

// Failures gives err to each edit's member.
func Failures(edits []Edit, err error) (failures []providers.MemberError) {
	for _, edit := range edits {
		failures = append(failures, providers.MemberError{Member: edit.Member, Err: err})
	}
	return failures
}
