package logfit_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/fit"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
	"github.com/spillway-llm/spillway/model/record"
)

// realLogs were written by SGLang's own scheduler, on the rig in validation/sglang.
const realLogs = "../../../testdata/sglang/"

// fakeLog writes what one rank logs as it prefills lone prompts, idles and decodes.
// A pass has an overhead of 20 ms, and a step takes 20 ms and 0.5 ms for each request.
type fakeLog struct {
	ranks      string
	tokensPerS float64
	attention  float64 // context that doubles a token's cost; 0 for none
	late       bool    // each gap holds the next batch's time
	accepted   float64 // the mean tokens that a step gives a request, under speculation
	prompts    int
}

// logWriter is a fakeLog being written.
type logWriter struct {
	fakeLog
	text strings.Builder
	rng  *rand.Rand
	now  time.Time
}

func (f fakeLog) String() string {
	w := &logWriter{fakeLog: f, rng: rand.New(rand.NewPCG(1, uint64(f.tokensPerS)))}
	w.now = time.Date(2026, 3, 1, 23, 58, 0, 0, time.UTC)
	for range f.prompts {
		length := 17_000 + w.rng.IntN(40_000)
		w.prefill(length)
		w.decode(length)
	}
	return w.text.String()
}

func (w *logWriter) line(after float64, format string, args ...any) {
	w.now = w.now.Add(time.Duration(after * 1e9))
	fmt.Fprintf(&w.text, "[%s%s] %s\n", w.now.Format(time.DateTime), w.ranks, fmt.Sprintf(format, args...))
}

func (w *logWriter) noise() float64 { return 1 + 0.01*w.rng.NormFloat64() }

func (w *logWriter) prefill(length int) {
	const chunk = 8192
	seconds := func(done int) float64 {
		n := float64(max(min(chunk, length-done), 0))
		return (0.02 + n/w.tokensPerS*(1+(float64(done)+n/2)*stats.Inverse(w.attention))) * w.noise()
	}
	for done := 0; done < length; done += chunk {
		n, gap := min(chunk, length-done), seconds(done)
		if w.late {
			gap = seconds(done + chunk)
		}
		if done == 0 {
			gap += 30 * w.rng.Float64() // idle
		}
		w.line(gap, "Prefill batch, #new-seq: 1, #new-token: %d, #cached-token: 0, token usage: 0.10, "+
			"#running-req: 0, #queue-req: 0, #pending-token: %d, cuda graph: False, input throughput (token/s): %.2f",
			n, length-done-n, float64(n)/gap)
	}
}

func (w *logWriter) decode(length int) {
	running := 1 + w.rng.IntN(32)
	for i := range 3 {
		step := (0.020 + 0.0005*float64(running)) * w.noise()
		throughput, speculation := float64(running)/step, ""
		if w.accepted > 0 {
			accepted := w.accepted + 0.5*float64(i-1) // it differs from line to line
			throughput *= accepted
			speculation = fmt.Sprintf("accept len: %.2f, accept rate: 0.50, ", accepted)
		}
		if i == 0 {
			throughput /= 10 // its interval holds the prefill
		}
		w.line(40*step, "Decode batch, #running-req: %d, #token: %d, token usage: 0.10, %scuda graph: True, "+
			"gen throughput (token/s): %.2f, #queue-req: 0", running, length+40*i, speculation, throughput)
	}
}

// interleave merges logs by their time stamps.
func interleave(logs ...string) string {
	lines := strings.SplitAfter(strings.Join(logs, ""), "\n")
	stamp := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
	slices.SortStableFunc(lines, func(a, b string) int {
		return strings.Compare(stamp.FindString(a), stamp.FindString(b))
	})
	return strings.Join(lines, "")
}

func fitFile(ctx context.Context, path string, known *deploy.Deployment) (*estimate.Fitted, error) {
	return fit.Fit(ctx, fit.Input{Logs: []string{path}, Known: known})
}

func fitText(ctx context.Context, t *testing.T, text string, known *deploy.Deployment) (*estimate.Fitted, error) {
	t.Helper()
	return fitFile(ctx, writeFile(t, "test.log", text), known)
}

func mustFit(t *testing.T, text string, sets ...string) *estimate.Fitted {
	t.Helper()
	return mustFitFiles(t, []string{text}, sets...)
}

func mustFitFiles(t *testing.T, texts []string, sets ...string) *estimate.Fitted {
	t.Helper()
	known, err := deploy.Load("", sets...)
	if err != nil {
		t.Fatal(err)
	}
	in := fit.Input{Known: known}
	for _, text := range texts {
		in.Logs = append(in.Logs, writeFile(t, "test.log", text))
	}
	f, err := fit.Fit(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// sample returns one of the short logs that were written to show one thing each.
func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../testdata/logs/" + name + ".log")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func replace(text, pattern, with string) string {
	return regexp.MustCompile(pattern).ReplaceAllString(text, with)
}

// wrap rewrites each line, which is $1.
func wrap(text, with string) string { return replace(text, `(?m)^(.+)$`, with) }

// asDynamo takes the ranks out of SGLang's prefix, as Dynamo's logger does.
func asDynamo(text string) string {
	const prefix = `(?m)^\[(\S+) ([\d:.]+)[^\]]*\]`
	return replace(text, prefix, "\x1b[2m${1}T${2}Z\x1b[0m \x1b[32m INFO\x1b[0m scheduler.log:")
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s is %g, want %g within %g%%", what, got, want, 100*tolerance)
	}
}

func warned(f *estimate.Fitted, code warn.Code) bool {
	return slices.ContainsFunc(f.Warnings, func(w record.Warning) bool { return w.Code == string(code) })
}

func wantNotes(t *testing.T, f *estimate.Fitted, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if notes := strings.Join(f.Notes, "\n"); !strings.Contains(notes, phrase) {
			t.Errorf("no %q in:\n%s", phrase, notes)
		}
	}
}

// wantKeys checks that each KEY=VALUE is so already: setting it changes nothing.
func wantKeys(t *testing.T, d *deploy.Deployment, sets ...string) {
	t.Helper()
	for _, set := range sets {
		with, err := d.With(set)
		if err != nil || !slices.Equal(config.JSON(with), config.JSON(d)) {
			t.Errorf("want %s (%v) in:\n%s", set, err, config.YAML(d))
		}
	}
}
