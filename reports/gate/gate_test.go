package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// steady is a run of n attempts, a second apart, on streams a and b in turn. change may spoil each.
func steady(n int, change func(i int, r *record.Request)) *record.Run {
	run := &record.Run{Meta: record.Meta{
		Kind: record.Measured, Complete: true, Fingerprint: "steady",
		Scenario: []byte(`{"streams": [
			{"name": "a", "arrivals": {"rate": 1, "count": 9}, "prompt_tokens": 1000, "output_tokens": 11},
			{"name": "b", "arrivals": {"rate": 1, "count": 9}, "prompt_tokens": 1000, "output_tokens": 11}]}`),
	}}
	for i := range n {
		at, ttft := time.Duration(i)*time.Second, time.Duration(200+i%7)*time.Millisecond
		r := record.Request{
			Seq: i, Stream: "ab"[i%2:][:1], Scheduled: at, Sent: at, TTFT: ttft, E2E: ttft + 100*time.Millisecond,
			PromptTokens: 1000, OutputTokens: 11, CachedTokens: 500, Final: true,
		}
		if change != nil {
			change(i, &r)
		}
		run.Requests = append(run.Requests, r)
	}
	return run
}

func every(n int, outcome record.Outcome) func(int, *record.Request) {
	return func(i int, r *record.Request) {
		if i%n == 0 {
			r.Outcome, r.TTFT = outcome, 0
		}
	}
}

func with(run *record.Run, change func(*record.Run)) *record.Run {
	change(run)
	return run
}

type verdict struct {
	run  *record.Run
	sets string
	fail string // the titles of the failed checks
	says string // in one of their messages, or in a warning
}

func (v verdict) check(t *testing.T, name string, o Options) {
	t.Helper()
	o.Sets = strings.Fields(v.sets)
	r, err := Evaluate(v.run, o)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	var titles []string
	var said strings.Builder
	for _, c := range r.Failures() {
		titles = append(titles, c.Title())
		said.WriteString(c.Message + "\n")
	}
	for _, w := range r.Warnings {
		said.WriteString(w.Message + "\n")
	}
	got := strings.Join(titles, ", ")
	if got != v.fail || r.Passed != (v.fail == "") || !strings.Contains(said.String(), v.says) {
		t.Errorf("%s: failed %q, want %q and the words %q in:\n%s", name, got, v.fail, v.says, &said)
	}
	if _, err := json.Marshal(r); err != nil {
		t.Errorf("%s: %v", name, err)
	}
}

func TestSLO(t *testing.T) {
	t.Parallel()
	const p99 = "slo.ttft_p99=1s "
	const tooTight = "slo.ttft_mean=0.1s slo.ttft_p50=0.1s slo.ttft_p90=0.1s slo.ttft_p95=0.1s slo.ttft_p99=0.1s " +
		"slo.itl_p99=9ms slo.e2e_p99=0.3s"
	burst := func(i int, r *record.Request) {
		if r.Scheduled, r.Sent = 0, 0; i >= 6 {
			r.Outcome = record.Rejected
		}
	}
	var (
		good       = steady(200, nil)
		shedding   = steady(400, every(4, record.Rejected))
		unreported = steady(200, func(_ int, r *record.Request) { r.CachedTokens = -1 })
		slowing    = steady(200, func(i int, r *record.Request) { r.TTFT *= time.Duration(1 + i/100) })
		slowB      = steady(400, func(i int, r *record.Request) { r.TTFT *= time.Duration(1 + i%2) })
		onlyA      = steady(400, func(_ int, r *record.Request) { r.Stream = "a" })
		oneToken   = steady(200, func(_ int, r *record.Request) { r.OutputTokens = 1 })
	)
	for name, v := range map[string]verdict{
		"met": {good, p99 + "slo.itl_p99=10ms slo.e2e_p99=1s slo.min_hit_rate=50% slo.min_goodput=100%", "", ""},
		"each time": {
			good, tooTight, "ttft_mean, ttft_p50, ttft_p90, ttft_p95, ttft_p99, itl_p99, e2e_p99", "above",
		},
		"hit rate":     {good, "slo.min_hit_rate=60%", "hit_rate", "below"},
		"hits unknown": {unreported, "slo.min_hit_rate=0%", "hit_rate", "--enable-cache-report"},
		"near":         {slowing, "slo.ttft_mean=310ms", "", "other side"},

		"sheds":       {shedding, p99, "rejected", "max_rejected"},
		"may shed":    {shedding, p99 + "slo.max_rejected=25%", "", ""},
		"fails":       {steady(200, every(200, record.Failed)), p99 + "slo.max_rejected=25%", "failed", "max_failed"},
		"is given up": {steady(200, every(50, record.Abandoned)), p99, "abandoned", ""},
		"goodput":     {steady(200, every(4, record.Failed)), p99 + "slo.min_goodput=80%", "goodput", "75%"},

		"one stream":    {slowB, "streams.*.slo.ttft_p99=300ms", "ttft_p99 (b)", ""},
		"stream shed":   {shedding, "slo.max_rejected=30% streams.a.slo.ttft_p50=1s", "rejected (a)", "50%"},
		"stream may":    {shedding, p99 + "streams.a.slo.max_rejected=50%", "", ""},
		"stream silent": {onlyA, "streams.b.slo.ttft_p50=1s", "served (b)", ""},

		"too small": {
			steady(99, nil), p99 + "slo.ttft_p95=1s", "ttft_p99", "at least 100 ok attempts, and there are 99",
		},
		"shed to small": {
			steady(150, every(2, record.Rejected)), p99 + "slo.max_rejected=50%", "ttft_p99", "there are 75",
		},
		"whole burst": {steady(100, burst), p99 + "slo.max_rejected=95%", "", ""},
		"small burst": {steady(50, burst), p99 + "slo.max_rejected=95%", "ttft_p99", ""},
		"one token":   {oneToken, "slo.itl_p99=1s", "itl_p99", "raise output_tokens"},
	} {
		v.check(t, name, Options{})
	}
	if _, err := Evaluate(good, Options{}); !errors.Is(err, ErrNoLimits) {
		t.Errorf("with no limits: %v", err)
	}
}

func TestEvidence(t *testing.T) {
	t.Parallel()
	const p99 = "slo.ttft_p99=1s "
	var (
		warmup  = steady(200, func(_ int, r *record.Request) { r.Warmup = true })
		late    = steady(200, func(i int, r *record.Request) { r.Sent += time.Duration(i) * time.Millisecond })
		allShed = steady(200, every(1, record.Rejected))
		noPorts = steady(200, func(_ int, r *record.Request) { r.Reason = record.ReasonClient })
		stopped = with(steady(200, nil), func(r *record.Run) { r.Complete = false })
		shard   = with(steady(200, nil), func(r *record.Run) { r.Shards = 2 })
		free    = with(steady(200, nil), func(r *record.Run) {
			r.Kind, r.Warnings = record.Predicted, []record.Warning{{Code: "no_prefill_rate"}}
		})
	)
	for name, v := range map[string]verdict{
		"empty":        {steady(0, nil), p99, "run_served", "empty"},
		"all warm-up":  {warmup, p99, "run_served", "shorten warmup"},
		"all shed":     {allShed, "slo.max_rejected=100%", "run_served", "no ok attempt"},
		"incomplete":   {stopped, p99, "run_complete", "run it again"},
		"one shard":    {shard, p99, "run_complete", "merge"},
		"late client":  {late, p99, "run_on_time", "--shard"},
		"no ports":     {noPorts, p99, "run_on_time", "ports"},
		"free prefill": {free, p99, "run_costed", ""},
	} {
		v.check(t, name, Options{})
	}
}

// endsAfter is a context that is done once it has been asked so many times.
type endsAfter struct {
	context.Context
	looks int
}

func (c *endsAfter) Err() error {
	if c.looks--; c.looks < 0 {
		return context.Canceled
	}
	return nil
}

// Steps that stop short must never leave a result with some of its checks missing.
func TestAGateThatIsCancelledAtAnyStepGivesNoResult(t *testing.T) {
	t.Parallel()
	run := steady(40, nil)
	o := Options{Baseline: run, Sets: []string{"slo.ttft_p50=1s"}}
	for looks := 0; ; looks++ {
		ctx := &endsAfter{t.Context(), looks}
		result, err := EvaluateContext(ctx, run, o)
		if finished := ctx.looks >= 0; finished {
			if err != nil || looks < len(result.Checks) {
				t.Errorf("it finished after only %d looks at its context, with the error %v", looks, err)
			}
			return
		}
		if result != nil || !errors.Is(err, context.Canceled) {
			t.Fatalf("cancelled after %d looks, it gave %v and %v", looks, result, err)
		}
	}
}

func TestQuantilesAreThoseOfTheSummary(t *testing.T) {
	t.Parallel()
	s := scenario(t, "streams: [{arrivals: {rate: 7, count: 333}, prompt_tokens: 1200, output_tokens: 4}]")
	run := measure(t, s, server(t, 1), 1, 1)
	want := run.Summary(record.Targets{}).TTFT
	for percent, want := range map[int]float64{50: want.P50, 90: want.P90, 95: want.P95, 99: want.P99} {
		f := figureNamed(fmt.Sprint("ttft_p", percent))
		got := f.statistic(attemptsOf(t, run), usualBlocks, record.Targets{}).Observed()
		if math.Abs(got-want) > 1e-12 {
			t.Errorf("p%d is %v, and the summary has %v", percent, got, want)
		}
	}
}

func BenchmarkEvaluateMillion(b *testing.B) {
	run := steady(1_000_000, nil)
	for b.Loop() {
		if _, err := Evaluate(run, Options{Baseline: run, Sets: []string{"slo.ttft_p99=1s"}}); err != nil {
			b.Fatal(err)
		}
	}
}

func attemptsOf(t *testing.T, run *record.Run) attempts {
	t.Helper()
	s, err := newSubject(t.Context(), "run", run)
	if err != nil {
		t.Fatal(err)
	}
	return s.all
}
