package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/admission"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

// write makes the best candidate the deployment, and grades it.
func (f *fitting) write(ctx context.Context, sure assessment) (err error) {
	// Overlap is always stated: the costs are right only with the value that they were fitted under.
	if f.Deployment, err = f.best.d.With("overlap=" + strconv.FormatBool(f.best.d.Overlap)); err != nil {
		return err
	}
	f.writeCosts(sure)
	f.writeUncertainty(sure)
	if f.shape.Answered > 0 {
		f.writeStructure()
		f.writeTimeout()
		f.writeLimit(ctx)
		f.writeReach(ctx)
	}
	if err := f.compareRuns(ctx); err != nil {
		return err
	}
	f.compareTotals()
	f.findUnpinned(sure)
	f.grade(sure)
	if f.logs != nil {
		f.logs.Describe(ctx, f.shape.Answered == 0)
	}
	f.NoteSpeculation()
	return nil
}

func (f *fitting) writeCosts(sure assessment) {
	costs := cost.Of(f.best.config().Costs)
	for _, t := range f.best.free.Terms() {
		// The solver never lets a step reach zero, but a file cannot hold less than a nanosecond.
		if vanished := t == cost.Step && costs[t] < time.Nanosecond.Seconds(); costs[t] > 0 && !vanished {
			low, high := sure.bounds(t, costs)
			f.SetCost(t, costs, low, high)
		}
	}
}

// bounds is the 90% interval of a cost, stretched to hold its value in every rival.
func (a *assessment) bounds(t cost.Term, costs cost.Vector) (low, high float64) {
	low, high = max(costs[t]-stats.Z90*a.costs[t], 0), costs[t]+stats.Z90*a.costs[t]
	for _, r := range a.rivals {
		low, high = min(low, r.costs[t]), max(high, r.costs[t])
	}
	return low, high
}

// writeStructure lists the sizes that the search set.
func (f *fitting) writeStructure() {
	d := f.Deployment
	list := func(key string, size int) {
		if size > 0 && f.Open(key) {
			f.List(key, float64(size))
		}
	}
	list("prefill.chunk_tokens", d.Prefill.ChunkTokens)
	list("prefill.max_requests", d.Prefill.MaxRequests)
	list("max_running_requests", d.MaxRunningRequests)
	list("kv.device_tokens", d.KV.DeviceTokens)
	list("hicache.tokens", d.HiCache.Tokens)
	if share := d.KV.OutputReserve; share != nil && f.Open("kv.output_reserve") {
		f.List("kv.output_reserve", *share)
	}
}

func (f *fitting) writeTimeout() {
	timeout, router := admission.WaitingTimeout(f.Set.Runs), &f.Deployment.Router
	isRouters := func(its time.Duration) bool { return (timeout - its).Abs() < its/10 }
	if timeout > 0 && f.Open("waiting_timeout") &&
		!isRouters(router.QueueTimeout) && !isRouters(router.PrefillQueueTimeout) {
		f.Deployment.WaitingTimeout = timeout.Round(time.Millisecond)
		f.List("waiting_timeout", f.Deployment.WaitingTimeout.Seconds())
	}
}

func (f *fitting) writeLimit(ctx context.Context) {
	finder := admission.NewFinder(&f.best.d)
	replay(ctx, f.Set.Runs, &f.best, evidence.MeasuredHits, finder.Add)
	limit, found := finder.Limit()
	if !found || !f.Open(limit.Key) {
		return
	}
	limit.Store(f.Deployment)
	f.List(limit.Key, float64(limit.Value))
	if limit.Conflict {
		f.Warn(warn.DifferentLimits,
			"the runs met different limits, and %s is that of the last one with rejections", limit.Key)
	}
	// Requests that raced each other to the server explain some mistakes, but not so many.
	const mostMistakes = 0.25 // for each rejection
	if float64(limit.Wrong) > mostMistakes*float64(f.shape.Rejected) {
		f.Warn(warn.UnclearLimit,
			"%s %d fails to explain %d outcomes, against %d rejections: the server may shed by another rule",
			limit.Key, limit.Value, limit.Wrong, f.shape.Rejected)
	}
}

// writeUncertainty stores what a prediction draws its servers from.
func (f *fitting) writeUncertainty(sure assessment) {
	info := &f.Deployment.Fit
	info.PrefillError = estimate.ErrorShare(sure.prefill)
	if f.best.free[cost.Step] {
		info.DecodeError = estimate.ErrorShare(sure.decode)
	}
	info.RunDrift = estimate.ErrorShare(sure.betweenRuns)
	info.Drift = estimate.ErrorShare(sure.withinRun)
	if info.Drift > 0 {
		info.DriftPeriod = sure.period
	}
	info.MeanError = estimate.ErrorShare(sure.misses.deviation(evidence.MeanTTFT))
	if sure.misses.parts == 0 && f.shape.Answered > 0 { // nothing shows that it is better than just fair
		info.MeanError = estimate.ErrorShare(fairError / stats.Z90)
	}
	// Where no tail was measured, it is taken to be as much less sure as its tolerance is wider.
	tail := cmp.Or(sure.misses.deviation(evidence.TailTTFT),
		info.MeanError*evidence.TailTTFT.Tolerance()/evidence.MeanTTFT.Tolerance())
	info.P99Error = estimate.ErrorShare(tail)
	f.Deployment.Rivals = nil
	costs := cost.Of(f.best.config().Costs)
	for _, r := range sure.rivals {
		f.Deployment.Rivals = append(f.Deployment.Rivals, shift(costs, r.costs))
	}
}

// shift is what turns one set of costs into another.
func shift(from, to cost.Vector) deploy.Rival {
	const digits = 3
	for t := range to {
		to[t] = stats.Significant(to[t]-from[t], digits)
	}
	return deploy.Rival(to.Costs())
}

// writeReach stores how far the evidence went.
func (f *fitting) writeReach(ctx context.Context) {
	info := &f.Deployment.Fit
	info.Runs = len(f.runs) + len(f.totals) + len(f.Spells)
	info.Requests = f.seen.Requests()
	for i := range f.Set.Runs {
		info.Requests += len(f.Set.Runs[i].Attempts)
	}
	for i := range f.totals {
		info.Requests += f.totals[i].Requests
	}
	info.MinPromptTokens, info.MaxPromptTokens = f.shape.Shortest, f.shape.Longest
	replay(ctx, f.Loads(), &f.best, evidence.MeasuredHits, func(r *evidence.Replay) {
		info.MinRunning = min(cmp.Or(info.MinRunning, r.Load.PeakRunning), r.Load.PeakRunning)
		info.MaxRunning = max(info.MaxRunning, r.Load.PeakRunning)
		info.MaxKVTokens = max(info.MaxKVTokens, r.Load.PeakUsedTokens)
	})
}

// compareRuns predicts each run from the fitted deployment as `predict` would: with
// its limits, and with no send tied to a reply.
func (f *fitting) compareRuns(ctx context.Context) error {
	f.Fitted.Runs = make([]estimate.RunFit, len(f.runs))
	errs := make([]error, len(f.runs))
	parallel.For(len(f.runs), func(i int) {
		var err error
		if f.Fitted.Runs[i], err = compareRun(ctx, f.runs[i], f.Deployment); err != nil {
			errs[i] = fmt.Errorf("%s: %w", nameOf(f.runs[i]), err)
		}
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	return errors.Join(errs...)
}

// compareTotals adds each benchmark's totals beside those of its replay.
func (f *fitting) compareTotals() {
	for i, source := range f.sources {
		if t, ok := source.(*evidence.Total); ok {
			fit := estimate.RunFit{Name: t.Source.Name}
			fit.Measured, fit.Fitted = t.Compare(f.best.Residuals[f.starts[i]:f.starts[i+1]])
			f.Fitted.Runs = append(f.Fitted.Runs, fit)
		}
	}
}

func compareRun(ctx context.Context, run *record.Run, d *deploy.Deployment) (fit estimate.RunFit, err error) {
	fit.Name = nameOf(run)
	fit.Measured, err = run.SummaryContext(ctx, record.Targets{})
	if err != nil || len(run.Requests) == 0 {
		return fit, err
	}
	s, err := sim.Replay(run)
	if err != nil {
		return fit, err
	}
	result, err := sim.Simulate(ctx, s, d, sim.Trial{Seed: s.Seed})
	if err != nil {
		return fit, err
	}
	fit.Fitted = result.Summary
	return fit, nil
}
