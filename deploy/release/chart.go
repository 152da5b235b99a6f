package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const chartDir = "deploy/chart"

// writeChart does what `helm package` would, and points the chart at this release's image.
func (r release) writeChart(w io.Writer) error {
	var c contents
	if err := fs.WalkDir(os.DirFS(chartDir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name()[0] != '.' {
			c.copy(path, filepath.Join(chartDir, path))
		}
		return err
	}); err != nil {
		return err
	}
	for _, edit := range []struct{ path, key, placeholder, value string }{
		{"Chart.yaml", "\nversion", "0.0.0", r.semver()},
		{"Chart.yaml", "\nappVersion", "dev", r.version},
		{"values.yaml", " repository", "localhost/cloudhook-ccm", r.image},
	} {
		line, found := fmt.Appendf(nil, "%s: %s\n", edit.key, edit.placeholder), false
		for i, f := range c.files {
			if f.path == edit.path && bytes.Contains(f.data, line) {
				c.files[i].data, found = bytes.Replace(f.data, line, fmt.Appendf(nil, "%s: %q\n", edit.key, edit.value), 1), true
			}
		}
		if !found {
			return fmt.Errorf("%s/%s lacks the line %q", chartDir, edit.path, bytes.TrimSpace(line))
		}
	}
	return r.writeCompressed(w, "cloudhook", c)
}
