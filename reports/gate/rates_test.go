package gate

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

var (
	trials    = flag.Int("trials", 25, "comparisons in each cell of TestErrorRates")
	requests  = flag.Int("requests", 1000, "requests in each of its runs")
	pooled    = flag.Int("baselines", 3, "baselines in each gate of TestPooledErrorRates")
	firstSeed = flag.Uint64("seed", 0, "chooses its trials")
	runDrift  = flag.String("drift", "1%", "standard deviation of its server's speed between runs")
)

// server prefills 1,000 tokens in about 0.1 s. Its speed wanders by 5% from one
// second to the next, and differs between runs.
func server(t testing.TB, slowdown float64, sets ...string) *model.Deployment {
	t.Helper()
	d, err := model.LoadDeployment("", append([]string{
		fmt.Sprintf("prefill={tokens_per_s: %g, overhead: %gms, attention_tokens: 40000, chunk_tokens: 4096}",
			10_000/slowdown, 5*slowdown),
		"decode={step: 8ms, per_request: 50us}", "frontend.latency=3ms", "overlap=true", "max_running_requests=64",
		"fit={drift: 5%, drift_period: 1s, run_drift: " + *runDrift + "}",
	}, sets...)...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func scenario(t testing.TB, text string) *scenarios.Scenario {
	t.Helper()
	s, err := scenarios.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// measure stands in for `run`. The seed fixes the load, and the day the server's noise.
// As the simulator has one seed for both, the load is drawn first and then replayed.
func measure(t testing.TB, s *scenarios.Scenario, d *model.Deployment, seed, day uint64) *record.Run {
	t.Helper()
	streams := make([]scenarios.Replayed, len(s.Streams))
	for driver := s.Start(scenarios.Draw{Seed: seed}); ; {
		if _, more := driver.Peek(); !more {
			break
		}
		a := driver.Pop()
		stream := &streams[a.Stream]
		stream.Name = s.Streams[a.Stream].Name
		stream.Entries = append(stream.Entries, scenarios.Entry{
			At: a.At, Prompt: slices.Clone(a.Prompt), PromptTokens: a.PromptTokens, OutputTokens: a.OutputTokens,
		})
		driver.Done(a, a.At, scenarios.Result{OK: true})
	}
	text, _ := s.MarshalJSON()
	run := &record.Run{Meta: record.Meta{
		Kind: record.Measured, Name: "test", Complete: true, Seed: seed, Scenario: text, Fingerprint: s.Fingerprint(),
		Server: record.Server{ // what SGLang says of itself
			Engine: model.SGLang, ChunkTokens: d.Prefill.ChunkTokens, Overlap: &d.Overlap,
			MaxQueuedRequests: d.MaxQueuedRequests, MaxRunningRequests: d.MaxRunningRequests,
		},
	}}
	keep := func(r *record.Request) { run.Requests = append(run.Requests, *r) }
	trial := model.Trial{Seed: day, Uncertain: true, Record: keep}
	if _, err := model.Simulate(s.Replay(streams), d, trial); err != nil {
		t.Error(err)
	}
	slices.SortFunc(run.Requests, func(a, b record.Request) int { return cmp.Compare(a.Seq, b.Seq) })
	return run
}

var loads = []struct{ name, arrivals, limit string }{
	{"moderate", "rate: 4, count", "0"},
	{"near capacity", "rate: 6.5, count", "0"},
	{"overload, shedding", "rate: 10, count", "16"},
	{"overload, no limit", "rate: 10, count", "0"},
	{"burst", "size", "0"},
}

// cell is one of the loads, with the run on the baseline's seed or on another.
type cell struct {
	load      int
	otherSeed uint64 // 0 or 1
}

func cells() (all []cell) {
	for load := range loads {
		all = append(all, cell{load, 0}, cell{load, 1})
	}
	return all
}

func (c cell) String() string {
	return loads[c.load].name + []string{", same seed", ", other seed"}[c.otherSeed]
}

func (c cell) scenario(t *testing.T) *scenarios.Scenario {
	t.Helper()
	return scenario(t, fmt.Sprintf("streams: [{arrivals: {%s: %d}, output_tokens: 32, "+
		"prompt_tokens: {dist: lognormal, median: 1000, p99: 4000}}]", loads[c.load].arrivals, *requests))
}

func (c cell) seedOf(trial int) uint64 {
	return *firstSeed<<40 + uint64(c.load)<<32 + uint64(trial)<<4 + c.otherSeed<<3
}

// failures counts the gates that failed, and the checks that failed them.
type failures struct {
	gates int
	by    map[string]int
}

func (f *failures) add(r *Result) {
	if !r.Passed {
		f.gates++
	}
	for _, c := range r.Failures() {
		f.by[c.Name]++
	}
}

// gate makes so many baselines. It holds to each a run of every server whose prefill is slower by one of the factors.
func (c cell) gate(t *testing.T, trials int, slowdowns []float64, sets ...string) []failures {
	t.Helper()
	load := loads[c.load]
	s, seedOf := c.scenario(t), c.seedOf
	sets = append(sets, "max_queued_requests="+load.limit)
	usual := server(t, 1, sets...)
	baselines := make([]*record.Run, trials)
	parallel.For(trials, func(i int) { baselines[i] = measure(t, s, usual, seedOf(i), seedOf(i)) })

	var all []failures
	for day, slowdown := range slowdowns {
		d, results := server(t, slowdown, sets...), make([]*Result, trials)
		errs := make([]error, trials)
		parallel.For(trials, func(i int) {
			run := measure(t, s, d, seedOf(i)+c.otherSeed, seedOf(i)+uint64(day)+1)
			results[i], errs[i] = Evaluate(run, Options{Baseline: baselines[i], Tolerance: DefaultTolerance})
		})
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
		found := failures{by: map[string]int{}}
		for _, r := range results {
			found.add(r)
		}
		all = append(all, found)
	}
	return all
}

// The error rates that the gate is to keep, on each load.
const (
	mostFalseAlarms = 0.02
	mostMisses      = 0.05
)

// disproves reports whether so many errors in n trials would come from that rate under one time in a hundred.
func disproves(wrong, n int, rate float64) bool {
	return distuv.Binomial{N: float64(n), P: rate}.Survival(float64(wrong-1)) < 0.01
}

// TestErrorRates gates equal servers, and servers whose prefill takes 15% longer. With -v and more -trials it prints
// the table in docs/gates.md.
//
// One cell has too few trials to show a rate, and fails only if it disproves one. All together must keep the rates,
// with no allowance.
func TestErrorRates(t *testing.T) {
	t.Parallel()
	var alarms, misses, pairs int
	for _, c := range cells() {
		found := c.gate(t, *trials, []float64{1, 1.15})
		equal, slower := found[0], found[1]
		missed := *trials - slower.gates
		t.Logf("%v: %d false alarms %v, %d detected %v, of %d",
			c, equal.gates, equal.by, slower.gates, slower.by, *trials)
		if disproves(equal.gates, *trials, mostFalseAlarms) || disproves(missed, *trials, mostMisses) {
			t.Errorf("%v: want at most 2%% false alarms and 5%% misses", c)
		}
		alarms += equal.gates
		misses += missed
		pairs += *trials
	}
	t.Logf("in all: %d false alarms and %d misses in %d pairs", alarms, misses, pairs)
	if float64(alarms) > mostFalseAlarms*float64(pairs) || float64(misses) > mostMisses*float64(pairs) {
		t.Error("want at most 2% false alarms and 5% misses")
	}
}

// Equal servers and much slower ones lie far from the gate's limits, so errors are rare even if the limits are wrong.
// This pins the limits from both sides. A server that is slower by just the tolerance has only the allowance for noise
// to save it, and one that is slower by twice that must mostly fail.
func TestTheLimitsLieJustBeyondTheTolerance(t *testing.T) {
	t.Parallel()
	const (
		perCell = 10
		// These seeds give 4% and 86%. Half the allowance for noise gives 20%, and one and a half times it 58%.
		mostAtTolerance = 0.12
		leastAtTwice    = 0.72
	)
	var tolerated, beyond, pairs int
	for _, c := range cells() {
		found := c.gate(t, perCell, []float64{1 + DefaultTolerance, 1 + 2*DefaultTolerance}, "fit.run_drift=0%")
		tolerated += found[0].gates
		beyond += found[1].gates
		pairs += perCell
	}
	if float64(tolerated) > mostAtTolerance*float64(pairs) || float64(beyond) < leastAtTwice*float64(pairs) {
		t.Errorf("of %d servers, %d failed that were slower by the tolerance, and %d that were slower by twice that",
			pairs, tolerated, beyond)
	}
}
