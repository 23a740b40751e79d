package evidence

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/cost"
)

// Timing is how long some passes took, and what they did.
type Timing struct {
	Seconds float64
	Passes  float64
	Work    engine.Work // of each, as a mean
}

// Cost is how long they would take on a server with those costs.
func (t *Timing) Cost(c *engine.Costs) float64 { return t.Passes * c.Time(t.Work) }

// Timings are passes of one kind that a log has timed, as a Source. They need no replay.
type Timings struct {
	timings []Timing
	hidden  cost.Set
	rows    []Row // one for each timing, and then one for each block
	blocks  int
	spans   []time.Duration
}

// mostTimings pin the costs down as well as any number would.
const mostTimings = 4000

// newTimings takes an even sample of timings that are in order of time. There must be some.
func newTimings(all []Timing, hidden cost.Set) *Timings {
	t := &Timings{hidden: hidden, timings: make([]Timing, min(len(all), mostTimings))}
	n := len(t.timings)
	for i := range n {
		t.timings[i] = all[i*len(all)/n]
	}
	single, mean := OneTTFT, MeanTTFT
	if t.decodes() {
		single, mean = OneDecode, MeanDecode
	}
	const leastInBlock = 3 // a timing is of many steps, or of a pass with nothing in its way
	t.blocks = min(max(n/leastInBlock, 1), blocksWanted/2)
	t.spans = make([]time.Duration, t.blocks)
	for block := range t.blocks {
		for _, timing := range t.block(block) {
			t.rows = append(t.rows, Row{Kind: single, Block: block})
			t.spans[block] += duration(min(timing.Seconds*float64(len(all))/float64(n), time.Hour.Seconds()))
		}
	}
	for block := range t.blocks {
		t.rows = append(t.rows, Row{Kind: mean, Block: block})
	}
	spreadWeight(t.rows, single, singlesWeight*weightOf(n))
	spreadWeight(t.rows, mean, (blocksWeight+figureWeight)*weightOf(n))
	return t
}

func (t *Timings) decodes() bool { return t.timings[0].Work.NewTokens == 0 }

func (t *Timings) block(i int) []Timing {
	n := len(t.timings)
	return t.timings[i*n/t.blocks : (i+1)*n/t.blocks]
}

// Rows is part of Source.
func (t *Timings) Rows() []Row { return t.rows }

// Span is part of Source.
func (t *Timings) Span(block int) time.Duration { return t.spans[block] }

// stallFactor is how far from its block's median a timing must be to count as a stall,
// as when a kernel was compiled or a pass waited for KV.
const stallFactor = 1.5

// Residuals is part of Source. A block's is that of its summed times, so that the costs
// hold for the load as a whole. Stalls are left out of that sum.
func (t *Timings) Residuals(_ context.Context, cfg engine.Config, into []float64) {
	const leastSeconds = 1e-12
	slowdown := 1.0
	if cfg.Slowdown != nil {
		slowdown = cfg.Slowdown(0)
	}
	singles, means := into[:0], into[len(t.timings):]
	for block := range t.blocks {
		timings, from := t.block(block), len(singles)
		for i := range timings {
			predicted := max(slowdown*timings[i].Cost(&cfg.Costs), leastSeconds)
			singles = append(singles, math.Log(predicted/timings[i].Seconds))
		}
		median := slices.Sorted(slices.Values(singles[from:]))[len(timings)/2]
		var predicted, measured float64
		for i, residual := range singles[from:] {
			if math.Abs(residual-median) <= math.Log(stallFactor) {
				predicted += timings[i].Seconds * math.Exp(residual)
				measured += timings[i].Seconds
			}
		}
		means[block] = math.Log(predicted / measured)
	}
}
