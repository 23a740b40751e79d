package fit

import (
	"context"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/solve"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

// rival is another set of costs that explains the evidence about as well as the best.
//
// A covariance looks only at the slopes near the best costs, and a rough simulation has
// slopes even where the evidence says nothing. So each main cost is also moved far, with
// the others making up for it, and simulated. This is a profile of the loss.
type rival struct{ costs cost.Vector }

// doubted lists the costs that every server has, and that a load may fail to show.
var doubted = []cost.Term{
	cost.Token, cost.Pass, cost.Attention, cost.HostLoad, cost.StepRequest, cost.StepToken,
}

// What a cost is tried at, the farthest first: as shares of its value, and with shares of its scale added.
var (
	lessShares = []float64{0.1, 0.5, 0.75}
	moreScales = []float64{0.9, 0.3, 0.1}
)

// rivalsOf finds, for each open cost, the farthest value on either side that the evidence allows.
func (f *fitting) rivalsOf(ctx context.Context, c candidate, considered cost.Set) (rivals []rival) {
	scales, most := f.scales(&c), f.mostPlausible(&c)
	// However little of a TTFT the fit gives to the tokens, all of it may be theirs.
	scales[cost.Token] = max(scales[cost.Token], stats.Inverse(stats.Quantile(f.shape.Rates, quickRates)))
	for _, t := range considered.Terms() {
		c.free[t] = true // a cost that was dropped may make up for another
	}
	// So may an overhead that passes of one size could not show.
	c.free[cost.Pass] = c.free[cost.Token] && f.Open(cost.Pass.Key())
	found := make([]*rival, 2*len(doubted))
	parallel.For(len(found), func(i int) {
		t, upward := doubted[i/2], i%2 == 1
		if !f.mayHave(&c, t) {
			return
		}
		var values []float64
		for j := range lessShares {
			value := lessShares[j] * c.Costs[t]
			if upward {
				value = min(c.Costs[t]+moreScales[j]*scales[t], max(most[t], c.Costs[t]))
			}
			if value != c.Costs[t] {
				values = append(values, value)
			}
		}
		found[i] = f.farthest(ctx, c, t, slices.Compact(values), most)
	})
	for _, r := range found {
		if r != nil {
			rivals = append(rivals, *r)
		}
	}
	return rivals
}

// mayHave reports whether t is left to the fit, and belongs to a part of the server that was seen at work.
func (f *fitting) mayHave(c *candidate, t cost.Term) bool {
	switch {
	case !f.Open(t.Key()):
		return false
	case t == cost.HostLoad:
		return c.config().HostTokens > 0
	case t > cost.Step:
		return c.free[cost.Step]
	}
	return len(f.shape.Rates) > 0
}

// farthest tries the nearest value first, since most costs fail there.
func (p *problem) farthest(
	ctx context.Context, c candidate, t cost.Term, values []float64, most cost.Vector,
) (far *rival) {
	slack := (c.Loss+p.drawLoss())*p.margin(aSetting)/2 + solve.ExactLoss
	// With one short length, only requests that met show the rate, and by no more than a real clock's jitter.
	if t == cost.Token && len(p.Runs) > 0 && p.shape.OneLength() && p.tinyPrompts(&c) {
		slack += slightLoss
	}
	for _, value := range slices.Backward(values) {
		moved := p.trade(ctx, c, t, value)
		fixed := func(c *candidate) float64 { return c.Costs[cost.Latency] + c.Costs[cost.Pass] }
		plausible := fixed(&moved) <= max(most[cost.Pass], 2*fixed(&c))
		if !plausible || !(moved.Loss <= c.Loss+slack) {
			break
		}
		far = &rival{cost.Of(moved.config().Costs)}
	}
	return far
}

// mostPlausible bounds the costs that a small load hardly shows by what transformers allow.
// Otherwise a run of tiny prompts would leave room for any attention at all.
func (p *problem) mostPlausible(c *candidate) (most cost.Vector) {
	const (
		weightsInKV   = 32_768 // tokens of KV that are as large as the weights, without grouped heads
		doublingBatch = 16     // requests that double a step, where many experts are read
		hostShare     = 0.5    // of a token's cost: a slower host cache would be no use
		fixedSeconds  = 0.2    // of a request and its pass together, with a network and a hundred layers to launch
	)
	for t := range most {
		most[t] = math.Inf(1)
	}
	costs := cost.Of(c.config().Costs)
	step := costs[cost.Step] + costs[cost.StepRoot]*math.Sqrt(float64(p.shape.PeakRunning))
	most[cost.Pass] = fixedSeconds
	most[cost.Attention] = costs[cost.Token] / usualAttentionTokens
	most[cost.HostLoad] = costs[cost.Token] * hostShare
	most[cost.StepToken] = step / weightsInKV
	most[cost.StepRequest] = step / doublingBatch
	return most
}
