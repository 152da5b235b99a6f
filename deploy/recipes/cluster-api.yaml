# For an image that has cloudhook baked in. A KubeadmControlPlane takes the same
# under spec.kubeadmConfigSpec.
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: workers
spec:
  template:
    spec:
      files:
        - path: /etc/cloudhook/cloudhook.env
          append: true
          content: |
            CLOUDHOOK_SET_HOSTNAME=true
      # Leave joinConfiguration.nodeRegistration.name out: kubeadm then takes the hostname.
      preKubeadmCommands:
        - systemctl restart cloudhook-boot
