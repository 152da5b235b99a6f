# Add this to a template that has a source for a Debian or Ubuntu node image.
build {
  sources = ["source.amazon-ebs.node"]

  provisioner "file" {
    source      = "cloudhook_amd64.deb"
    destination = "/var/tmp/cloudhook.deb"
  }

  # Keep this last. If the builder rebooted, the hook has pinned its identity.
  provisioner "shell" {
    execute_command = "sudo sh -e '{{ .Path }}'"
    inline = [
      "dpkg --install /var/tmp/cloudhook.deb",
      "rm /var/tmp/cloudhook.deb",
      "cloudhook reset",
    ]
  }
}
