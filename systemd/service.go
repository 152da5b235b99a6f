package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// unitDirs are searched in this order.
var unitDirs = []string{
	"etc/systemd/system.control", "run/systemd/system.control", "run/systemd/generator.early",
	"etc/systemd/system", "run/systemd/system", "run/systemd/generator",
	"usr/local/lib/systemd/system", "usr/lib/systemd/system", "lib/systemd/system", "run/systemd/generator.late",
}

// Variable is one entry of a service's environment.
type Variable struct {
	Value string
	// File is the absolute path of the unit, drop-in or environment file that set it.
	File string
	// InUnit is true for Environment=, which every environment file overrides.
	InUnit bool
	// Late is true if File is read after cloudhook's [EnvironmentFile], and so beats it.
	Late bool
}

// Service is how systemd would start a service if cloudhook were not there.
type Service struct {
	// Command is ExecStart with its variables unexpanded. It is empty if there
	// is no such unit.
	Command     []string
	Environment map[string]Variable
}

// LoadService reads a unit, its drop-ins but cloudhook's own, and their
// environment files from a machine's root. It reads files instead of asking
// systemd so that it also works on an image. If there is no such unit, the
// environment comes from assumedFiles.
func LoadService(root fs.FS, unit, hostname string, assumedFiles ...string) (Service, error) {
	short, _, _ := strings.Cut(hostname, ".")
	specifiers := strings.NewReplacer("%%", "%", "%H", hostname, "%l", short, "%n", unit,
		"%N", strings.TrimSuffix(unit, ".service"), "%E", "/etc", "%S", "/var/lib", "%L", "/var/log", "%t", "/run")
	service := Service{Environment: map[string]Variable{}}
	var environmentFiles []string
	late := map[string]bool{}
	for _, file := range unitFiles(root, unit) {
		content, err := fs.ReadFile(root, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Service{}, err
		}
		for _, directive := range serviceDirectives(string(content)) {
			switch key, value := directive[0], specifiers.Replace(directive[1]); {
			case key == "ExecStart":
				service.Command = splitWords(value, true)
			case key == "EnvironmentFile" && value == "":
				environmentFiles = nil
			case key == "EnvironmentFile":
				environmentFiles = append(environmentFiles, value)
				late[value] = path.Ext(file) == ".conf" && path.Base(file) > dropInName
			case key == "Environment" && value == "":
				clear(service.Environment)
			case key == "Environment":
				for _, assignment := range splitWords(value, true) {
					if name, value, ok := strings.Cut(assignment, "="); ok {
						service.Environment[name] = Variable{Value: value, File: "/" + file, InUnit: true}
					}
				}
			}
		}
	}
	if len(service.Command) == 0 {
		environmentFiles = append(environmentFiles, assumedFiles...)
	}
	for _, pattern := range environmentFiles {
		if err := service.readEnvironment(root, strings.TrimLeft(pattern, "-/"), late[pattern]); err != nil {
			return Service{}, err
		}
	}
	return service, nil
}

// unitFiles returns the unit and its drop-ins in the order in which they apply.
func unitFiles(root fs.FS, unit string) []string {
	var files []string
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(unitDirs) {
		if _, err := fs.Stat(root, dir); err != nil {
			continue
		}
		if _, err := fs.Stat(root, path.Join(dir, unit)); err == nil {
			files = []string{path.Join(dir, unit)}
		}
		found, _ := fs.Glob(root, path.Join(dir, unit+".d", "[^.]*.conf"))
		for _, file := range found {
			dropIns[path.Base(file)] = file
		}
	}
	delete(dropIns, dropInName)
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	return files
}

// serviceDirectives returns the keys and values of the [Service] sections.
// go-systemd's parser refuses lines over 2 KiB, which systemd takes.
func serviceDirectives(content string) [][2]string {
	var directives [][2]string
	var continued strings.Builder
	section := ""
	for line := range strings.Lines(strings.TrimPrefix(content, "\uFEFF") + "\n\n") {
		line = strings.Trim(line, blanks)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			continued.WriteString(line[:len(line)-1] + " ")
			continue
		}
		line = continued.String() + line
		continued.Reset()
		if strings.HasPrefix(line, "[") {
			section = line
		} else if key, value, ok := strings.Cut(line, "="); ok && section == "[Service]" {
			directives = append(directives, [2]string{strings.Trim(key, blanks), strings.Trim(value, blanks)})
		}
	}
	return directives
}

func (s Service) readEnvironment(root fs.FS, pattern string, late bool) error {
	files, _ := fs.Glob(root, path.Clean(pattern))
	for _, file := range files {
		if "/"+file == EnvironmentFile {
			continue
		}
		content, err := fs.ReadFile(root, file)
		if err != nil {
			return err
		}
		variables, err := ParseEnvironment(content)
		if err != nil {
			return fmt.Errorf("/%s: %w", file, err)
		}
		for name, value := range variables {
			s.Environment[name] = Variable{Value: value, File: "/" + file, Late: late}
		}
	}
	return nil
}

// ListVariables returns the variables that the command expands into any number
// of arguments, in order.
func (s Service) ListVariables() []string {
	var names []string
	for _, word := range s.Command {
		if name, ok := strings.CutPrefix(word, "$"); ok && validName(name) {
			names = append(names, name)
		}
	}
	return names
}

// Arguments returns the command with its variables expanded.
func (s Service) Arguments() []string {
	var arguments []string
	for _, word := range s.Command {
		if name, ok := strings.CutPrefix(word, "$"); ok && validName(name) {
			arguments = append(arguments, SplitWords(s.Environment[name].Value)...)
			continue
		}
		arguments = append(arguments, s.expand(word))
	}
	return arguments
}

// expand replaces $$ and ${NAME}.
func (s Service) expand(word string) string {
	var expanded strings.Builder
	for {
		text, rest, found := strings.Cut(word, "$")
		expanded.WriteString(text)
		if !found {
			return expanded.String()
		}
		if name, after, closed := strings.Cut(rest, "}"); closed && strings.HasPrefix(name, "{") && validName(name[1:]) {
			expanded.WriteString(s.Environment[name[1:]].Value)
			word = after
		} else {
			expanded.WriteByte('$')
			word = strings.TrimPrefix(rest, "$")
		}
	}
}
