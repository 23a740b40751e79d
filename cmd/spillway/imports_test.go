package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const modulePath = "github.com/spillway-llm/spillway/"

// layers is the table in docs/architecture.md: what each folder's code may
// import, beside internal/. A folder that is not listed belongs to its parent.
var layers = map[string][]string{
	"internal":     {},
	"scenarios":    {},
	"model/record": {},
	"model/engine": {},
	"model":        {"scenarios", "model/record", "model/engine"},
	"model/plan":   {"scenarios", "model/record", "model/engine", "model"},
	"loadgen":      {"scenarios", "model/record"},
	"loadgen/mock": {"model/engine"},
	"reports":      {"scenarios", "model/record", "model/engine", "model", "model/plan"},
}

func layerOf(dir string) string {
	for ; dir != "."; dir = path.Dir(dir) {
		if _, ok := layers[dir]; ok {
			break
		}
	}
	return dir
}

// importProblem says why code in dir may not import pkg, or returns "".
func importProblem(dir, pkg string) string {
	from := layerOf(dir)
	inside, ours := strings.CutPrefix(pkg, modulePath)
	top, _, _ := strings.Cut(dir, "/")
	switch to := layerOf(inside); {
	case pkg == "C":
		return "releases are built without cgo"
	case top == "cmd" || top == "validation":
		return ""
	case from == ".":
		return "the folder has no place in the layers"
	case from == "model/engine" && slices.Contains([]string{"os", "io", "net", "sync", "log", "context"}, strings.Split(pkg, "/")[0]):
		return "the engine has no goroutine or I/O"
	case ours && to != from && to != "internal" && !slices.Contains(layers[from], to):
		return "imports run one way"
	}
	return ""
}

func TestImportRules(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		dir, pkg string
		allowed  bool
	}{
		{"reports/gate", modulePath + "model", true},
		{"model/record/importer", modulePath + "model/record", true},
		{"scenarios", modulePath + "internal/units", true},
		{"model", modulePath + "model/plan", false},
		{"loadgen", modulePath + "loadgen/mock", false},
		{"internal/config", modulePath + "scenarios", false},
		{"model/engine", "net/http", false},
		{"newfolder", "fmt", false},
	} {
		if problem := importProblem(c.dir, c.pkg); (problem == "") != c.allowed {
			t.Errorf("%s importing %s: problem %q, want allowed %v", c.dir, c.pkg, problem, c.allowed)
		}
	}
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	root, files := os.DirFS(repositoryRoot), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(repositoryRoot, name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		for _, spec := range file.Imports {
			pkg, _ := strconv.Unquote(spec.Path.Value)
			if problem := importProblem(path.Dir(name), pkg); problem != "" {
				t.Errorf("%s imports %s: %s (see docs/architecture.md)", name, pkg, problem)
			}
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}
