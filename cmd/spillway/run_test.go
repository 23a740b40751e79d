//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
)

// runProcess is spillway run in a process of its own, which signals and limits can reach.
type runProcess struct {
	*exec.Cmd
	dir    string
	stderr strings.Builder
}

func instantServer(t *testing.T) string { return mockServer(t, engine.Config{}) }

// startRun runs one stream, after a shell has run setup.
func startRun(t *testing.T, setup, stream string, args ...string) *runProcess {
	t.Helper()
	work := t.TempDir()
	scenario := "name: test\nstreams: [{prompt_tokens: 20, output_tokens: 2, " + stream + "}]\n"
	if err := os.WriteFile(filepath.Join(work, "s.yaml"), []byte(scenario), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	args = append([]string{"-c", setup + `; exec spillway run s.yaml --out run "$@"`, "sh"}, args...)
	p := &runProcess{Cmd: exec.CommandContext(ctx, "sh", args...), dir: filepath.Join(work, "run")}
	p.Dir, p.Stderr, p.Env = work, &p.stderr, append(os.Environ(), quickExit)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *runProcess) finish(t *testing.T, code int, says string) *record.Run {
	t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != code || !strings.Contains(p.stderr.String(), says) {
		t.Fatalf("%v, want exit code %d and %q:\n%s", err, code, says, &p.stderr)
	}
	run, err := record.Open(p.dir)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

const forAMinute = "arrivals: {type: constant, rate: 100, duration: 1m}"

func TestRunSurvivesSignals(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{
		syscall.SIGINT: exitInterrupted, syscall.SIGTERM: exitInterrupted, syscall.SIGHUP: exitInterrupted,
		syscall.SIGKILL: -1,
	} {
		p := startRun(t, ":", forAMinute, "--url", instantServer(t))
		written := 0
		for begun := time.Now(); written == 0 && time.Since(begun) < time.Minute; time.Sleep(20 * time.Millisecond) {
			lines, _ := os.ReadFile(filepath.Join(p.dir, "requests.jsonl"))
			written = strings.Count(string(lines), "\n")
		}
		if err := p.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if run := p.finish(t, code, ""); run.Complete || len(run.Requests) < written {
			t.Errorf("%v: complete %v, with %d of %d records", signal, run.Complete, len(run.Requests), written)
		}
	}
}

func TestRunKeepsTheAttemptsThatAHungServerHolds(t *testing.T) {
	t.Parallel()
	const burst = 20
	url, held := hungServer(t)
	p := startRun(t, ":", fmt.Sprintf("arrivals: {type: burst, size: %d}", burst), "--url", url, "--skip-preflight")
	for range burst {
		await(t, held)
	}
	check(t, p.Process.Signal(os.Interrupt))
	run := p.finish(t, exitInterrupted, "")
	if s := run.Summary(record.Targets{}); run.Stopped != "interrupted" || s.Outcomes.Abandoned != burst {
		t.Errorf("stopped because %q, with %+v", run.Stopped, s.Outcomes)
	}
}

func TestAClosedPipeEndsNoRun(t *testing.T) {
	t.Parallel()
	// Its reader is gone at once, and the warning that the server is simulated is written before the load.
	const closed = "mkfifo pipe; (: < pipe) & exec > pipe 2>&1; wait"
	p := startRun(t, closed, "arrivals: {type: constant, rate: 100, count: 20}", "--url", instantServer(t))
	if run := p.finish(t, exitDone, ""); !run.Complete || len(run.Requests) != 20 {
		t.Errorf("complete %v, with %d records", run.Complete, len(run.Requests))
	}
}

func TestRunOnAFullDisk(t *testing.T) {
	t.Parallel()
	p := startRun(t, "ulimit -f 16", forAMinute, "--url", instantServer(t))
	run := p.finish(t, exitCouldNotRun, "records were kept")
	if run.Complete || len(run.Requests) == 0 {
		t.Errorf("complete %v, with %d records", run.Complete, len(run.Requests))
	}
}

func TestRunOutOfDescriptors(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			time.Sleep(500 * time.Millisecond)
		}
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	p := startRun(t, "ulimit -n 32", "arrivals: {type: burst, size: 200}", "--url", server.URL, "--skip-preflight")
	s := p.finish(t, exitDone, "ulimit -n").Summary(record.Targets{})
	if s.Requests != 200 || s.Outcomes.Failed == 0 || s.Reasons[record.ReasonClient] != s.Outcomes.Failed {
		t.Errorf("%+v, %v", s.Outcomes, s.Reasons)
	}
}

func TestRunShardsInSeveralProcesses(t *testing.T) {
	t.Parallel()
	const stream = "arrivals: {type: constant, rate: 60, count: 30}, prefix: {groups: 1, tokens: 500}, turns: 2"
	start := time.Now().Add(2 * time.Second).Format(time.RFC3339Nano)
	args := []string{"--url", instantServer(t), "--start-at", start, "--shard"}
	var shards []*record.Run
	for _, p := range []*runProcess{
		startRun(t, ":", stream, append(args, "0/3")...),
		startRun(t, "export JOB_COMPLETION_INDEX=1", stream, append(args, "auto/3")...),
		startRun(t, "export SLURM_PROCID=2 SLURM_NTASKS=3", stream, append(args, "auto")...),
	} {
		shards = append(shards, p.finish(t, exitDone, ""))
	}
	all, err := record.Merge(shards)
	if err != nil {
		t.Fatal(err)
	}
	s := all.Summary(record.Targets{})
	if !all.Complete || s.Outcomes.OK != 60 || !shards[0].Start.Equal(shards[2].Start) {
		t.Errorf("complete %v, %+v", all.Complete, s.Outcomes)
	}
}

func TestParseShard(t *testing.T) {
	t.Setenv("SLURM_ARRAY_TASK_ID", "4")
	t.Setenv("SLURM_ARRAY_TASK_MIN", "1")
	t.Setenv("SLURM_ARRAY_TASK_COUNT", "4")
	for flag, want := range map[string]string{
		"": "0/0", "1/2": "1/2", "auto": "3/4", "auto/8": "3/8",
		"2/2": "", "-1/2": "", "1": "", "a/b": "", "0/0": "",
	} {
		shard, shards, err := parseShard(flag)
		if got := fmt.Sprintf("%d/%d", shard, shards); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: %s, %v", flag, got, err)
		}
	}
}
