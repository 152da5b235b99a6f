package main

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	indexType    = "application/vnd.oci.image.index.v1+json"
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
	layerType    = "application/vnd.oci.image.layer.v1.tar+gzip"
)

type object = map[string]any

// layout is an OCI image layout in the making.
type layout struct{ contents }

// writeImage writes cloudhook-ccm for every architecture as one OCI archive.
func (r release) writeImage(w io.Writer) error {
	var l layout
	var manifests []object
	for _, arch := range slices.Sorted(maps.Keys(r.programs)) {
		manifests = append(manifests, r.addManifest(&l, arch))
	}
	image := l.addBlob(indexType, l.encode(object{"schemaVersion": 2, "mediaType": indexType, "manifests": manifests}))
	image["annotations"] = object{
		"org.opencontainers.image.ref.name": r.version,
		"io.containerd.image.name":          r.image + ":" + r.version,
	}
	l.add(file{path: "index.json", data: l.encode(object{"schemaVersion": 2, "mediaType": indexType, "manifests": []object{image}})}, nil)
	l.add(file{path: "oci-layout", data: l.encode(object{"imageLayoutVersion": "1.0.0"})}, nil)
	archive, err := r.archive("", l.files)
	if err = errors.Join(l.err, err); err == nil {
		_, err = w.Write(archive)
	}
	return err
}

func (r release) addManifest(l *layout, arch string) object {
	var c contents
	c.program(r.programs[arch], "cloudhook-ccm")
	c.copy("share/doc/cloudhook/copyright", "LICENSE")
	for i := range c.files {
		c.files[i].path = "usr/" + c.files[i].path
	}
	c.add(file{path: "etc/ssl/certs/ca-certificates.crt", data: publicRoots()}, nil)
	layer, err := r.archive("", c.files)
	l.err = errors.Join(l.err, c.err, err)

	config := l.encode(object{
		"architecture": arch, "os": "linux", "created": r.time,
		"rootfs": object{"type": "layers", "diff_ids": []string{digest(layer)}},
		"config": object{
			// A number, so that the kubelet can see that it is not root.
			"User": "65532:65532", "Entrypoint": []string{"/usr/bin/cloudhook-ccm"}, "Env": []string{"PATH=/usr/bin"},
			"Labels": object{"org.opencontainers.image.version": r.version, "org.opencontainers.image.licenses": "Apache-2.0"},
		},
	})
	manifest := l.addBlob(manifestType, l.encode(object{
		"schemaVersion": 2, "mediaType": manifestType,
		"config": l.addBlob(configType, config), "layers": []object{l.addBlob(layerType, compress(layer))},
	}))
	manifest["platform"] = object{"architecture": arch, "os": "linux"}
	return manifest
}

// addBlob returns the blob's descriptor.
func (l *layout) addBlob(mediaType string, data []byte) object {
	sum := digest(data)
	l.add(file{path: "blobs/" + strings.Replace(sum, ":", "/", 1), data: data}, nil)
	return object{"mediaType": mediaType, "digest": sum, "size": len(data)}
}

func (l *layout) encode(value object) []byte {
	data, err := json.Marshal(value)
	l.err = errors.Join(l.err, err)
	return data
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// publicRoots returns Mozilla's roots, as of the module's version in go.mod. A
// PEM file cannot say that a root is distrusted from some date, so those are left out.
func publicRoots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
