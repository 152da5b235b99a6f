# Add this to a template that has a source for a Debian or Ubuntu node image.
build {
  sources = ["source.amazon-ebs.node"]

  provisioner "file" {
    source      = "cloudhook_amd64.deb"
    destination = "/var/tmp/cloudhook.deb"
  }

  # Keep this last. A kubelet with no config restarts every few seconds, and each
  # time the hook would pin the builder's identity.
  provisioner "shell" {
    execute_command = "sudo sh -e '{{ .Path }}'"
    inline = [
      "systemctl stop kubelet",
      "dpkg --install /var/tmp/cloudhook.deb",
      "rm /var/tmp/cloudhook.deb",
      "cloudhook reset",
    ]
  }
}
