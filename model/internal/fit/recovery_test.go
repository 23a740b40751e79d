package fit

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

var trials = flag.Int("trials", 3, "random servers in the recovery tests; the published figures use 200")

func randomServer(rng *rand.Rand) *deploy.Deployment {
	between := func(low, high float64) float64 { return low * math.Pow(high/low, rng.Float64()) }
	engine := rng.IntN(2)
	d := &deploy.Deployment{
		Engine:   []string{deploy.SGLang, deploy.VLLM}[engine],
		Frontend: deploy.Frontend{Latency: time.Duration(between(1e6, 2e7))},
		Prefill: deploy.Prefill{
			TokensPerS: between(2000, 40000), Overhead: time.Duration(between(2e6, 3e7)),
			AttentionTokens: rng.IntN(2) * int(between(2e4, 2e5)), ChunkTokens: 2048 << rng.IntN(3),
		},
		Decode: deploy.Decode{Step: time.Duration(between(5e6, 3e7)), PerRequest: time.Duration(between(2e4, 3e5))},
	}
	d.Overlap = engine == 0 && rng.IntN(2) == 0
	if limit := 4 + rng.IntN(28); rng.IntN(3) == 0 {
		d.Router.MaxConcurrentRequests = limit
	} else {
		d.MaxQueuedRequests = limit
	}
	return d
}

// poisson offers about n requests at that share of what d's prefill could serve.
func poisson(t testing.TB, d *deploy.Deployment, load float64, n int) *scenarios.Scenario {
	const meanPrompt = 4100
	rate := load * d.Prefill.TokensPerS / meanPrompt
	return mustScenario(t, `streams: [{arrivals: {type: poisson, rate: %g, duration: %.0fs},
  prompt_tokens: {dist: uniform, min: 200, max: 8000}, output_tokens: {dist: uniform, min: 4, max: 40}}]`,
		rate, float64(n)/rate)
}

// calibration measures d with lone requests, at two moderate loads and in overload.
func calibration(t testing.TB, d *deploy.Deployment, seed uint64) (runs []*record.Run) {
	sweep := mustScenario(t, `streams: [{arrivals: {type: constant, rate: 0.02, duration: 1500s},
  prompt_tokens: {dist: exponential, mean: 4000}, output_tokens: 32}]`)
	loads := []*scenarios.Scenario{sweep, poisson(t, d, 0.4, 80), poisson(t, d, 0.8, 80), poisson(t, d, 2.5, 200)}
	for i, s := range loads {
		runs = append(runs, measure(t, s, d, seed*100+uint64(i)))
	}
	return runs
}

func sameLimit(a, b *deploy.Deployment) bool {
	return a.MaxQueuedRequests == b.MaxQueuedRequests && a.MaxQueuedTokens == b.MaxQueuedTokens && a.Router == b.Router
}

func TestRecoveryOfSteadyServers(t *testing.T) {
	var worst float64
	missed := 0
	for seed := range uint64(*trials) {
		truth := randomServer(rand.New(rand.NewPCG(seed, 1)))
		got := mustFit(t, nil, calibration(t, truth, seed)...).Deployment
		off := offBy(got.Prefill.TokensPerS, truth.Prefill.TokensPerS)
		worst = max(worst, off)
		if off > 0.02 || !sameLimit(got, truth) {
			missed++
			t.Logf("seed %d: the rate is off by %.1f%%\ntruth:\n%s\nfitted:\n%s",
				seed, 100*off, truth.YAML("."), got.YAML("."))
		}
	}
	t.Logf("%d servers: %d missed, and the rate is off by %.2f%% at worst", *trials, missed, 100*worst)
	if 100*missed > *trials { // the search is local, and docs/accuracy.md gives its rate of misses
		t.Error("over 1% of the fits missed")
	}
}

// share is how often something held.
type share struct{ held, of float64 }

func (s *share) count(held bool) {
	s.of++
	if held {
		s.held++
	}
}

func (s share) value() float64 { return s.held / s.of }

func holds(bounds [2]float64, v float64) bool { return bounds[0] <= v && v <= bounds[1] }

// recovery adds up how well the fits of drifting servers did.
type recovery struct {
	p99, rejected        share // the predicted interval holds a fresh run's figure
	rate, nearRate       share // the rate's interval holds the true one; the rate is within 2%
	limit                share
	rateWidth            float64 // of its intervals, as shares of the rate
	trueDrift, seenDrift float64
}

// freshRuns is the number of runs of each true server that a prediction is held to.
// A run costs far less than a fit, so even a few fits show a wrong coverage.
const freshRuns = 20

func (r *recovery) add(t *testing.T, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 2))
	truth := randomServer(rng)
	truth.Fit = deploy.FitInfo{
		RunDrift: 0.02 * rng.Float64(), Drift: 0.04 * rng.Float64(), DriftPeriod: 5 * time.Second,
	}
	fitted := mustFit(t, nil, calibration(t, truth, seed)...)

	rate := fitted.Estimates[slices.IndexFunc(fitted.Estimates, func(e estimate.Estimate) bool {
		return e.Key == cost.Token.Key()
	})]
	r.rate.count(holds(*rate.Interval, truth.Prefill.TokensPerS))
	r.nearRate.count(offBy(rate.Value, truth.Prefill.TokensPerS) <= 0.02)
	r.limit.count(sameLimit(fitted.Deployment, truth))
	r.rateWidth += (rate.Interval[1] - rate.Interval[0]) / rate.Value
	r.trueDrift += math.Hypot(truth.Fit.Drift, truth.Fit.RunDrift)
	r.seenDrift += math.Hypot(fitted.Deployment.Fit.Drift, fitted.Deployment.Fit.RunDrift)

	unseen := poisson(t, truth, 0.7+1.3*rng.Float64(), 300)
	p, err := sim.Predict(t.Context(), unseen, fitted.Deployment, sim.PredictOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range uint64(freshRuns) {
		fresh := measure(t, unseen, truth, 1e6+seed*freshRuns+i).Summary(record.Targets{})
		r.p99.count(holds(p.Interval.TTFTP99, fresh.TTFT.P99))
		r.rejected.count(holds(p.Interval.RejectedRate, fresh.RejectedRate))
	}
}

// An interval must hold the truth, and an endless one would. So their widths are
// held too, and so is the drift from which predictions draw.
func TestRecoveryOfDriftingServers(t *testing.T) {
	var r recovery
	for seed := range uint64(*trials) {
		r.add(t, seed)
	}
	for _, c := range []struct {
		what   string
		got    float64
		bounds [2]float64
	}{
		{"share of fresh runs with p99 TTFT in its interval", r.p99.value(), [2]float64{0.8, 0.99}},
		{"share of fresh runs with the rejected share in its interval", r.rejected.value(), [2]float64{0.8, 0.99}},
		{"share of servers with the rate in its interval", r.rate.value(), [2]float64{0.6, 1}},
		{"share of servers with the rate within 2%", r.nearRate.value(), [2]float64{0.3, 1}},
		{"share of servers with the exact limit", r.limit.value(), [2]float64{0.99, 1}},
		{"mean relative width of the rate's interval", r.rateWidth / float64(*trials), [2]float64{0.02, 0.1}},
		// A block may span several of the true periods, whose speeds then average out.
		{"fitted drift over the true one", r.seenDrift / r.trueDrift, [2]float64{0.4, 1.2}},
	} {
		if t.Logf("%s: %.3f", c.what, c.got); !holds(c.bounds, c.got) {
			t.Errorf("%s: %.3f is not in %v", c.what, c.got, c.bounds)
		}
	}
}

func BenchmarkFit10000(b *testing.B)  { benchmarkFit(b, 10_000) }
func BenchmarkFit100000(b *testing.B) { benchmarkFit(b, 100_000) }

func benchmarkFit(b *testing.B, requests int) {
	b.Helper()
	truth := randomServer(rand.New(rand.NewPCG(1, 1)))
	truth.Fit.Drift = 0.03
	run := measure(b, poisson(b, truth, 0.9, requests), truth, 1)
	run.Server = record.Server{} // the widest search
	for b.Loop() {
		mustFit(b, nil, run)
	}
}
