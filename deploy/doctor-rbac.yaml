# All that `kubectl cloudhook doctor` asks of the cluster. Bind it with:
#   kubectl create clusterrolebinding cloudhook-doctor --clusterrole cloudhook-doctor --user NAME
# A cloud config that refers to a Secret or ConfigMap also needs `get` on that one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cloudhook-doctor
rules:
  - apiGroups: [""]
    resources: [events, nodes, pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
