package fit

import (
	"fmt"
	"slices"
	"testing"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

const rateKey = "prefill.tokens_per_s"

func intervalOf(t *testing.T, f *estimate.Fitted, key string) [2]float64 {
	t.Helper()
	i := slices.IndexFunc(f.Estimates, func(e estimate.Estimate) bool { return e.Key == key })
	if i < 0 {
		t.Fatalf("no estimate of %s in %+v", key, f.Estimates)
	}
	return *f.Estimates[i].Interval
}

func mustPredict(t *testing.T, load string, d *deploy.Deployment) *sim.Prediction {
	t.Helper()
	p, err := sim.Predict(t.Context(), mustScenario(t, "%s", load), d, sim.PredictOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOneLengthCannotTellLatencyFromPrefill(t *testing.T) {
	const long = `streams: [{arrivals: {size: 1}, prompt_tokens: 4000, output_tokens: 1}]`
	truth := mustDeployment(t, "engine=sglang prefill.tokens_per_s=30000 frontend.latency=1ms fit.drift=2%")
	s := mustScenario(t, `streams: [{arrivals: {type: poisson, rate: 20, count: 120},
  prompt_tokens: 100, output_tokens: 1}]`)
	for seed := range uint64(4) {
		f := mustFit(t, nil, measure(t, s, truth, seed))
		if rate := intervalOf(t, f, rateKey); !holds(rate, 30000) {
			t.Errorf("seed %d: the rate's interval is %v", seed, rate)
		}
		if !slices.Contains(f.Unpinned, rateKey) || !warned(f.Warnings, warn.UnpinnedCost) {
			t.Errorf("seed %d: unpinned are %v, with warnings %v", seed, f.Unpinned, f.Warnings)
		}
		if f.Deployment.Fit.Quality == deploy.GoodFit {
			t.Errorf("seed %d: the fit is good", seed)
		}
		if p := mustPredict(t, long, f.Deployment); !holds(p.Interval.TTFTMean, 0.001+4000.0/30000) {
			t.Errorf("seed %d: a long prompt gets %v:\n%s", seed, p.Interval.TTFTMean, f.Deployment.YAML("."))
		}
	}
}

func TestARateThatNoGPUReachesIsPoor(t *testing.T) {
	s := mustScenario(t, "%s", mixedLoad)
	run := measure(t, s, mustDeployment(t, "engine=vllm prefill.tokens_per_s=400000 decode.step=10ms"), 1)
	const large = "model=llama-3.1-70b gpu=h100-sxm tp=2"
	for known, impossible := range map[string]bool{"engine=vllm": false, large: true} {
		f := mustFit(t, mustDeployment(t, known+knownPasses), run)
		if poor := f.Deployment.Fit.Quality == deploy.PoorFit; poor != impossible ||
			warned(f.Warnings, warn.ImpossibleRate) != impossible {
			t.Errorf("with %s the fit is %s: %v", known, f.Deployment.Fit.Quality, f.Warnings)
		}
	}
}

// Each run has its own prompt length and speed. A curve through all of them has no error.
func TestTheGradeIsThatOfWhatWasLeftOut(t *testing.T) {
	var runs []*record.Run
	for tokens, rate := range map[int]string{500: "2000", 2000: "6000", 8000: "5000"} {
		s := mustScenario(t, `streams: [{arrivals: {type: constant, rate: 0.2, count: 40},
  prompt_tokens: %d, output_tokens: 1}]`, tokens)
		runs = append(runs, measure(t, s, mustDeployment(t, "engine=vllm prefill.tokens_per_s="+rate), 1))
	}
	slices.SortFunc(runs, func(a, b *record.Run) int { return a.Requests[0].PromptTokens - b.Requests[0].PromptTokens })
	f := mustFit(t, nil, runs...)
	for _, r := range f.Runs {
		if offBy(r.Fitted.TTFT.Mean, r.Measured.TTFT.Mean) > 0.05 {
			t.Fatalf("the fit misses its own runs, so the test shows nothing:\n%s", f.Deployment.YAML("."))
		}
	}
	if info := f.Deployment.Fit; info.Quality == deploy.GoodFit || info.MeanError < 0.1 {
		t.Errorf("the fit is %s, with an error of %g", info.Quality, info.MeanError)
	}
}

func TestIntervalsWidenAwayFromTheEvidence(t *testing.T) {
	const load = `streams: [{arrivals: {type: closed, concurrency: 4, count: 40},
  prompt_tokens: %d, output_tokens: 50}]`
	d := mustDeployment(t, plainCosts+"engine=vllm fit.quality=good fit.mean_error=2% "+
		"fit.min_prompt_tokens=500 fit.max_prompt_tokens=4000")
	span := func(tokens int) float64 {
		interval := mustPredict(t, fmt.Sprintf(load, tokens), d).Interval.TTFTMean
		return interval[1] / interval[0]
	}
	if near, far := span(2000), span(60000); near < 1.05 || near > 1.1 || far < 2 {
		t.Errorf("the interval spans %.2f times near the evidence, and %.2f times far from it", near, far)
	}
}

// Every draw of a burst rejects the same number, and a real server does not.
func TestAShareNeverHasAPointForItsInterval(t *testing.T) {
	d := mustDeployment(t, plainCosts+"engine=sglang max_queued_requests=20 fit.quality=good fit.mean_error=2%")
	p := mustPredict(t, `streams: [{arrivals: {size: 100}, prompt_tokens: 4000, output_tokens: 1}]`, d)
	if r := p.Interval.RejectedRate; r[0] > p.RejectedRate-0.03 || r[1] < p.RejectedRate+0.03 {
		t.Errorf("%g is rejected, in %v", p.RejectedRate, r)
	}
}

func TestFitBehindARoutersQueue(t *testing.T) {
	const router = "router.max_concurrent_requests=4 router.queue_size=100 router.queue_timeout=2s"
	s := mustScenario(t, `streams: [{arrivals: {type: poisson, rate: 6, duration: 40s},
  prompt_tokens: 1000, output_tokens: 20}]`)
	run := measure(t, s, mustDeployment(t, "engine=sglang prefill.tokens_per_s=3000 decode.step=10ms "+router), 1)
	wantKeys(t, mustFit(t, mustDeployment(t, router), run).Deployment, within{rateKey, 3000, 0.01},
		within{key: "frontend.latency"}, within{key: "waiting_timeout"}, within{key: "max_queued_requests"})

	// Without the router's keys it may find the rate or not, but it must not be sure of a wrong one.
	d := mustFit(t, nil, run).Deployment
	if offBy(d.Prefill.TokensPerS, 3000) > 0.1 && d.Fit.Quality != deploy.PoorFit {
		t.Errorf("fitted:\n%s", d.YAML("."))
	}
}
