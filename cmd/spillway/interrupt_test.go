//go:build unix

package main

import (
	"context"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneSignalCancelsAndThenExitsWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, exits := make(chan os.Signal), make(chan int, 2)
		defer close(signals)
		ctx := (&app{stderr: io.Discard}).interruptible(signals, func(code int) { exits <- code })
		signals <- os.Interrupt
		synctest.Wait()
		if ctx.Err() == nil || len(exits) > 0 {
			t.Fatalf("after one signal: context error %v, %d exits", ctx.Err(), len(exits))
		}
		signalled := time.Now()
		if code := <-exits; code != 130 || time.Since(signalled) >= time.Second {
			t.Errorf("exit code %d after %v of virtual time", code, time.Since(signalled))
		}
	})
}

func TestOnlyASecondSignalCutsAWriteShort(t *testing.T) {
	t.Parallel()
	a, signals, exits := &app{stderr: io.Discard}, make(chan os.Signal), make(chan int, 2)
	a.interruptible(signals, func(code int) { exits <- code })
	a.writing.Lock()
	signals <- os.Interrupt
	time.Sleep(2 * stopGrace) // in real time, since virtual time stands still for a mutex
	if len(exits) > 0 {
		t.Fatal("one signal ended the process during a write")
	}
	signals <- os.Interrupt
	if code := await(t, exits); code != 130 {
		t.Errorf("exit code %d after a second signal", code)
	}
	a.writing.Unlock()
	if code := await(t, exits); code != 130 {
		t.Errorf("exit code %d after the write", code)
	}
}

// writers are calls that print and write all that their commands can. $IN holds the files of
// writeInputs, and $OUT is an empty folder.
var writers = []string{
	"observe $IN/run --deployment $IN/d.yaml --out $OUT/prod",
	"init --out $OUT/new/s.yaml",
	"run $IN/s.yaml --dry-run",
	"import $IN/requests.csv --out $OUT/new/run",
	"merge $IN/shard-0 $IN/shard-1 --out $OUT/new/run",
	"fit $IN/run --out $OUT/fitted.yaml",
	"fit " + repositoryRoot + "/model/testdata/sglang/overload.log --out $OUT/fitted.yaml",
	"predict $IN/s.yaml --deployment $IN/d.yaml --replications 2 --out $OUT/new/run",
	"predict $IN/run --deployment $IN/d.yaml --replications 2 --json",
	"plan $IN/s.yaml --deployment $IN/d.yaml --replications 2 --html $OUT/plan.html",
	"sweep $IN/s.yaml --deployment $IN/d.yaml --vary replicas=1,2 --csv $OUT/s.csv --html $OUT/s.html",
	"size $IN/s.yaml --deployment $IN/d.yaml --keda $OUT/scaler.yaml --html $OUT/size.html",
	"cache $IN/s.yaml --csv $OUT/curve.csv",
	"gate $IN/run --baseline $IN/run --junit $OUT/gate.xml --markdown $OUT/gate.md",
	"report $IN/run --deployment $IN/d.yaml --out $OUT/report.html",
	"serve --deployment $IN/d.yaml --listen 127.0.0.1:0 --for 1ns",
}

func writeInputs(t *testing.T) string {
	t.Helper()
	const shard = `{"format": "spillway-run", "format_version": 1, "kind": "measured", "complete": true, ` +
		`"records": 1, "start": "2026-01-02T03:04:05Z", "shards": 2, "shard": `
	const request = `{"seq": 0, "outcome": "ok", "ttft_ns": 5, "latency": 9, "prompt_tokens": 10, "output_tokens": 2}`
	dir, a := t.TempDir(), &app{stdout: io.Discard, stderr: os.Stderr}
	for name, text := range map[string]string{
		"s.yaml": "streams: [{arrivals: {rate: 2, count: 30}, prompt_tokens: 100, output_tokens: 2}]\n" +
			"slo: {ttft_p50: 5s}",
		"d.yaml":                 "prefill: {tokens_per_s: 1000}\ndecode: {step: 10ms}",
		"requests.csv":           "arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status\n0,10,2,0.1,0.2,200",
		"shard-0/run.json":       shard + "0}",
		"shard-1/run.json":       shard + "1}",
		"shard-0/requests.jsonl": request,
		"shard-1/requests.jsonl": request,
	} {
		check(t, a.writeFile(filepath.Join(dir, name), []byte(text+"\n")))
	}
	a.args = expand("predict $IN/s.yaml --deployment $IN/d.yaml --out $IN/run --json", "$IN", dir)
	if code := a.execute(t.Context()); code != exitDone {
		t.Fatalf("exit code %d", code)
	}
	return dir
}

// expand splits a call into arguments, and then fills in pairs of a name and its value.
func expand(call string, pairs ...string) []string {
	args := strings.Fields(call)
	for i := range args {
		args[i] = strings.NewReplacer(pairs...).Replace(args[i])
	}
	return args
}

// countdown is a context that is cancelled when it has been looked at so many times.
type countdown struct {
	context.Context
	cancel func()
	left   atomic.Int64
}

func (c *countdown) look() context.Context {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context
}

func (c *countdown) Err() error            { return c.look().Err() }
func (c *countdown) Done() <-chan struct{} { return c.look().Done() }

// outcome is what a call left behind.
type outcome struct {
	code   int
	stdout string
	files  []string
	looks  int64 // at its context
}

func interruptAfter(t *testing.T, looks int64, call, inputs string) outcome {
	t.Helper()
	ctx := new(countdown)
	ctx.Context, ctx.cancel = context.WithCancel(t.Context())
	defer ctx.cancel()
	ctx.left.Store(looks)

	var stdout strings.Builder
	dir := t.TempDir()
	a := &app{args: expand(call, "$IN", inputs, "$OUT", dir), stdout: &stdout, stderr: io.Discard}
	code := a.execute(ctx)
	return outcome{code, stdout.String(), listFiles(t, dir), looks - ctx.left.Load()}
}

func listFiles(t *testing.T, dir string) (names []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return names[1:]
}

// Wherever an interrupt falls, a command leaves either nothing or all of its output.
func TestAnInterruptLeavesNothingHalfDone(t *testing.T) {
	t.Parallel()
	inputs := writeInputs(t)
	for _, call := range writers {
		t.Run(strings.Fields(call)[0], func(t *testing.T) {
			t.Parallel()
			const never = 1 << 60
			whole := interruptAfter(t, never, call, inputs)
			if whole.code != exitDone || whole.looks == 0 {
				t.Fatalf("%s, left alone: %+v", call, whole)
			}
			for _, looks := range []int64{0, 1, whole.looks / 2, whole.looks - 3, whole.looks - 2, whole.looks - 1} {
				got := interruptAfter(t, looks, call, inputs)
				// The result of serve is its URL, after which it waits for the interrupt.
				listened := strings.HasPrefix(got.stdout, "http://") && strings.HasSuffix(got.stdout, "\n")
				nothing := got.code == exitInterrupted && (got.stdout == "" || listened) && len(got.files) == 0
				all := got.code == exitDone && slices.Equal(got.files, whole.files) &&
					strings.Count(got.stdout, "\n") == strings.Count(whole.stdout, "\n")
				if !nothing && (!all || looks <= 0) {
					t.Errorf("%s, interrupted after %d of %d looks: %+v", call, looks, whole.looks, got)
				}
			}
		})
	}
}

func TestEveryCommandIsInterrupted(t *testing.T) {
	untried := map[string]bool{}
	for _, cmd := range commands(new(app)) {
		untried[cmd.Name()] = true
	}
	delete(untried, "demo") // TestAnInterruptedDemoLeavesNoFile
	for _, call := range writers {
		delete(untried, strings.Fields(call)[0])
	}
	if len(untried) > 0 {
		t.Errorf("add to writers: %v", slices.Sorted(maps.Keys(untried)))
	}
}

// await fails the test where it would otherwise hang. It is no measure of speed.
func await[T any](t *testing.T, event <-chan T) T {
	t.Helper()
	select {
	case value := <-event:
		return value
	case <-time.After(time.Minute):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

// hungServer never answers a POST, and reports each one that it holds.
func hungServer(t *testing.T) (url string, held <-chan bool) {
	posts := make(chan bool, 1000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		posts <- true
		<-t.Context().Done()
	}))
	t.Cleanup(server.Close)
	return server.URL, posts
}

// signalWhen starts spillway in an empty folder, signals it once it is stuck, and requires exit 130
// with nothing printed or written.
func signalWhen(t *testing.T, stuck <-chan bool, signal os.Signal, args []string) {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "spillway", args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), quickExit)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	check(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case <-stuck:
	case err := <-ended:
		t.Fatalf("it ended before the signal: %v\n%s", err, &stderr)
	}
	check(t, cmd.Process.Signal(signal))
	err := await(t, ended)
	if files := listFiles(t, cmd.Dir); cmd.ProcessState.ExitCode() != 130 || stdout.Len() > 0 || len(files) > 0 {
		t.Errorf("%v, with the files %v and the output:\n%s\n%s", err, files, &stdout, &stderr)
	}
}

func TestASignalEndsACommandThatWaitsOnAPipe(t *testing.T) {
	t.Parallel()
	for i, call := range []string{
		"run $PIPE --dry-run",
		"import $PIPE --out run",
		"observe $PIPE --out prod",
		"merge $RUN --out run",
		"fit $RUN --out fitted.yaml",
		"predict burst --deployment $PIPE --out run",
		"plan $PIPE --html plan.html",
		"sweep $PIPE --vary load=1,2 --csv grid.csv",
		"cache $PIPE",
		"gate $RUN --junit gate.xml",
		"report $RUN --out report.html",
		"serve --deployment $PIPE --listen 127.0.0.1:0",
	} {
		t.Run(strings.Fields(call)[0], func(t *testing.T) {
			t.Parallel()
			run := t.TempDir()
			pipe := filepath.Join(run, "run.json")
			check(t, syscall.Mkfifo(pipe, 0o600))
			reading := make(chan bool)
			go func() {
				// This returns once the command has the pipe open, and nothing is ever written.
				writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
				close(reading)
				if err == nil {
					<-t.Context().Done()
					writer.Close()
				}
			}()
			signal := []os.Signal{os.Interrupt, syscall.SIGTERM}[i%2]
			signalWhen(t, reading, signal, expand(call, "$PIPE", pipe, "$RUN", run))
		})
	}
}

func TestASignalEndsACommandThatWaitsOnAServer(t *testing.T) {
	t.Parallel()
	for _, call := range []string{
		"run burst --url $URL --out run",
		"fit --url $URL --out fitted.yaml",
		"plan burst --url $URL --out fitted.yaml --html plan.html",
	} {
		t.Run(strings.Fields(call)[0], func(t *testing.T) {
			t.Parallel()
			url, held := hungServer(t)
			signalWhen(t, held, os.Interrupt, expand(call, "$URL", url))
		})
	}
}

func TestOneEventsSignalsCountOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, exits := make(chan os.Signal), make(chan int, 2)
		defer close(signals)
		(&app{stderr: io.Discard}).interruptible(signals, func(code int) { exits <- code })
		signals <- syscall.SIGTERM
		signals <- syscall.SIGTERM
		time.Sleep(2 * sameEvent)
		signals <- syscall.SIGHUP
		if synctest.Wait(); len(exits) > 0 {
			t.Error("the process ended with no time to keep its records")
		}
		<-exits
	})
}
