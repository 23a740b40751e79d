package fit

import (
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/cost"
)

// pinningRuns gives, for each cost in doubted, the load that would show it.
var pinningRuns = map[cost.Term]string{
	cost.Token:       "send distinct prompts one at a time, from 32 tokens to several thousand",
	cost.Pass:        "send prompts of a few hundred tokens, first alone and then in a burst",
	cost.Attention:   "send a few prompts of 16,000 tokens or more",
	cost.HostLoad:    "repeat long prefixes that have left the GPU's cache, as the agents scenario does",
	cost.StepRequest: "run short prompts with long replies from 1, 16 and 64 clients",
	cost.StepToken:   "run the same number of clients with short prompts and with long ones",
}

// findUnpinned lists the costs whose intervals are wide enough to change a prediction.
func (f *fitting) findUnpinned(sure assessment) {
	if len(f.rows) == 0 {
		return
	}
	const (
		rateRatio  = 1.5 // of the ends of the rate's interval
		ofScale    = 0.3 // of a typical time, that the cost may or may not explain
		ofPossible = 0.5 // of all that a transformer allows
	)
	costs, scales, most := cost.Of(f.best.config().Costs), f.scales(&f.best), f.mostPlausible(&f.best)
	for _, t := range doubted {
		low, high := sure.bounds(t, costs)
		wide := high-low >= min(ofScale*scales[t], ofPossible*max(most[t], high))
		if t == cost.Token {
			wide = high > rateRatio*low
		}
		if wide && f.mayHave(&f.best, t) {
			f.Unpinned = append(f.Unpinned, t.Key())
		}
	}
}

func (f *fitting) warnOfUnpinned() {
	var keys, runs []string
	for _, t := range doubted {
		if slices.Contains(f.Unpinned, t.Key()) {
			keys, runs = append(keys, t.Key()), append(runs, "for "+t.Key()+", "+pinningRuns[t])
		}
	}
	if len(keys) > 0 {
		f.Warn(warn.UnpinnedCost, "the evidence leaves %s in doubt, so intervals are wide for loads unlike it. "+
			"To pin that down, fit again with more runs: %s", strings.Join(keys, ", "), strings.Join(runs, "; "))
	}
}
