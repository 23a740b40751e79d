package fit

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

// search finds the structure: which scheduler, how large a chunk, how many slots.
//
// It is a coordinate search. One key at a time takes each of its likely values, and
// the costs are refitted for each, since they would otherwise favour the value that
// they were fitted under. A key keeps its default unless another value explains
// the evidence clearly better. The result is a local minimum.
type search struct {
	*problem
	open func(key string) bool // the key is neither known nor reported by the server
	best candidate
}

func (f *fitting) searchOn(p *problem) *search {
	return &search{problem: p, open: f.Open, best: f.best}
}

// setting gives a candidate one value of a key.
type setting func(*candidate)

const (
	mostSweeps = 3    // over all the keys, as one's best value depends on the others
	finalists  = 2    // of many candidates, those that get a second look
	noChange   = 1e-4 // as a share of the loss
	chanceLoss = 1e-3 // what one request landing in another batch can be worth
	slightLoss = 0.12 // that of errors of half their tolerance
)

// The quickest replies hardly waited, and the quickest steps had a small batch.
// The very quickest may be flukes, so these are the quantiles that are taken.
const quickRates, quickTokens = 0.97, 0.1

// start makes the best of several first guesses the best candidate.
func (s *search) start(ctx context.Context) {
	guess := s.best
	guess.Costs[cost.Token] = stats.Inverse(stats.Quantile(s.shape.Rates, quickRates))
	if guess.free[cost.Step] {
		tokenTime := stats.Quantile(s.shape.TokenTimes, quickTokens)
		guess.Costs[cost.Step] = max(tokenTime*max(guess.d.Speculation.AcceptLength, 1), leastStep)
	}

	starts := s.firstStructures(guess)
	parallel.For(len(starts), func(i int) {
		s.speedUp(ctx, &starts[i])
		s.improve(ctx, &starts[i], secondRounds)
	})
	s.best = starts[0]
	for _, c := range starts[1:] {
		claim := aSetting
		if c.d.KV != s.best.d.KV || c.d.MaxRunningRequests != s.best.d.MaxRunningRequests {
			claim = aBound
		}
		if s.worth(claim, c.Loss, s.best.Loss) {
			s.best = c
		}
	}
}

// speedUp doubles c's prefill rate for as long as that clearly helps. Under
// constant queueing even the quickest reply understates the rate.
func (s *search) speedUp(ctx context.Context, c *candidate) {
	const clearlyLess = 0.97
	s.improve(ctx, c, noRounds)
	for c.free[cost.Token] {
		faster := *c
		faster.Costs[cost.Token] /= 2
		s.improve(ctx, &faster, noRounds)
		if !(faster.Loss < clearlyLess*c.Loss) {
			return
		}
		*c = faster
	}
}

// findStructure goes over the keys until none changes.
func (s *search) findStructure(ctx context.Context) {
	if s.shape.Answered == 0 { // timed passes show nothing of the scheduler
		s.choose(ctx, s.floor())
		return
	}
	if s.shape.FewTotals > 0 {
		return
	}
	unchanged := 0 // choices in a row
	for sweep := range mostSweeps {
		changed := false
		for _, next := range choices {
			if unchanged++; unchanged > len(choices) {
				return
			}
			if s.choose(ctx, next(s)) {
				changed, unchanged = true, 1
			}
		}
		if changed {
			s.improve(ctx, &s.best, secondRounds)
		}
		// Only after a sweep, as the run that fits worst is often the one that shows a key.
		if s.reweigh(ctx, &s.best) && sweep == 0 {
			unchanged = 0
		}
	}
}

// missesWaits reports whether the best candidate is far too quick with some figure's first
// tokens. A bound only adds waiting, so it can mend nothing else.
func (s *search) missesWaits() bool {
	const tolerances = 2
	for row, kind := range s.kinds {
		if !kind.Single() && !kind.Decode() && s.best.Residuals[row] < -tolerances*kind.Tolerance() {
			return true
		}
	}
	return false
}

// choose tries each setting of a key, and reports whether the best candidate changed.
func (s *search) choose(ctx context.Context, key choice) bool {
	if len(key.settings) == 0 || !s.open(key.name) {
		return false
	}
	trials := s.try(ctx, key)
	pick := s.best
	for _, c := range trials[1:] {
		if c.Loss < pick.Loss {
			pick = c
		}
	}
	if byDefault := trials[0]; !s.worth(key.claim, pick.Loss+chanceLoss, byDefault.Loss) {
		pick = byDefault
	}
	changed := !pick.sameStructure(&s.best)
	s.best = pick
	if changed {
		s.improve(ctx, &s.best, max(min(key.rounds, quickRounds), oneRound))
	}
	return changed
}

// try returns a refitted candidate for each setting of a key. All get a first look on the
// best candidate's slopes, and the most promising a second on their own.
func (s *search) try(ctx context.Context, key choice) []candidate {
	trials := make([]candidate, len(key.settings))
	parallel.For(len(trials), func(i int) {
		trials[i] = s.best
		key.settings[i](&trials[i])
		if !trials[i].sameStructure(&s.best) {
			s.adjust(ctx, &trials[i], min(key.rounds, quickSteps))
		}
	})
	var others []*candidate
	for i := range trials {
		// A setting that changes nothing, such as a limit that is never reached, needs no second look.
		if c := &trials[i]; !c.sameStructure(&s.best) && math.Abs(c.Loss/s.best.Loss-1) > noChange {
			others = append(others, c)
		}
	}
	slices.SortStableFunc(others, func(a, b *candidate) int { return cmp.Compare(a.Loss, b.Loss) })
	if byDefault := &trials[0]; key.claim == aBound && !byDefault.sameStructure(&s.best) {
		s.improve(ctx, byDefault, quickRounds) // the costs were fitted under the bound, and favour it
	}
	if key.rounds > oneRound {
		parallel.For(min(len(others), finalists), func(i int) { s.improve(ctx, others[i], key.rounds) })
	}
	return trials
}
