package gate

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// steady is a run of n attempts, a second apart, on streams a and b in turn. change may spoil each.
func steady(n int, change func(i int, r *record.Request)) *record.Run {
	run := &record.Run{Meta: record.Meta{
		Kind: record.Measured, Complete: true, Fingerprint: "steady",
		Scenario: []byte(`{"streams": [{"name": "a", "arrivals": {"rate": 1, "count": 9}, "prompt_tokens": 1000, "output_tokens": 11},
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
	if got := strings.Join(titles, ", "); got != v.fail || r.Passed != (v.fail == "") || !strings.Contains(said.String(), v.says) {
		t.Errorf("%s: failed %q, want %q and the words %q in:\n%s", name, got, v.fail, v.says, &said)
	}
	if _, err := json.Marshal(r); err != nil {
		t.Errorf("%s: %v", name, err)
	}
}

func TestSLO(t *testing.T) {
	t.Parallel()
	const p99 = "slo.ttft_p99=1s "
	good := steady(200, nil)
	burst := func(i int, r *record.Request) {
		if r.Scheduled, r.Sent = 0, 0; i >= 6 {
			r.Outcome = record.Rejected
		}
	}
	for name, v := range map[string]verdict{
		"met":           {good, p99 + "slo.itl_p99=10ms slo.e2e_p99=1s slo.min_hit_rate=50% slo.min_goodput=100%", "", ""},
		"each time":     {good, "slo.ttft_mean=0.1s slo.ttft_p50=0.1s slo.ttft_p90=0.1s slo.ttft_p95=0.1s slo.ttft_p99=0.1s slo.itl_p99=9ms slo.e2e_p99=0.3s", "ttft_mean, ttft_p50, ttft_p90, ttft_p95, ttft_p99, itl_p99, e2e_p99", "above"},
		"hit rate":      {good, "slo.min_hit_rate=60%", "hit_rate", "below"},
		"hits unknown":  {steady(200, func(_ int, r *record.Request) { r.CachedTokens = -1 }), "slo.min_hit_rate=0%", "hit_rate", "--enable-cache-report"},
		"sheds":         {steady(200, every(4, record.Rejected)), p99, "rejected", "max_rejected"},
		"may shed":      {steady(200, every(4, record.Rejected)), p99 + "slo.max_rejected=25%", "", ""},
		"fails":         {steady(200, every(200, record.Failed)), p99 + "slo.max_rejected=25%", "failed", "max_failed"},
		"is given up":   {steady(200, every(50, record.Abandoned)), p99, "abandoned", ""},
		"goodput":       {steady(200, every(4, record.Failed)), p99 + "slo.min_goodput=80%", "goodput", "75%"},
		"near":          {steady(200, func(i int, r *record.Request) { r.TTFT *= time.Duration(1 + i/100) }), "slo.ttft_mean=310ms", "", "other side"},
		"one stream":    {steady(400, func(i int, r *record.Request) { r.TTFT *= time.Duration(1 + i%2) }), "streams.*.slo.ttft_p99=300ms", "ttft_p99 (b)", ""},
		"stream shed":   {steady(400, every(4, record.Rejected)), "slo.max_rejected=30% streams.a.slo.ttft_p50=1s", "rejected (a)", "50%"},
		"stream may":    {steady(400, every(4, record.Rejected)), p99 + "streams.a.slo.max_rejected=50%", "", ""},
		"stream silent": {steady(400, func(_ int, r *record.Request) { r.Stream = "a" }), "streams.b.slo.ttft_p50=1s", "served (b)", ""},
		"too small":     {steady(99, nil), p99 + "slo.ttft_p95=1s", "ttft_p99", "at least 100 ok attempts, and there are 99"},
		"shed to small": {steady(150, every(2, record.Rejected)), p99 + "slo.max_rejected=50%", "ttft_p99", "there are 75"},
		"whole burst":   {steady(100, burst), p99 + "slo.max_rejected=95%", "", ""},
		"small burst":   {steady(50, burst), p99 + "slo.max_rejected=95%", "ttft_p99", ""},
		"one token":     {steady(200, func(_ int, r *record.Request) { r.OutputTokens = 1 }), "slo.itl_p99=1s", "itl_p99", "raise output_tokens"},
		"empty":         {steady(0, nil), p99, "run_served", "empty"},
		"all warm-up":   {steady(200, func(_ int, r *record.Request) { r.Warmup = true }), p99, "run_served", "shorten warmup"},
		"all shed":      {steady(200, every(1, record.Rejected)), "slo.max_rejected=100%", "run_served", "no ok attempt"},
		"incomplete":    {with(steady(200, nil), func(r *record.Run) { r.Complete = false }), p99, "run_complete", "run it again"},
		"one shard":     {with(steady(200, nil), func(r *record.Run) { r.Shards = 2 }), p99, "run_complete", "merge"},
		"late client":   {steady(200, func(i int, r *record.Request) { r.Sent += time.Duration(i) * time.Millisecond }), p99, "run_on_time", "--shard"},
		"no ports":      {steady(200, func(_ int, r *record.Request) { r.Reason = record.ReasonClient }), p99, "run_on_time", "ports"},
		"free prefill": {with(steady(200, nil), func(r *record.Run) {
			r.Kind, r.Warnings = record.Predicted, []record.Warning{{Code: "no_prefill_rate"}}
		}), p99, "run_costed", ""},
	} {
		v.check(t, name, Options{})
	}
	if _, err := Evaluate(good, Options{}); !errors.Is(err, ErrNoLimits) {
		t.Errorf("with no limits: %v", err)
	}
}

func TestBaseline(t *testing.T) {
	t.Parallel()
	scaled := func(factor float64) *record.Run {
		return steady(400, func(_ int, r *record.Request) {
			r.TTFT = time.Duration(factor * float64(r.TTFT))
			r.E2E = r.TTFT + 100*time.Millisecond
		})
	}
	imported := func(change func(int, *record.Request)) *record.Run {
		return with(steady(400, change), func(r *record.Run) { r.Fingerprint, r.Scenario = "", nil })
	}
	for name, v := range map[string]verdict{
		"equal":       {run: scaled(1)},
		"faster":      {run: scaled(0.5)},
		"tolerated":   {run: scaled(1.04)},
		"slower":      {run: scaled(1.15), fail: "prefill_rate, ttft_mean, ttft_p99, ttft_mean (a), ttft_p99 (a), ttft_mean (b), ttft_p99 (b)"},
		"slow decode": {run: steady(400, func(i int, r *record.Request) { r.E2E += time.Duration(i%2) * 30 * time.Millisecond }), fail: "itl_mean, itl_mean (b)"},
		"sheds":       {run: steady(400, every(20, record.Rejected)), fail: "rejected, rejected (a)"},
		"one outage": {run: steady(400, func(i int, r *record.Request) {
			if i >= 100 && i < 110 {
				r.Outcome = record.Failed
			}
		}), fail: "failed, failed (a), failed (b)"},
		"cache lost":     {run: steady(400, func(_ int, r *record.Request) { r.CachedTokens = 400 }), fail: "hit_rate, hit_rate (a), hit_rate (b)"},
		"cache better":   {run: steady(400, func(_ int, r *record.Request) { r.CachedTokens = 900 }), says: "more in the cache"},
		"too few":        {run: steady(19, nil), fail: "comparable_size", says: "at least 20"},
		"other scenario": {run: with(scaled(1), func(r *record.Run) { r.Fingerprint = "other" }), fail: "same_workload", says: "--allow-different"},
		"predicted":      {run: with(scaled(1), func(r *record.Run) { r.Kind = record.Predicted }), says: "baseline's is measured"},
		"like import":    {run: imported(nil), says: "names no scenario"},
		"other lengths":  {run: imported(func(_ int, r *record.Request) { r.PromptTokens = 600 }), fail: "same_workload", says: "prompts average 1000"},
		"other rate":     {run: imported(func(_ int, r *record.Request) { r.Scheduled *= 2; r.Sent *= 2 }), fail: "same_workload", says: "requests a second"},
	} {
		v.check(t, name, Options{Baseline: scaled(1), Tolerance: DefaultTolerance})
	}
	verdict{run: scaled(1), fail: "baseline_complete"}.check(t, "poor baseline", Options{Baseline: with(scaled(1), func(r *record.Run) { r.Complete = false })})
}

// A fleet is never without a waiting request, which must not pass for a queue that magnifies drift.
func TestBusyFleetGetsNoQueueAllowance(t *testing.T) {
	t.Parallel()
	s := scenario(t, "streams: [{arrivals: {rate: 60, count: 2000}, prompt_tokens: 1000, output_tokens: 4}]")
	run, base := measure(t, s, server(t, 1.4, "replicas=16"), 1, 1), measure(t, s, server(t, 1, "replicas=16"), 1, 2)
	verdict{run: run, fail: "ttft_mean, ttft_p99"}.check(t, "fleet", Options{Baseline: base, Tolerance: DefaultTolerance})
}

func TestAbandonedWorkCountsInThePrefillRate(t *testing.T) {
	t.Parallel()
	s := scenario(t, "{client: {timeout: 2s}, streams: [{arrivals: {rate: 12, count: 150}, prompt_tokens: 1200, output_tokens: 4}]}")
	run := measure(t, s, server(t, 1), 1, 1)
	r, err := Evaluate(run, Options{Baseline: run})
	if err != nil {
		t.Fatal(err)
	}
	lost := run.Summary(record.Targets{}).AbandonedRate
	i := slices.IndexFunc(r.Checks, func(c Check) bool { return c.Name == "prefill_rate" })
	if lost < 0.1 || i < 0 || math.Abs(*r.Checks[i].Value/9500-1) > 0.15 {
		t.Errorf("with %.2f abandoned, want a rate near 9,500 in %+v", lost, r.Checks)
	}
}

func TestQuantilesAreThoseOfTheSummary(t *testing.T) {
	t.Parallel()
	run := measure(t, scenario(t, "streams: [{arrivals: {rate: 7, count: 333}, prompt_tokens: 1200, output_tokens: 4}]"), server(t, 1), 1, 1)
	want := run.Summary(record.Targets{}).TTFT
	for percent, want := range map[int]float64{50: want.P50, 90: want.P90, 95: want.P95, 99: want.P99} {
		if got := attemptsOf(run).quantile(mostBlocks, percent, ttft).observed(mostBlocks); got != want {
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
