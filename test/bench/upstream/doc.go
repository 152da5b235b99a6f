// Package upstream runs cloudhook beside k8s.io/cloud-provider-aws, both against
// the simulator. It is a module of its own to keep upstream's dependencies out
// of cloudhook's.
package upstream
