package openstackapi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cloudhook-dev/cloudhook/internal/configfile"
	"github.com/cloudhook-dev/cloudhook/internal/configfile/document"
)

type cloudsFile struct {
	Clouds map[string]profile `json:"clouds"`
	Public map[string]profile `json:"public-clouds"`
}

// readCloudsYAML returns one cloud's entry, with what secure.yaml and
// clouds-public.yaml beside it add. Both path and name may be empty.
func readCloudsYAML(path, name string) (profile, error) {
	if path = cmp.Or(path, os.Getenv("OS_CLIENT_CONFIG_FILE")); path == "" {
		if path = findCloudsYAML(); path == "" {
			return profile{}, errors.New("found no clouds.yaml in ., ~/.config/openstack or /etc/openstack; set clouds-file or OS_CLIENT_CONFIG_FILE")
		}
	}
	file, err := readCloudsFile(path)
	if err != nil {
		return profile{}, err
	}
	names := slices.Sorted(maps.Keys(file.Clouds))
	if name = cmp.Or(name, os.Getenv("OS_CLOUD")); name == "" && len(names) == 1 {
		name = names[0]
	}
	entry, found := file.Clouds[name]
	if !found {
		return profile{}, fmt.Errorf("%s has the clouds %.60q, and %.60q was asked for; name one with OS_CLOUD, or with cloud in cloud.conf", path, names, name)
	}

	secure, err := readBeside(path, "secure.yaml")
	merged := secure.Clouds[name]
	merged.fillFrom(entry)
	if vendor := cmp.Or(entry.Profile, entry.Cloud); vendor != "" && err == nil {
		var public cloudsFile
		public, err = readBeside(path, "clouds-public.yaml")
		merged.fillFrom(public.Public[vendor])
	}
	return merged, err
}

func findCloudsYAML() string {
	dirs := []string{"."}
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		dirs = append(dirs, filepath.Join(dir, "openstack"))
	} else if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".config", "openstack"))
	}
	for _, dir := range append(dirs, "/etc/openstack") {
		for _, name := range []string{"clouds.yaml", "clouds.yml"} {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return filepath.Join(dir, name)
			}
		}
	}
	return ""
}

func readBeside(path, name string) (cloudsFile, error) {
	file, err := readCloudsFile(filepath.Join(filepath.Dir(path), name))
	if errors.Is(err, fs.ErrNotExist) {
		return cloudsFile{}, nil
	}
	return file, err
}

func readCloudsFile(path string) (cloudsFile, error) {
	var file cloudsFile
	text, err := configfile.Read(path)
	if err != nil {
		return file, err
	}
	if err := document.Decode(text, &file); err != nil {
		return file, fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return file, nil
}
