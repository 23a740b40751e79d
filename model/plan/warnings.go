package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/flags"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

const (
	// A count is a rough limit where the work of one request varies about as much as an exponential's, or that of a
	// full queue by a fifth. Both are standard deviations over the mean.
	wideRequestSpread = 0.9
	wideQueueSpread   = 0.2
)

type warnings []record.Warning

func (w *warnings) add(code warn.Code, format string, args ...any) {
	*w = append(*w, code.Newf(format, args...))
}

// pass adds those of another's warnings that are new.
func (w *warnings) pass(others []record.Warning) {
	for _, other := range others {
		if !slices.Contains(*w, other) {
			*w = append(*w, other)
		}
	}
}

func (f *findings) warnings(a *Advice, doubts []doubt) []record.Warning {
	w := warnings{}
	w.pass(f.given.Warnings())
	w.pass(f.caveats)
	// A plan gives no interval that rests on too few draws, and has its own words for a poor fit or an estimate.
	w = slices.DeleteFunc(w, func(w record.Warning) bool {
		return slices.Contains([]string{
			string(warn.FewReplications), string(warn.PoorFit), string(warn.EstimatedHardware),
		}, w.Code)
	})
	for _, d := range doubts {
		w.add(d.code, "%s %s", d.why, d.settle)
	}

	f.warnOfVerdict(&w, a)
	if f.searches() {
		f.warnOfLimit(&w, a.Queue)
		f.warnOfTokenBucket(&w)
		f.warnOfRetries(&w)
	}
	w.pass(f.curve.Warnings())
	if f.cache.Reason == hosttier.PoolUnknown {
		w.add(warn.DeviceTokensUnknown, "kv.device_tokens is not set, so this plan counts on a GPU cache without end: "+
			"real hit rates will be lower, and the limit may be too high")
	}
	if f.cache.Steps > 0 {
		w.pass(f.tier.Warnings(f.cache.Steps))
	}
	return w
}

func (f *findings) warnOfVerdict(w *warnings, a *Advice) {
	verdict := f.winner.Own().Verdict
	if !f.searches() {
		w.add(warn.NoTTFTTarget, "a limit needs a TTFT target: set slo.ttft_p99")
	}
	if missesOnlyUnstatedRejections(verdict) {
		w.add(warn.RejectionsUnbounded,
			"the SLO is missed only because it does not say how much may be rejected: set max_rejected")
	}
	// Samples that were lost to a miss come back with its remedy.
	lostToMiss := verdict.Missed() && f.Measurable
	if unmeasured, lacking := evaluate.Unmeasured(verdict); lacking && !lostToMiss {
		w.add(warn.TargetUnmeasured, "a gate cannot pass this run, as %s", evaluate.Need(unmeasured))
	}
	if !a.Feasible || a.Interval == nil {
		return
	}
	most := a.Interval.RejectedRate[1]
	for _, finding := range verdict {
		boundsAll := finding.Key == evaluate.MaxRejected && finding.Samples == a.Predicted.Requests
		if boundsAll && !finding.Meets(most, finding.Limit) {
			w.add(warn.Marginal,
				"the SLO holds narrowly: other draws of this scenario reject up to %s, and %s is allowed",
				units.Share(most), units.Share(finding.Limit))
			return
		}
	}
}

func missesOnlyUnstatedRejections(v slo.Verdict) bool {
	isOther := func(miss slo.Finding) bool { return miss.Key != evaluate.MaxRejected || !miss.Implied }
	return v.Missed() && !slices.ContainsFunc(evaluate.Missed(v), isOther)
}

func (f *findings) warnOfLimit(w *warnings, q Queue) {
	if !q.Met && !lever.Leaks(f.winner.Deployment) {
		w.add(warn.TargetUnreachable, "no settings were found that keep the latency targets in sustained overload "+
			"and cost this scenario nothing: raise the targets, shorten the longest prompts or add capacity")
	}
	if q.Limit == 0 {
		return
	}
	// The work in a queue of n requests varies by spread/√n of its mean.
	spread := f.Deviation / f.NewTokens
	varies := spread >= wideRequestSpread || spread/math.Sqrt(float64(q.MaxQueuedRequests)) >= wideQueueSpread
	d := f.winner.Deployment
	onlyCounts := d.MaxQueuedTokens == 0 && d.WaitingTimeout+d.Router.QueueTimeout+d.Router.PrefillQueueTimeout == 0
	if varies && onlyCounts {
		w.add(warn.LengthsVary,
			"the work per request varies widely (%s new tokens on average, with a standard deviation of %s), "+
				"so a count protects badly: the limit must allow for a run of long prompts, "+
				"and so turns away short ones that would have been in time. "+
				"A separate pool for long prompts, or a gateway that limits tokens, would reject less",
			about(f.NewTokens), about(f.Deviation))
	}
	if q.Met && lever.CountsDecoding(d, q.Key) {
		f.warnOfBurst(w, q)
	}
}

// warnOfBurst fills a cap on requests in flight at one instant, when none of them is decoding yet.
func (f *findings) warnOfBurst(w *warnings, q Queue) {
	size := q.Limit
	if !f.limit.InFront() {
		size *= max(1, f.given.Replicas)
	}
	burst := &f.Simulate(evaluate.Burst(f.Scenario, min(size, maxBurst)), f.winner.Deployment, evaluate.Own).Summary
	if !f.Targets.Waits().Worst(f.Scenario, burst).Kept() {
		w.add(warn.CapAdmitsBurst,
			"the cap leaves room for requests that are decoding or cached, so if %s new ones reach an idle server "+
				"at the same instant, p99 TTFT is %s: if that can happen, add such a burst to the scenario",
			units.Count(size), seconds(burst.TTFT.P99))
	}
}

// warnOfTokenBucket is for a router whose cap leaks, and for a deployment that may have one without saying so.
func (f *findings) warnOfTokenBucket(w *warnings) {
	mustShedInFront := f.Usual(f.Present, &f.Overload.Reference).InFront()
	if !f.router().Routing.HardCap && (mustShedInFront || lever.Leaks(f.winner.Deployment)) {
		hard := lever.HardCapRouter()
		w.add(warn.RouterTokenBucket,
			"the limit in %s is a token bucket, which gains a place each second even at its slowest refill, "+
				"so in a long overload requests pile up beyond it. The cap of %s holds: plan with --set router.kind=%s",
			flags.Release(f.router()), flags.Release(hard), hard.Name)
		return
	}
	leaky := f.engine().Router(f.given.Router.Kind, "", true)
	if f.changes(lever.RouterLimits) && f.lines.RouterName != "" && !leaky.Routing.HardCap {
		w.add(warn.RouterTokenBucket,
			"the router's flags are for %s. %s has only a token bucket, which slow requests overrun: "+
				"if that is your router, plan with --set router.kind=%s",
			f.lines.RouterName, flags.Release(leaky), leaky.Name)
	}
}

// warnOfRetries says why a router's flags are needed, or that a fleet's unnamed router may need them.
func (f *findings) warnOfRetries(w *warnings) {
	d, router := f.winner.Deployment, f.router()
	if lever.IsOpen(d) {
		return
	}
	inFront := f.limit.InFront() && f.changes(lever.RouterLimits)
	mayHaveRouter := d.Router.Kind == "" && d.Replicas > 1 && !inFront
	if mayHaveRouter {
		router = lever.HardCapRouter()
	}
	once, hasRetries := router.Spell(lever.RouterAttempts, 1, 0)
	if !hasRetries {
		return
	}
	retriesOff, breakerOff := strings.Join(once.Args, " "), router.NameOf(lever.RouterNoBreaker)
	attempts, breaker := router.Routing.Retries.Attempts, router.Routing.Breaker
	shutOut := fmt.Sprintf("%d failures in a row shut a worker out for %s",
		breaker.Failures, units.Duration(breaker.Open))
	rejected := "a rejected request"
	if f.engine().Refusal(servers.QueueFull).InStream {
		rejected = "a rejected non-streaming request"
	}
	switch {
	case inFront:
		w.add(warn.RouterRetries,
			"keep the router's queue as printed, as time there adds to TTFT, and keep %s, "+
				"as %s otherwise tries a failed request %d times; %s, unless %s is given",
			retriesOff, router.Title, attempts, shutOut, breakerOff)
	case mayHaveRouter:
		w.add(warn.RouterRetries,
			"a router such as %s tries %s %d times, and %s. This plan assumes neither: start it with %s %s",
			router.Title, rejected, attempts, shutOut, retriesOff, breakerOff)
	case d.Router.NoBreaker != f.given.Router.NoBreaker:
		w.add(warn.RouterRetries, "the limit needs the router's flags too, as %s otherwise tries %s %d times, and %s",
			router.Title, rejected, attempts, shutOut)
	}
}
