package spread

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudhook-dev/cloudhook/ccm/internal/workload"
)

// Two replicas are on node a, in zone 1. Each case sets up node b.
func TestEvictsOnlyForANodeThatFits(t *testing.T) {
	otherLabels := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "other"}}
	avoiding := func(peers *metav1.LabelSelector, key string) *v1.Affinity {
		return &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{LabelSelector: peers, TopologyKey: key}}}}
	}
	nearOther := &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{LabelSelector: otherLabels, TopologyKey: v1.LabelTopologyZone}}}}
	evenZones := []v1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: v1.LabelTopologyZone, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: routerLabels}}
	tainted := func(effect v1.TaintEffect) func(*v1.Node) {
		return func(node *v1.Node) { node.Spec.Taints = []v1.Taint{{Key: "dedicated", Effect: effect}} }
	}
	onPort := func(port int32) []v1.Container { return []v1.Container{{Ports: []v1.ContainerPort{{HostPort: port}}}} }
	using := func(cpu string) v1.PodSpec { return v1.PodSpec{Containers: []v1.Container{container(cpu)}} }

	for name, test := range map[string]struct {
		setup func(*cluster)
		fits  bool
	}{
		"there is no other node": {func(*cluster) {}, false},
		"empty":                  {func(c *cluster) { c.addNode("b") }, true},
		"cordoned":               {func(c *cluster) { c.addNode("b", func(n *v1.Node) { n.Spec.Unschedulable = true }) }, false},
		"not Ready":              {func(c *cluster) { c.addNode("b", func(n *v1.Node) { n.Status.Conditions = nil }) }, false},
		"tainted":                {func(c *cluster) { c.addNode("b", tainted(v1.TaintEffectNoSchedule)) }, false},
		"softly tainted":         {func(c *cluster) { c.addNode("b", tainted(v1.TaintEffectPreferNoSchedule)) }, true},
		"taint tolerated": {func(c *cluster) {
			c.addNode("b", tainted(v1.TaintEffectNoExecute))
			c.spec.Tolerations = []v1.Toleration{{Key: "dedicated", Operator: v1.TolerationOpExists}}
		}, true},
		"not selected":          {func(c *cluster) { c.addNode("b"); c.spec.NodeSelector = map[string]string{v1.LabelTopologyZone: "1"} }, false},
		"template names a node": {func(c *cluster) { c.addNode("b"); c.spec.NodeName = "a" }, false},
		"just enough CPU":       {func(c *cluster) { c.addNode("b"); c.addBystander("b", using("7")) }, true},
		"too little CPU":        {func(c *cluster) { c.addNode("b"); c.addBystander("b", using("7001m")) }, false},
		"big init container":    {func(c *cluster) { c.addNode("b"); c.spec.InitContainers = []v1.Container{container("9")} }, false},
		"finished pods take no room": {func(c *cluster) {
			c.addNode("b")
			c.addBystander("b", using("8"))
			edit(c, podResource, namespace, "other-b", func(pod *v1.Pod) { pod.Status.Phase = v1.PodSucceeded })
		}, true},
		"no GPU": {func(c *cluster) {
			c.addNode("b")
			c.spec.Containers[0].Resources.Requests["example.com/gpu"] = resource.MustParse("1")
		}, false},
		"no pod slot": {func(c *cluster) {
			c.addNode("b", func(n *v1.Node) { n.Status.Allocatable[v1.ResourcePods] = resource.MustParse("1") })
			c.addBystander("b", v1.PodSpec{})
		}, false},
		"host port taken": {func(c *cluster) {
			c.addNode("b")
			c.addBystander("b", v1.PodSpec{Containers: onPort(443)})
			c.spec.Containers = onPort(443)
		}, false},
		"host port free": {func(c *cluster) {
			c.addNode("b")
			c.addBystander("b", v1.PodSpec{Containers: onPort(80)})
			c.spec.Containers = onPort(443)
		}, true},
		"a resident repels it": {func(c *cluster) {
			c.addNode("b")
			c.addBystander("b", v1.PodSpec{Affinity: avoiding(routerLabels, v1.LabelHostname)})
		}, false},
		"it avoids a pod in that zone": {func(c *cluster) {
			c.addNode("b", inZone("2"))
			c.addNode("c", inZone("2"), tainted(v1.TaintEffectNoSchedule))
			c.addBystander("c", v1.PodSpec{})
			c.spec.Affinity = avoiding(otherLabels, v1.LabelTopologyZone)
		}, false},
		"it avoids a pod that is elsewhere": {func(c *cluster) {
			c.addNode("b", inZone("2"))
			c.addBystander("a", v1.PodSpec{})
			c.spec.Affinity = avoiding(otherLabels, v1.LabelTopologyZone)
		}, true},
		"it needs a pod in another zone": {func(c *cluster) {
			c.addNode("b", inZone("2"))
			c.addBystander("a", v1.PodSpec{})
			c.spec.Affinity = nearOther
		}, false},
		"it needs a pod in that zone": {func(c *cluster) {
			c.addNode("b", inZone("1"))
			c.addBystander("a", v1.PodSpec{})
			c.spec.Affinity = nearOther
		}, true},
		"zones would be skewed": {func(c *cluster) {
			c.addNode("b", inZone("1"))
			c.addNode("c", inZone("2"), tainted(v1.TaintEffectNoSchedule))
			c.spec.TopologySpreadConstraints = evenZones
		}, false},
		"zones would be even": {func(c *cluster) { c.addNode("b", inZone("2")); c.spec.TopologySpreadConstraints = evenZones }, true},
		"it has a volume": {func(c *cluster) {
			c.addNode("b")
			c.spec.Volumes = []v1.Volume{{VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		}, false},
	} {
		inCluster(t, name, func(_ *testing.T, c *cluster) {
			c.addNode("a", inZone("1"))
			test.setup(c)
			c.deploy("a", "a")
			c.start()
			if test.fits {
				c.wantEvictionsAfter(aWhile, "a")
			} else {
				c.wantEvictionsAfter(aWhile)
			}
		})
	}
}

func TestStacked(t *testing.T) {
	a, b, c := newNode("a", inZone("1")), newNode("b", inZone("1")), newNode("c", inZone("2"))
	cordoned := newNode("d", inZone("2"), func(n *v1.Node) { n.Spec.Unschedulable = true })
	type nodes = []*v1.Node
	for name, test := range map[string]struct {
		hosts, nodes nodes
		want         workload.Stack
	}{
		"one node":          {nodes{a, a}, nodes{a, b}, workload.Stack{Node: "a", Zone: "1", Alternative: "b"}},
		"one zone":          {nodes{a, b}, nodes{a, b, c}, workload.Stack{Zone: "1", Alternative: "c"}},
		"the only node":     {nodes{a, a}, nodes{a, cordoned}, workload.Stack{}},
		"the only zone":     {nodes{a, b}, nodes{a, b, cordoned, newNode("zoneless")}, workload.Stack{}},
		"two zones":         {nodes{a, c}, nodes{a, b, c}, workload.Stack{}},
		"not all scheduled": {nodes{a}, nodes{a, b}, workload.Stack{}},
	} {
		got, stacked := workload.FromDeployment(newDeployment(2, v1.PodSpec{})).Stacked(test.hosts, test.nodes)
		if got != test.want || stacked != (test.want != workload.Stack{}) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, stacked, test.want)
		}
	}
}
