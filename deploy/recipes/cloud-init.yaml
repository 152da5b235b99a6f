#cloud-config
# For an image that has a kubelet but not cloudhook. Replace the URL, and
# PACKAGE_SHA256 with the file's checksum from SHA256SUMS.
write_files:
  - path: /etc/cloudhook/cloudhook.env
    append: true
    content: |
      CLOUDHOOK_SET_HOSTNAME=true
runcmd:
  # Without this, cloud-init would go on after a wrong checksum.
  - set -e
  - curl --fail --silent --show-error --retry 5 --output /var/tmp/cloudhook.deb https://files.example.com/cloudhook_amd64.deb
  - echo "PACKAGE_SHA256  /var/tmp/cloudhook.deb" | sha256sum --check
  - dpkg --install /var/tmp/cloudhook.deb
  - systemctl start cloudhook-boot
  # Your "kubeadm join" goes here. It needs no name, since the hostname is now the node's.
