package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const modulePath = "github.com/spillway-llm/spillway/"

// Groups of layers that are imported together.
var (
	records  = []string{"scenarios", "model/record"}
	profiles = []string{"internal/servers", "internal/servers/stored"}
	// benchmarks read other tools' results.
	benchmarks = []string{"model/internal/benchtool", "model/internal/totals"}
	simulation = []string{"model/internal/sim", "model/internal/cost"}
	// tuning proposes settings and evaluates them, for plans and for fleets.
	tuning = inModel("search", "hitrate", "variant", "evaluate", "lever", "hosttier", "choose", "flags")
	// belowModel is what package model offers to users, or rests on.
	belowModel = slices.Concat(records, profiles, []string{"model/engine", "model/slo", "model/deploy"})
)

func inModel(packages ...string) (folders []string) {
	for _, name := range packages {
		folders = append(folders, "model/internal/"+name)
	}
	return folders
}

// layers is the table in docs/architecture.md: what each folder's code may import. All may also import
// the plumbing in internal/, though the engine only agenda. A folder that is not listed belongs to its parent.
var layers = map[string][]string{
	"model/engine":            {},
	"internal":                {},
	"internal/servers":        {"model/engine"},
	"internal/servers/stored": {"internal/servers", "model/record"},
	"internal/recorded":       {}, // for tests
	"internal/remote":         {},
	"internal/history":        slices.Concat(profiles, []string{"model/record"}),
	"internal/probe": slices.Concat(profiles, []string{
		"model/record", "internal/remote", "internal/history",
	}),
	"scenarios":                {},
	"model/record":             {},
	"model/internal/benchtool": slices.Concat(profiles, []string{"model/record"}),
	"model/internal/totals":    {"model/record", "model/internal/benchtool"},
	"model/record/importer":    slices.Concat(profiles, benchmarks, []string{"model/record"}),
	"model/slo":                records,
	"model/deploy":             slices.Concat(profiles, []string{"model/engine", "model/record"}),
	"model/internal/cost":      {"model/engine", "model/deploy"},
	"model/internal/sim":       slices.Concat(belowModel, []string{"model/internal/cost"}),
	"model/internal":           slices.Concat(belowModel, benchmarks, simulation),
	"model":                    slices.Concat(belowModel, benchmarks, []string{"model/internal/sim", "model/internal"}),
	"model/internal/search":    {},
	"model/internal/hitrate":   records,
	"model/internal/variant":   belowModel,
	"model/internal/evaluate":  slices.Concat(belowModel, inModel("sim")),
	"model/internal/lever":     slices.Concat(belowModel, inModel("evaluate")),
	"model/internal/hosttier":  slices.Concat(belowModel, inModel("sim", "evaluate", "hitrate", "search")),
	"model/internal/choose":    slices.Concat(belowModel, inModel("evaluate", "lever", "search")),
	"model/internal/flags":     slices.Concat(belowModel, inModel("hosttier", "lever")),
	"model/plan":               slices.Concat(belowModel, tuning, []string{"model/internal/sim"}),
	"model/fleet":              slices.Concat(belowModel, tuning, []string{"model/internal/sim", "model/plan"}),
	"model/observe": slices.Concat(belowModel, []string{
		"model/internal/sim", "model/internal", "model/internal/cost", "internal/history",
	}),
	"loadgen":      slices.Concat(records, profiles, []string{"internal/probe", "internal/remote"}),
	"loadgen/mock": {"model/engine", "internal/servers"},
	"reports":      slices.Concat(belowModel, []string{"model", "model/plan", "model/fleet", "model/observe"}),
}

// online are the layers that may use the network. No other layer may import one of them.
var online = []string{"internal/remote", "internal/probe", "internal/recorded", "loadgen", "loadgen/mock"}

var (
	// ioPackages would give the engine a goroutine or I/O.
	ioPackages = regexp.MustCompile(`^(os|io|net|sync|log|context)(/|$)`)
	// networkPackages exist to open connections. net/http is judged by the names that are used from it.
	networkPackages = regexp.MustCompile(
		`^(net|net/http/.*|net/rpc|crypto/tls|os/exec|golang.org/x/net/.*|.*/vegeta/.*|.*/client_golang/.*)$`)
	httpVocabulary = regexp.MustCompile(`^(Status.*|Method.*|Header|CanonicalHeaderKey)$`)
)

func layerOf(dir string) string {
	for ; dir != "."; dir = path.Dir(dir) {
		if _, ok := layers[dir]; ok {
			break
		}
	}
	return dir
}

// isProgram is true of the folders that may import anything.
func isProgram(dir string) bool {
	top, _, _ := strings.Cut(dir, "/")
	return top == "cmd" || top == "validation"
}

func isOffline(dir string) bool { return !isProgram(dir) && !slices.Contains(online, layerOf(dir)) }

// importProblem says why code in dir may not import pkg, or returns "".
func importProblem(dir, pkg string) string {
	inside, ours := strings.CutPrefix(pkg, modulePath)
	from, to := layerOf(dir), layerOf(inside)
	switch {
	case pkg == "C":
		return "releases are built without cgo"
	case isProgram(dir):
		return ""
	case from == ".":
		return "the folder has no place in the layers"
	case from == "model/engine" && ioPackages.MatchString(pkg):
		return "the engine has no goroutine or I/O"
	case isOffline(dir) && networkPackages.MatchString(pkg):
		return "the folder opens no connection"
	case ours && !mayImport(from, to, pkg):
		return "imports run one way"
	}
	return ""
}

func mayImport(from, to, pkg string) bool {
	isPlumbing := to == "internal" && (from != "model/engine" || pkg == modulePath+"internal/agenda")
	return to == from || isPlumbing || slices.Contains(layers[from], to)
}

// httpUses lists what a file uses of net/http, beyond the names of statuses, methods and headers.
func httpUses(file *ast.File) (uses []string) {
	for node := range ast.Preorder(file) {
		selector, ok := node.(*ast.SelectorExpr)
		if ok && types.ExprString(selector.X) == "http" && !httpVocabulary.MatchString(selector.Sel.Name) {
			uses = append(uses, types.ExprString(selector))
		}
	}
	return uses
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
		{"internal/servers", modulePath + "model/engine", true},
		{"internal/probe", "net", true},
		{"model", modulePath + "model/plan", false},
		{"model/internal/sim", modulePath + "model/internal/fit", false},
		{"model/plan", modulePath + "internal/probe", false},
		{"model/deploy", "net", false},
		{"loadgen", modulePath + "loadgen/mock", false},
		{"internal/config", modulePath + "scenarios", false},
		{"model/engine", "net/http", false},
		{"model/engine", modulePath + "internal/units", false},
		{"newfolder", "fmt", false},
	} {
		if problem := importProblem(c.dir, c.pkg); (problem == "") != c.allowed {
			t.Errorf("%s importing %s: problem %q, want allowed %v", c.dir, c.pkg, problem, c.allowed)
		}
	}
	file := parseSource(t, "a.go", "package a; var _, _ = http.StatusOK, http.Get")
	if uses := httpUses(file.File); !slices.Equal(uses, []string{"http.Get"}) {
		t.Errorf("uses of net/http: %q", uses)
	}
}

func TestLayersAreOrdered(t *testing.T) {
	t.Parallel()
	for from, below := range layers {
		for _, to := range below {
			if slices.Contains(layers[to], from) {
				t.Errorf("%s and %s may import each other", from, to)
			}
			if isOffline(from) && !isOffline(to) {
				t.Errorf("%s could open a connection through %s", from, to)
			}
		}
	}
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	for _, file := range productSources(t) {
		for _, spec := range file.Imports {
			pkg, _ := strconv.Unquote(spec.Path.Value)
			if problem := importProblem(file.dir(), pkg); problem != "" {
				t.Errorf("%s imports %s: %s (see docs/architecture.md)", file.path, pkg, problem)
			}
		}
		if uses := httpUses(file.File); isOffline(file.dir()) && len(uses) > 0 {
			t.Errorf("%s opens no connection, but uses %v (see docs/architecture.md)", file.path, uses)
		}
	}
}

// source is a parsed Go file.
type source struct {
	*ast.File
	path      string // from the top of the repository
	positions *token.FileSet
}

func (s source) dir() string { return path.Dir(s.path) }

func parseSource(t *testing.T, name, text string) source {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, text, parser.SkipObjectResolution)
	check(t, err)
	return source{file, name, positions}
}

// productSources parses every Go file but the tests.
func productSources(t *testing.T) (files []source) {
	t.Helper()
	root := os.DirFS(repositoryRoot)
	check(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		check(t, err)
		files = append(files, parseSource(t, name, string(text)))
		return nil
	}))
	if len(files) == 0 {
		t.Fatal("found no source")
	}
	return files
}
