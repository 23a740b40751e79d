package main

import (
	"bufio"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

const (
	repositoryRoot = "../.."
	// Without this, every process built with the race detector lingers for a second.
	quickExit = "GORACE=atexit_sleep_ms=0"
)

var update = flag.Bool("update", false, "rewrite the golden files inside testdata/script")

// TestMain also puts this binary on PATH as spillway, for every test.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"spillway": main})
}

// TestScripts runs testdata/script/*.txtar, each in a folder with a copy of
// examples/. $REPO is the checkout. Beside testscript's own commands there is
//
//	exits CODE PROGRAM ARGS...   run a program and require that exit code
//	serve ARGS...                start spillway serve on a free port, and set $URL
func TestScripts(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs(repositoryRoot)
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:           filepath.Join("testdata", "script"),
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", root)
			env.Vars = append(env.Vars, quickExit)
			return copyExamples(env.WorkDir)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits,
			"serve": scriptServe,
		},
	})
}

func copyExamples(dir string) error {
	return os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(filepath.Join(repositoryRoot, "examples")))
}

func scriptExits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARGS...")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func scriptServe(ts *testscript.TestScript, negated bool, args []string) {
	if negated {
		ts.Fatalf("usage: serve ARGS...")
	}
	var stderr strings.Builder
	cmd := exec.Command("spillway", append([]string{"serve", "--listen", "127.0.0.1:0", "--for", "10m"}, args...)...)
	cmd.Dir, cmd.Stderr = ts.MkAbs("."), &stderr
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		ts.Fatalf("serve: %v: %s", cmd.Wait(), &stderr)
	}
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	ts.Setenv("URL", strings.TrimSpace(url))
}
