package fit

import (
	"context"
	"math"
	"time"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/fit/solve"
)

// problem is evidence to be explained, as one list of rows. But for reweigh, it is safe for concurrent use.
type problem struct {
	*evidence.Set
	shape *evidence.Shape // of all the evidence, where Set is a sample

	sources []evidence.Source
	starts  []int // the first row of each source, and then the end
	rows    []solve.Row
	kinds   []evidence.Kind // of each row
	weights []float64       // of each row, before reweigh
	blocks  []block
}

// block is a stretch of a source, or the figures of all of it.
type block struct {
	source int
	whole  bool
	span   time.Duration // 0 if unknown
}

func newProblem(set *evidence.Set, shape *evidence.Shape) *problem {
	p := &problem{Set: set, shape: shape, sources: set.Sources(), starts: []int{0}}
	for i, source := range p.sources {
		numbers := map[int]int{} // of its blocks, among all
		for _, row := range source.Rows() {
			if _, seen := numbers[row.Block]; !seen {
				numbers[row.Block] = len(p.blocks)
				p.blocks = append(p.blocks, block{i, row.Block == evidence.Whole, source.Span(row.Block)})
			}
			p.kinds, p.weights = append(p.kinds, row.Kind), append(p.weights, row.Weight)
			p.rows = append(p.rows, solve.Row{
				Weight: row.Weight, Tolerance: row.Kind.Tolerance(),
				Block: numbers[row.Block], Rough: row.Kind.Single(),
			})
		}
		p.starts = append(p.starts, len(p.rows))
	}
	return p
}

// residuals joins those of all the sources. Once ctx has ended they are all zero,
// which leaves a solver nothing to do.
func (p *problem) residuals(ctx context.Context, c *candidate) []float64 {
	all, cfg := make([]float64, len(p.rows)), c.config()
	parallel.For(len(p.sources), func(i int) { p.sources[i].Residuals(ctx, cfg, all[p.starts[i]:p.starts[i+1]]) })
	if ctx.Err() != nil {
		clear(all)
	}
	return all
}

// replay plays each of the runs under c and shows it to visit, which must not keep it.
func replay(ctx context.Context, runs []evidence.Run, c *candidate, hits evidence.Hits, visit func(*evidence.Replay)) {
	cfg := c.config()
	for i := range runs {
		runs[i].Replayed(ctx, cfg, hits, visit)
	}
}

// The least times, in seconds, that scales are taken from: a cost of zero needs a scale too.
const leastPrefill, leastStep = 1e-4, 1e-5

// scales gives the value at which each term alone would explain a typical request.
func (p *problem) scales(c *candidate) cost.Vector {
	s, cfg := p.shape, c.config()
	passes := math.Ceil(s.MeanNew / float64(cfg.ChunkTokens))
	running := max(float64(s.PeakRunning)/2, 1)
	chunk := engine.Work{NewTokens: s.MeanNew / passes, AttentionPairs: s.MeanNew / passes * s.MeanContext}
	batch := engine.Work{Decoding: running, DecodeContext: running * s.MeanRunning}
	prefill := max(passes*cfg.Costs.Time(chunk), leastPrefill)
	step := max(cfg.Costs.Time(batch), leastStep)
	// Where requests come many at a time, what each takes in turn is paid that many times over.
	inTurn := prefill / math.Sqrt(running)
	return cost.Vector{
		cost.Latency:     prefill,
		cost.Intake:      inTurn,
		cost.Tokenize:    prefill / s.MeanPrompt,
		cost.HeldSteps:   max(prefill/step, 1),
		cost.Floor:       prefill / passes,
		cost.Pass:        prefill / passes,
		cost.Token:       prefill / s.MeanNew,
		cost.Attention:   prefill / (s.MeanNew * (s.MeanContext + c.leastAttention)),
		cost.HostLoad:    prefill / s.MeanPrompt,
		cost.Step:        step,
		cost.StepRoot:    step / math.Sqrt(running),
		cost.StepRequest: step / running,
		cost.StepToken:   step / (running * s.MeanRunning),
	}
}

// costsOf is the problem of finding the costs for c's structure.
func (p *problem) costsOf(ctx context.Context, c candidate) solve.Problem {
	with := func(costs cost.Vector) *candidate {
		trial := c
		trial.Costs = costs
		return &trial
	}
	return solve.Problem{
		Free:      c.free,
		Rows:      p.rows,
		Residuals: func(costs cost.Vector) []float64 { return p.residuals(ctx, with(costs)) },
		Scales:    func(costs cost.Vector) cost.Vector { return p.scales(with(costs)) },
	}
}

// improve refits c's costs for that many rounds, and sets its loss.
func (p *problem) improve(ctx context.Context, c *candidate, rounds int) {
	c.Point = p.costsOf(ctx, *c).Improve(ctx, c.Costs, rounds)
}

// adjust is a quick improve, for a copy of a candidate that was improved on this problem.
func (p *problem) adjust(ctx context.Context, c *candidate, steps int) {
	c.Point = p.costsOf(ctx, *c).Adjust(ctx, c.Point, steps)
}

// trade returns c with one cost fixed at a value, and the others adjusted to that.
func (p *problem) trade(ctx context.Context, c candidate, t cost.Term, value float64) candidate {
	moving := c
	moving.free[t] = true // so that its value counts
	others := p.costsOf(ctx, moving)
	others.Free[t] = false
	moving.Point = others.Trade(ctx, c.Point, t, value, quickSteps)
	return moving
}

// polish follows improve with that many evaluations of another method.
func (p *problem) polish(ctx context.Context, c *candidate, evaluations int) {
	c.Point = p.costsOf(ctx, *c).Polish(ctx, c.Point, evaluations)
}
