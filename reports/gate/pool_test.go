package gate

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/record"
)

// days are runs of one stream whose TTFTs are so many times as long, a day apart.
func days(factors ...float64) (runs []*record.Run) {
	for day, factor := range factors {
		run := scaled(factor)
		run.Start = time.Unix(int64(day)*86400, 0)
		for i := range run.Requests {
			run.Requests[i].Stream = "a"
		}
		runs = append(runs, run)
	}
	return runs
}

func TestSeveralBaselines(t *testing.T) {
	t.Parallel()
	const slower = "prefill_rate, prefill_rate_trend, ttft_mean, ttft_mean_trend, ttft_p99"
	for name, c := range map[string]struct {
		factors    []float64 // the last is the run's
		fail, says string
	}{
		"equal":                {[]float64{1, 1, 1, 1}, "", ""},
		"slower":               {[]float64{1, 1.01, 0.99, 1, 1, 1.15}, slower, "the baselines'"},
		"not only the last":    {[]float64{1, 1, 1, 1, 1.2, 1.2}, slower, "far from the others"},
		"an unsteady server":   {[]float64{1.06, 0.94, 1.05, 0.95, 1, 1.1}, "", "within what noise can do"},
		"one fast day":         {[]float64{1, 1, 1, 0.9, 1.01}, "", ""},
		"4% a day":             {[]float64{1, 1.04, 1.08, 1.125}, "prefill_rate_trend, ttft_mean_trend", "3 runs ago"},
		"a slide that is over": {[]float64{1, 1.04, 1.08, 1}, "", ""},
	} {
		runs := days(c.factors...)
		run, baselines := runs[len(runs)-1], runs[:len(runs)-1]
		slices.Reverse(baselines) // their times give the order
		o := Options{Baselines: baselines, Tolerance: DefaultTolerance}
		verdict{run: run, fail: c.fail, says: c.says}.check(t, name, o)
	}
	runs := days(1, 1, 1)
	runs[1].Complete = false
	verdict{run: runs[2], fail: "baseline_2_complete"}.check(t, "one is poor", Options{Baselines: runs[:2]})
}

func TestAServerThatDoesLessFails(t *testing.T) {
	t.Parallel()
	replies := func(change func(i int, r *record.Request)) *record.Run {
		return steady(400, func(i int, r *record.Request) {
			r.Stream, r.Answer, r.CalledTool = "a", r.TTFT, true
			change(i, r)
		})
	}
	for name, v := range map[string]verdict{
		"the same": {run: replies(func(int, *record.Request) {})},
		"short": {fail: "output_tokens", says: "2 tokens against",
			run: replies(func(_ int, r *record.Request) { r.OutputTokens, r.E2E = 2, r.TTFT+10*time.Millisecond })},
		"no answer": {run: replies(func(i int, r *record.Request) { r.Unanswered = i%10 == 0 }), fail: "unanswered"},
		"malformed": {run: replies(func(i int, r *record.Request) { r.Malformed = i%10 == 0 }), fail: "malformed"},
		"no calls":  {run: replies(func(i int, r *record.Request) { r.CalledTool = i%2 == 0 }), fail: "tool_calls"},
		"buffered":  {run: replies(func(_ int, r *record.Request) { r.Buffered = true }), fail: "run_streamed"},
	} {
		v.check(t, name, Options{Baseline: replies(func(int, *record.Request) {}), Tolerance: DefaultTolerance})
	}
}

// history gates the last of a series of runs against the others. Each server's prefill takes so many times as long.
func (c cell) history(t *testing.T, trials int, slowdowns ...float64) failures {
	t.Helper()
	s, sets := c.scenario(t), []string{"max_queued_requests=" + loads[c.load].limit}
	results := make([]*Result, trials)
	parallel.For(trials, func(trial int) {
		var runs []*record.Run
		for day, slowdown := range slowdowns {
			seed := c.seedOf(trial) << 4
			d := server(t, slowdown, sets...)
			runs = append(runs, measure(t, s, d, seed+c.otherSeed*uint64(day), seed+uint64(day)))
		}
		last := len(runs) - 1
		results[trial], _ = Evaluate(runs[last], Options{Baselines: runs[:last], Tolerance: DefaultTolerance})
	})
	found := failures{by: map[string]int{}}
	for _, r := range results {
		found.add(r)
	}
	return found
}

// TestPooledErrorRates is TestErrorRates with several baselines, and also with a slide of 4% a day for three days.
func TestPooledErrorRates(t *testing.T) {
	t.Parallel()
	trials := max(*trials/12, 1)
	before := slices.Repeat([]float64{1}, *pooled)
	slide := append(slices.Clone(before[:max(*pooled-2, 1)]), 1.04, 1.04*1.04, 1.04*1.04*1.04)
	var alarms, misses, slides, gates int
	by := map[string]int{}
	for _, c := range cells() {
		equal := c.history(t, trials, append(slices.Clone(before), 1)...)
		for name, n := range equal.by {
			by[name] += n
		}
		alarms += equal.gates
		misses += trials - c.history(t, trials, append(slices.Clone(before), 1.15)...).gates
		slides += trials - c.history(t, trials, slide...).gates
		gates += trials
	}
	found := fmt.Sprintf("of %d: %d false alarms %v, %d slowdowns and %d slides missed",
		gates, alarms, by, misses, slides)
	if t.Log(found); disproves(alarms, gates, mostFalseAlarms) || disproves(max(misses, slides), gates, mostMisses) {
		t.Error("want at most 2% false alarms and 5% misses")
	}
}
