package traffic

import (
	"context"
	"math"
	"time"

	"github.com/spillway-llm/spillway/scenarios"
)

// Totals add up some traffic.
type Totals struct {
	Requests, Prompts, Outputs float64 // the last two in tokens
	// PromptSquares and OutputSquares are the sums of the squared lengths, where those are known.
	PromptSquares, OutputSquares float64
	Last                         time.Duration // when the last request was sent
}

// Add counts a request.
func (t *Totals) Add(at time.Duration, prompt, output int) {
	p, o := float64(prompt), float64(output)
	*t = Totals{
		t.Requests + 1, t.Prompts + p, t.Outputs + o, t.PromptSquares + p*p, t.OutputSquares + o*o, max(t.Last, at),
	}
}

// Draw adds up what a scenario sends to a server that answers at once, or its first so many requests.
func Draw(ctx context.Context, s *scenarios.Scenario, seed uint64, most float64) (t Totals) {
	const lookEvery = 1 << 14
	driver := s.Start(scenarios.Draw{Seed: seed})
	for a := driver.Pop(); a != nil && t.Requests < most; a = driver.Pop() {
		if t.Add(a.At, a.PromptTokens, a.OutputTokens); int(t.Requests)%lookEvery == 0 && ctx.Err() != nil {
			break
		}
		driver.Done(a, a.At, scenarios.Result{OK: true})
	}
	return t
}

// PickSeed returns the seed whose draw has most nearly the observed totals. By chance alone, a draw
// of a thousand requests would miss their number by 3%, and a queue would feel that. No latency counts.
func PickSeed(ctx context.Context, s *scenarios.Scenario, observed Totals) (best uint64) {
	const budget, mostSeeds = 1_000_000, 500 // requests drawn in all
	least := math.Inf(1)
	for seed := range uint64(min(budget/max(observed.Requests, 1), mostSeeds)) {
		drawn := Draw(ctx, s, seed, math.Inf(1))
		miss := func(got, want float64) float64 { return math.Abs(got/max(want, 1) - 1) }
		const countWeight = 2
		total := countWeight*miss(drawn.Requests, observed.Requests) + miss(drawn.Prompts, observed.Prompts) +
			miss(drawn.Outputs, observed.Outputs)
		if total < least && ctx.Err() == nil {
			best, least = seed, total
		}
	}
	return best
}
