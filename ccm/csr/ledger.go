package csr

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// admissionLabel marks the ledger's ConfigMaps. Its value is their format version.
const admissionLabel = "cloudhook.dev/admission"

// admission records that an instance was given a client certificate. It is kept
// outside the Node, so that deleting the Node does not let a second one in.
type admission struct {
	instanceID, providerID, scope string
	nodeName, keyDigest           string
	at                            time.Time
	// resourceVersion is that of the record which this is, or replaces.
	resourceVersion string
}

func (a admission) objectName() string { return "cloudhook-admitted-" + a.instanceID }

type admissions struct {
	byInstance map[string]admission
	byName     map[string][]admission
}

// ledger keeps one ConfigMap for each instance. Of two controllers that admit
// the same instance, only one can create or update it.
type ledger struct{ configMaps corev1.ConfigMapInterface }

// admissionsOnce reads the ledger at most once, and only if asked.
func admissionsOnce(ctx context.Context, l ledger) func() (admissions, error) {
	return sync.OnceValues(func() (admissions, error) { return l.read(ctx) })
}

func (l ledger) read(ctx context.Context) (admissions, error) {
	list, err := l.configMaps.List(ctx, metav1.ListOptions{LabelSelector: admissionLabel})
	if err != nil {
		return admissions{}, fmt.Errorf("list past admissions: %w", err)
	}
	all := admissions{byInstance: map[string]admission{}, byName: map[string][]admission{}}
	for _, object := range list.Items {
		a := admission{
			instanceID: object.Data["instance"], providerID: object.Data["providerID"], scope: object.Data["scope"],
			nodeName: object.Data["node"], keyDigest: object.Data["publicKeySHA256"], resourceVersion: object.ResourceVersion,
		}
		if a.at, err = time.Parse(time.RFC3339, object.Data["admittedAt"]); err != nil {
			a.at = time.Now() // a damaged record goes on refusing until it is deleted
		}
		all.byInstance[a.instanceID] = a
		all.byName[a.nodeName] = append(all.byName[a.nodeName], a)
	}
	return all, nil
}

func (l ledger) write(ctx context.Context, a admission) (err error) {
	object := &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: a.objectName(), ResourceVersion: a.resourceVersion, Labels: map[string]string{admissionLabel: "v1"}},
		Data: map[string]string{
			"instance": a.instanceID, "providerID": a.providerID, "scope": a.scope,
			"node": a.nodeName, "publicKeySHA256": a.keyDigest, "admittedAt": a.at.UTC().Format(time.RFC3339),
		},
	}
	if a.resourceVersion == "" {
		_, err = l.configMaps.Create(ctx, object, metav1.CreateOptions{})
	} else {
		_, err = l.configMaps.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("record the admission of instance %s: %w", a.instanceID, err)
	}
	return nil
}

func (l ledger) forget(ctx context.Context, a admission) error {
	err := l.configMaps.Delete(ctx, a.objectName(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &a.resourceVersion}})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("forget the admission of instance %s: %w", a.instanceID, err)
	}
	return nil
}
