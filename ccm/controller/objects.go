package controller

import (
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// Objects reads the Secrets and ConfigMaps that a cloud config refers to. It
// gets them by name, so its role needs no list or watch.
func Objects(client kubernetes.Interface) providers.ObjectReader { return objects{client} }

type objects struct{ client kubernetes.Interface }

func (o objects) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	secret, err := o.client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Secret %s/%s: %w", namespace, name, err)
	}
	return secret.Data, nil
}

func (o objects) ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	configMap, err := o.client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read ConfigMap %s/%s: %w", namespace, name, err)
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data, nil
}
