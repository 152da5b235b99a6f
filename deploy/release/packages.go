package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/goreleaser/nfpm/v2"
	"github.com/goreleaser/nfpm/v2/deb"
	"github.com/goreleaser/nfpm/v2/files"
	"github.com/goreleaser/nfpm/v2/rpm"
)

// writePackage writes cloudhook or cloudhook-pools as a deb or an rpm.
func (r release) writePackage(w io.Writer, name, arch, format string) error {
	scripts := "deploy/packages/" + name
	info := &nfpm.Info{
		Name: name, Arch: arch, Platform: "linux", Version: r.semver(), MTime: r.time,
		Section: "admin", Priority: "optional", License: "Apache-2.0",
		Maintainer: "The cloudhook project", Homepage: "https://github.com/cloudhook-dev/cloudhook",
	}
	info.RPM.BuildHost = "localhost"
	info.Scripts = nfpm.Scripts{PostInstall: scripts + ".postinstall", PreRemove: scripts + ".preremove"}

	var c contents
	if name == "cloudhook" {
		info.Description = "Gives the kubelet its node name and provider ID on AWS, Azure, OpenStack and Nutanix"
		info.Scripts.PostRemove = scripts + ".postremove"
		c.addHook(r.programs[arch])
	} else {
		info.Description = "Keeps a cluster's instances in their outbound load-balancer pools, with no Kubernetes"
		c.addPools(r.programs[arch])
	}

	// nfpm reads only from disk.
	staged, err := os.MkdirTemp("", "cloudhook-package-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	// No file goes here, so that one written earlier by cloud-init never raises a question.
	info.Contents = files.Contents{{Type: files.TypeDir, Destination: "/etc/cloudhook", FileInfo: &files.ContentFileInfo{Mode: 0o755}}}
	for i, f := range c.files {
		source := filepath.Join(staged, strconv.Itoa(i))
		c.err = errors.Join(c.err, os.WriteFile(source, f.data, 0o600))
		if format == "deb" {
			// Debian's zsh looks for packages' completions only there.
			f.path = strings.Replace(f.path, "zsh/site-functions", "zsh/vendor-completions", 1)
		}
		info.Contents = append(info.Contents, &files.Content{
			Source: source, Destination: "/usr/" + f.path, FileInfo: &files.ContentFileInfo{Mode: f.mode(), MTime: r.time},
		})
	}
	if c.err != nil {
		return c.err
	}
	if format == "deb" {
		return deb.Default.Package(nfpm.WithDefaults(info), w)
	}
	return rpm.DefaultRPM.Package(nfpm.WithDefaults(info), w)
}
