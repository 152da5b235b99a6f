apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "${ADDRESS}"}
nodeRegistration: {name: control-plane, criSocket: "unix:///run/containerd/containerd.sock"}
bootstrapTokens: [{token: "${TOKEN}"}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "${VERSION}"
certificatesDir: "${PKI}"
encryptionAlgorithm: ECDSA-P256
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
# A kubelet in a container, which must not touch the host's settings.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
protectKernelDefaults: true
makeIPTablesUtilChains: false
resolvConf: ""
# The host's disk and memory are not the node's to manage.
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
# A heartbeat every two seconds, so that silence is noticed soon.
nodeLeaseDurationSeconds: 8
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 1m
