// Package controller holds what cloudhook's controllers have in common.
package controller

import (
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
)

// Mode says how far a controller goes.
type Mode string

// The modes.
const (
	Off     Mode = "off"     // does nothing and calls nothing
	Observe Mode = "observe" // says what it would do
	On      Mode = "on"
)

// UnmarshalJSON also takes booleans, which is what YAML makes of a bare on or off.
func (m *Mode) UnmarshalJSON(data []byte) error {
	switch text := strings.ToLower(strings.Trim(string(data), `" `)); text {
	case "true":
		*m = On
	case "false":
		*m = Off
	default:
		*m = Mode(text)
	}
	return nil
}

// Env is a controller's connection to the cluster. Constructors request the
// informers that they need; the caller starts the factory afterwards.
type Env struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Recorder  record.EventRecorder
	// Namespace is where controllers keep their own state.
	Namespace string
	// Mode is asked on every pass, so that it can change without a restart.
	Mode func() Mode
}

// ExemptAnnotation keeps every controller from acting against a Node where it
// is "true", and undoes cloudhook's taints on it.
const ExemptAnnotation = "cloudhook.dev/exempt"

// IsExempt reports whether the Node carries [ExemptAnnotation]. Any value but
// a false one counts, so that a typing mistake errs towards doing nothing.
func IsExempt(node *v1.Node) bool {
	value, annotated := node.Annotations[ExemptAnnotation]
	exempt, err := strconv.ParseBool(value)
	return annotated && (exempt || err != nil)
}

// ReadyCondition returns the Node's Ready condition, or the zero value.
func ReadyCondition(node *v1.Node) v1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == v1.NodeReady {
			return condition
		}
	}
	return v1.NodeCondition{}
}

// IsReady reports whether the Node's Ready condition is true.
func IsReady(node *v1.Node) bool { return ReadyCondition(node).Status == v1.ConditionTrue }
