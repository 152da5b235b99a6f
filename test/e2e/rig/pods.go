//go:build e2e

package rig

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// PodSpec returns the spec of a pod that prints "hello", sleeps, and stops at
// once when asked. It needs no cloud controller manager to be scheduled.
func PodSpec() v1.PodSpec {
	return v1.PodSpec{
		Containers: []v1.Container{{
			Name:            "main",
			Image:           BusyboxImage,
			ImagePullPolicy: v1.PullNever,
			Command:         []string{"sh", "-c", "trap exit TERM; echo hello; sleep 2147483647 & wait"},
		}},
		Tolerations: []v1.Toleration{{Key: cloudproviderapi.TaintExternalCloudProvider, Operator: v1.TolerationOpExists}},
	}
}

// RunPod has the scheduler put a pod of the default namespace on a Node, and
// waits until it is ready.
func (c *Cluster) RunPod(name, nodeName string) *v1.Pod {
	c.t.Helper()
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: PodSpec()}
	pod.Spec.NodeSelector = map[string]string{v1.LabelHostname: nodeName}
	_, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(c.t.Context(), pod, metav1.CreateOptions{})
	must(c.t, err)
	return c.WaitForPod(name)
}

// WaitForPod waits until a pod of the default namespace is ready.
func (c *Cluster) WaitForPod(name string) (pod *v1.Pod) {
	c.t.Helper()
	c.Eventually("pod "+name+" is ready", func() (err error) {
		pod, err = c.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(c.t.Context(), name, metav1.GetOptions{})
		if err == nil && !PodIsReady(pod) {
			err = fmt.Errorf("it is %s on Node %q", pod.Status.Phase, pod.Spec.NodeName)
		}
		return err
	})
	return pod
}

// PodIsReady reports whether the pod's Ready condition is true.
func PodIsReady(pod *v1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodReady {
			return condition.Status == v1.ConditionTrue
		}
	}
	return false
}
