package main

import (
	"archive/tar"
	"bytes"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// writeTarball writes all three programs, laid out as below /usr.
func (r release) writeTarball(w io.Writer, arch string) error {
	var c contents
	c.addHook(r.programs[arch])
	c.addPools(r.programs[arch])
	c.addPlugin(r.programs[arch])
	return r.writeCompressed(w, "cloudhook", c)
}

func (r release) writeCompressed(w io.Writer, top string, c contents) error {
	if c.err != nil {
		return c.err
	}
	archive, err := r.archive(top, c.files)
	if err == nil {
		_, err = w.Write(compress(archive))
	}
	return err
}

// archive returns a tar file, in order of name and owned by root, with the
// files and their folders below top.
func (r release) archive(top string, files []file) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	written := map[string]bool{".": true}
	var addFolder func(name string) error
	addFolder = func(name string) error {
		if written[name] {
			return nil
		}
		written[name] = true
		if err := addFolder(path.Dir(name)); err != nil {
			return err
		}
		return writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, ModTime: r.time})
	}
	slices.SortFunc(files, func(a, b file) int { return strings.Compare(a.path, b.path) })
	for _, f := range files {
		header := &tar.Header{Name: path.Join(top, f.path), Mode: int64(f.mode()), Size: int64(len(f.data)), ModTime: r.time}
		if f.linkTo != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, f.linkTo
		}
		if err := addFolder(path.Dir(header.Name)); err != nil {
			return nil, err
		}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return buffer.Bytes(), err
}

func compress(data []byte) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	// Writing to memory cannot fail.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return buffer.Bytes()
}
