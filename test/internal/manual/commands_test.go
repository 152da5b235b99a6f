package manual

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A quoted text, an operator, a comment, or a word.
	shellToken   = regexp.MustCompile(`(?:[^\s|&;()'"#]|'[^']*'|"[^"]*")(?:[^\s|&;()'"]|'[^']*'|"[^"]*")*|[|&;()\n]|#.*`)
	substitution = regexp.MustCompile(`"\$\(([^()]*)\)"`)
	assignment   = regexp.MustCompile(`^[A-Z][A-Z0-9_]*=`)
	flagName     = regexp.MustCompile(`^\[?(--?[a-z][a-z0-9-]*)`)
	subcommand   = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
)

// commandsIn returns the words of each simple command in a script.
func commandsIn(script string) (commands [][]string) {
	script = strings.ReplaceAll(script, "\\\n", " ")
	for _, inner := range substitution.FindAllStringSubmatch(script, -1) {
		script += "\n" + inner[1]
	}
	var words []string
	for _, token := range shellToken.FindAllString(script+"\n", -1) {
		switch {
		case token[0] == '#':
		case strings.Contains("|&;()\n", token):
			if len(words) > 0 {
				commands = append(commands, words)
			}
			words = nil
		case len(words) == 0 && (assignment.MatchString(token) || slices.Contains([]string{"sudo", "if", "then", "do", "until", "while"}, token)):
		default:
			words = append(words, token)
		}
	}
	return commands
}

// checker holds commands against the real programs and the Makefile.
type checker struct {
	programs string
	help     map[string]string
	makefile string
}

func newChecker(t *testing.T) *checker {
	c := &checker{programs: t.TempDir(), help: map[string]string{}}
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", c.programs, "./cmd/...")
	build.Dir = top
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the programs: %v\n%s", err, out)
	}
	// Go's test cache sees only what this process opens itself.
	_, _ = filepath.Glob(top + "/cmd/*/*.go")
	makefiles, _ := filepath.Glob(top + "/*/*.mk")
	for _, path := range append(makefiles, top+"/Makefile") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		c.makefile += string(text)
	}
	return c
}

func (c *checker) check(words []string) error {
	switch program := filepath.Base(words[0]); {
	case program == "make":
		return c.checkMake(words[1:])
	case program == "kubectl" && len(words) > 1 && words[1] == "cloudhook":
		return c.checkProgram("kubectl-cloudhook", words[2:])
	case program == "cloudhook" || program == "cloudhook-ccm" || program == "kubectl-cloudhook":
		return c.checkProgram(program, words[1:])
	}
	var missing []error
	for _, word := range words {
		if path := strings.TrimSuffix(strings.TrimPrefix(word, "./"), "..."); inCheckout.MatchString(path) {
			_, err := os.Stat(filepath.Join(top, path))
			missing = append(missing, err)
		}
	}
	return errors.Join(missing...)
}

var inCheckout = regexp.MustCompile(`^(\.ci|cmd|deploy|docs|examples|test)/[\w./-]*$`)

func (c *checker) checkMake(args []string) (err error) {
	for _, arg := range args {
		if variable, _, set := strings.Cut(arg, "="); set {
			if !strings.Contains(c.makefile, "$("+variable+")") {
				err = errors.Join(err, fmt.Errorf("the Makefile does not use %s", variable))
			}
		} else if !strings.HasPrefix(arg, "-") {
			dryRun := exec.Command("make", "--dry-run", "-C", top, arg)
			// Also for a folder of that name, make would succeed.
			if out, failed := dryRun.CombinedOutput(); failed != nil || strings.Contains(string(out), "Nothing to be done") {
				err = errors.Join(err, fmt.Errorf("%s is no target: %s", arg, out))
			}
		}
	}
	return err
}

func (c *checker) checkProgram(program string, args []string) (err error) {
	help := c.helpOf(program)
	if len(args) > 0 && subcommand.MatchString(args[0]) {
		// For an unknown command, cobra gives an error or the program's own help.
		own := c.helpOf(program, args[0])
		if own == "" || own == help {
			return fmt.Errorf("%s has no command %s", program, args[0])
		}
		help = own
	}
	for i, arg := range args {
		flag := flagName.FindStringSubmatch(arg)
		if flag == nil || flag[1] == "--help" {
			continue
		}
		line := regexp.MustCompile(`(?m)^ +(?:-\w, )?` + flag[1] + `(?:[ ,\[].*)?$`).FindString(help)
		if line == "" {
			err = errors.Join(err, fmt.Errorf("%s has no flag %s", program, flag[1]))
		}
		_, value, _ := strings.Cut(arg, "=")
		if value == "" && i+1 < len(args) {
			value = args[i+1]
		}
		if _, choices, limited := strings.Cut(line, "one of "); limited && subcommand.MatchString(value) && !strings.Contains(choices, value) {
			err = errors.Join(err, fmt.Errorf("%s takes one of %s", flag[1], choices))
		}
	}
	return err
}

func (c *checker) helpOf(program string, command ...string) string {
	key := fmt.Sprint(program, command)
	if _, asked := c.help[key]; !asked {
		if out, err := exec.Command(filepath.Join(c.programs, program), append(command, "--help")...).Output(); err == nil {
			c.help[key] = string(out)
		}
	}
	return c.help[key]
}

// scriptOf returns a block's commands. In a transcript they follow a prompt.
func scriptOf(block Block) (script string) {
	if block.Language == "sh" || block.Language == "bash" {
		return block.Text
	}
	for line := range strings.Lines(strings.ReplaceAll(block.Text, "\\\n", " ")) {
		if command, prompted := strings.CutPrefix(line, "$ "); prompted {
			script += command
		}
	}
	return script
}

func TestCommandsExist(t *testing.T) {
	c := newChecker(t)
	eachPage(t, func(t *testing.T, _ string, page Page) {
		var commands [][]string
		for _, block := range page.Blocks {
			script := scriptOf(block)
			if out, err := exec.Command("bash", "-nc", script).CombinedOutput(); err != nil {
				t.Errorf("line %d: %s", block.Line, out)
			}
			commands = append(commands, commandsIn(script)...)
		}
		for _, code := range inlineCode.FindAllStringSubmatch(page.Prose, -1) {
			commands = append(commands, commandsIn(code[1])...)
		}
		for _, words := range commands {
			if err := c.check(words); err != nil {
				t.Errorf("%s: %v", strings.Join(words, " "), err)
			}
		}
	})

	t.Run("mistakes are seen", func(t *testing.T) {
		for _, script := range []string{
			"make docs", "make dist ARCH=arm64", "cloudhook start", "cloudhook reset --provider aws", "cloudhook boot --name",
			"cloudhook boot --name-policy=fqdn", "true && sudo bin/cloudhook-ccm pools \\\n --twice", "cloudhook-ccm pool",
			"kubectl cloudhook doctor -z | jq .", `echo "$(cloudhook identity --nope)"`, "kubectl apply -f deploy/nothing.yaml",
		} {
			if !slices.ContainsFunc(commandsIn(script), func(words []string) bool { return c.check(words) != nil }) {
				t.Errorf("%q passes", script)
			}
		}
	})

	t.Run("the man page has every command and flag", func(t *testing.T) {
		source, err := os.ReadFile(top + "/deploy/packages/cloudhook.8")
		if err != nil {
			t.Fatal(err)
		}
		page := strings.ReplaceAll(string(source), `\-`, "-")
		_, listed, _ := strings.Cut(c.helpOf("cloudhook"), "Available Commands:\n")
		listed, _, _ = strings.Cut(listed, "\n\n")
		if listed == "" {
			t.Fatal("cloudhook --help lists no commands")
		}
		for line := range strings.Lines(listed) {
			command := strings.Fields(line)[0]
			if command != "help" && !strings.Contains(page, ".B "+command+"\n") {
				t.Errorf("it lacks the command %s", command)
			}
			for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(c.helpOf("cloudhook", command), -1) {
				if !strings.Contains(page, flag[1]) {
					t.Errorf("it lacks the flag %s", flag[1])
				}
			}
		}
	})
}
