package fit

import (
	"context"
	"math"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/fit/logfit"
	"github.com/spillway-llm/spillway/model/internal/totals"
	"github.com/spillway-llm/spillway/model/record"
)

// The work of a fit is bounded in replayed attempts, not in time, so that the same
// evidence always gives the same deployment.
const (
	searchSize      = 1500    // attempts on which structures are compared
	largestSearch   = 12_000  // the same, where totals of many clients cannot be cut so far
	finalSize       = 20_000  // attempts on which the costs are finally fitted
	finalBudget     = 40_000  // attempts x Gauss-Newton rounds, for that final fit
	polishBudget    = 200_000 // attempts replayed by Nelder-Mead
	mostEvaluations = 400     // of Nelder-Mead, however few the attempts
)

// Gauss-Newton rounds for a candidate.
const (
	noRounds     = 0 // only its loss
	oneRound     = 1
	quickRounds  = 3 // a first look
	secondRounds = 6 // a closer one
	fullRounds   = 25

	quickSteps = 2 // on another candidate's slopes
)

// Input is what a fit is made from.
type Input struct {
	Runs []*record.Run
	// Logs and Totals are paths.
	Logs, Totals []string
	// Observed is what production showed, beside any runs that were cut from its log.
	Observed evidence.Observed
	// Known, which may be nil, holds keys to keep. Those that the server reported come next.
	Known *deploy.Deployment
	// Progress, if set, is told what each stage does as it begins.
	Progress func(stage string)
}

// fitting is a fit under way.
type fitting struct {
	*estimate.Draft
	*problem
	runs      []*record.Run // those that can be used
	totals    []totals.Run
	logs      *logfit.Logs // nil if there are none
	seen      evidence.Observed
	best      candidate
	runnersUp []rival // of the search

	reportedEngine string // by the runs' server
	cacheSized     bool   // the hits showed its size
}

// Fit estimates a deployment.
func Fit(ctx context.Context, in Input) (*estimate.Fitted, error) {
	stage := func(name string) {
		if in.Progress != nil {
			in.Progress(name)
		}
	}
	stage("reading")
	f, err := begin(ctx, in)
	if err != nil {
		return nil, err
	}

	var sure assessment
	if len(f.rows) > 0 { // a log of an idle server gives only its settings
		stage("searching for the settings")
		f.findSettings(ctx)
		stage("fitting the costs")
		considered := f.fitCosts(ctx)
		stage("predicting what is left out")
		sure = f.assess(ctx, considered)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := f.write(ctx, sure); err != nil {
		return nil, err
	}
	f.warnOfGaps(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &f.Fitted, nil
}

// findSettings compares structures on a sample of the evidence.
func (f *fitting) findSettings(ctx context.Context) {
	const leastTotals = 4
	set := f.Sample(ctx, searchSize).WithoutLargeTotals(largestSearch, leastTotals)
	sample := f.searchOn(newProblem(set, f.shape))
	sample.start(ctx)
	if len(set.Runs) > 0 || set.Size() <= largestSearch {
		sample.findStructure(ctx)
	}
	f.runnersUp = sample.preferFloor(ctx)
	f.cacheSized = f.fitCache(ctx, &sample.best)
	f.best = sample.best
}

// fitCosts fits the best candidate to all the evidence. It returns the costs that it began with.
func (f *fitting) fitCosts(ctx context.Context) (considered cost.Set) {
	all, size := f.searchOn(f.problem), f.Size()
	rounds := min(max(finalBudget/size, quickRounds), fullRounds)
	all.improve(ctx, &all.best, noRounds)
	all.reweigh(ctx, &all.best)
	all.improve(ctx, &all.best, rounds)
	all.choose(ctx, all.hostByTimes()) // a cache may run out only after the sample ends
	f.best, considered = all.best, all.best.free
	considered[cost.Pass] = considered[cost.Pass] || considered[cost.Floor] && f.Open(cost.Pass.Key())
	f.prune(ctx, &f.best)
	f.improve(ctx, &f.best, rounds/quickRounds)
	f.polish(ctx, &f.best, min(polishBudget/size, mostEvaluations))
	return considered
}

// assessment is how far a fit can be trusted.
type assessment struct {
	spread
	rivals []rival
	misses misses
}

func (f *fitting) assess(ctx context.Context, considered cost.Set) (a assessment) {
	// A cost that was dropped may still be real, and that doubt belongs in the others' intervals.
	doubted := f.best
	doubted.free = considered
	doubted.Point = f.costsOf(ctx, doubted).Sloped(doubted.Point)
	a.spread = f.spreadOf(ctx, doubted)
	if f.logs != nil && f.shape.Answered == 0 {
		a.prefill = math.Hypot(a.prefill, f.logs.Doubt)
		a.costs[cost.Token] = math.Hypot(a.costs[cost.Token], f.logs.Doubt*doubted.Costs[cost.Token])
	}
	f.best.Point = doubted.Point
	a.rivals = append(f.rivalsOf(ctx, f.best, considered), f.runnersUp...)
	a.misses = f.heldOut(ctx, f.best)
	return a
}

// PrefillRate returns the tokens that a run's server prefilled in a second of
// prefill, overhead and attention included, and that figure's relative standard error.
func PrefillRate(ctx context.Context, run *record.Run) (tokensPerS, relErr float64, err error) {
	f, err := begin(ctx, Input{Runs: []*record.Run{run}})
	if err != nil {
		return 0, 0, err
	}
	f.best.free[cost.Latency] = false // so that all of an idle server's TTFT counts
	s := f.searchOn(newProblem(f.Sample(ctx, searchSize), f.shape))
	s.start(ctx)
	f.best = s.best
	f.improve(ctx, &f.best, secondRounds)
	replay(ctx, f.Set.Runs, &f.best, evidence.MeasuredHits, func(r *evidence.Replay) {
		tokensPerS = float64(r.Load.PrefillTokens) / r.Load.PrefillTime / float64(f.best.d.Ranks())
	})
	f.best.Point = f.costsOf(ctx, f.best).Sloped(f.best.Point)
	relErr = f.spreadOf(ctx, f.best).prefill
	if err := ctx.Err(); err != nil {
		return 0, 0, err
	}
	return tokensPerS, relErr, nil
}
