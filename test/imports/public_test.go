package imports

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestPublicPackagesHaveADocCommentAndAnExample(t *testing.T) {
	checked := 0
	for _, p := range list(t, "../..") {
		if p.Name == "main" || strings.Contains(p.ImportPath+"/", "/internal/") || len(p.GoFiles) == 0 {
			continue
		}
		checked++
		if !strings.HasPrefix(p.Doc, "Package "+p.Name+" ") {
			t.Errorf("%s has no doc comment", p.path())
		}
		// The benchmarks export nothing, and an example has no *testing.T to give the contract.
		if hasPrefix(p.path(), "test/bench", "test/contract") {
			continue
		}
		examples := doc.Examples(parse(t, p.Dir, append(p.TestGoFiles, p.XTestGoFiles...))...)
		if !slices.ContainsFunc(examples, func(e *doc.Example) bool { return e.Output != "" }) {
			t.Errorf("%s has no example with an output", p.path())
		}
	}
	if checked == 0 {
		t.Error("no public package was listed")
	}
}

func TestNothingHappensInInit(t *testing.T) {
	for _, p := range list(t, "../..") {
		for _, file := range parse(t, p.Dir, p.GoFiles) {
			for _, declaration := range file.Decls {
				if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil && f.Name.Name == "init" {
					t.Errorf("%s has an init function", p.path())
				}
			}
		}
	}
}

func parse(t *testing.T, dir string, names []string) (files []*ast.File) {
	t.Helper()
	set := token.NewFileSet()
	for _, name := range names {
		file, err := parser.ParseFile(set, filepath.Join(dir, name), nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}
