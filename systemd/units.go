// Package systemd holds cloudhook's unit files, reads and writes the formats in
// which a service gets its arguments, and talks to systemd over D-Bus.
package systemd

import (
	_ "embed" // for the unit files
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The units, and the files that they name.
const (
	BootUnit  = "cloudhook-boot.service"
	GuardUnit = "cloudhook-guard.service"

	// Executable is where the units expect the program.
	Executable = "/usr/bin/cloudhook"
	// EnvironmentFile is the only part of a kubelet's unit that changes at boot.
	EnvironmentFile = "/var/lib/cloudhook/kubelet.env"
	// UnitDir is where the units are installed.
	UnitDir = "/etc/systemd/system"

	// dropInName sorts after the override.conf of "systemctl edit", since the
	// last environment file wins.
	dropInName = "zz-cloudhook.conf"
)

var (
	//go:embed units/cloudhook-boot.service
	bootUnit []byte
	//go:embed units/cloudhook-guard.service
	guardUnit []byte
	//go:embed units/kubelet.conf
	dropIn []byte
)

// Files returns the two units, and a drop-in for each of the services that run
// a kubelet, by path. A drop-in for a service that does not exist has no effect.
func Files(kubeletUnits ...string) map[string][]byte {
	files := map[string][]byte{UnitDir + "/" + BootUnit: slices.Clone(bootUnit), UnitDir + "/" + GuardUnit: slices.Clone(guardUnit)}
	for _, unit := range kubeletUnits {
		files[UnitDir+"/"+unit+".d/"+dropInName] = slices.Clone(dropIn)
	}
	return files
}

// EncodeDropIn returns a drop-in that sets exactly the given variables.
func EncodeDropIn(variables map[string]string) ([]byte, error) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\t", `\t`)
	file := []byte("[Service]\n")
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !validName(name) || !validValue(variables[name]) {
			return nil, fmt.Errorf("variable %q cannot go into a drop-in: its name or value is invalid", name)
		}
		file = fmt.Appendf(file, "Environment=\"%s=%s\"\n", name, escape.Replace(variables[name]))
	}
	return file, nil
}
