package fit

import (
	"context"
	"slices"

	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

// reweigh lowers the weight of the TTFTs, or the decode times, of each run that c explains
// far worse than the rest. It reports whether there was one, and then refits c.
//
// Such a run met something that the model lacks, such as a front end short of CPU or a
// setting that differed. At full weight it bends the costs that all the others show, and its
// loss hides what another key would explain. Its miss still counts in the grade and the intervals.
func (p *problem) reweigh(ctx context.Context, c *candidate) bool {
	const (
		farWorse  = 2   // times the median run's loss
		smallLoss = 0.4 // that of an error at its tolerance
	)
	if len(p.Runs) < leastSources {
		return false
	}
	lowered := false
	for _, decode := range []bool{false, true} {
		groups := p.rowsByRun(decode)
		losses := make([]float64, len(groups))
		for i, rows := range groups {
			var weights float64
			for _, row := range rows {
				losses[i] += p.weights[row] * p.rows[row].Loss(c.Residuals[row])
				weights += p.weights[row]
			}
			losses[i] *= stats.Inverse(weights)
		}
		most := farWorse * max(stats.Median(slices.Clone(losses)), smallLoss)
		for i, rows := range groups {
			lowered = lowered || losses[i] > most
			for _, row := range rows {
				p.rows[row].Weight = p.weights[row] * most / max(losses[i], most)
			}
		}
	}
	c.Point = p.costsOf(ctx, *c).Reweighed(c.Point)
	if lowered {
		p.improve(ctx, c, quickRounds)
	}
	return lowered
}

// rowsByRun lists the rows about decode, or the others, of each run that has any. Totals
// are left out: a few figures can always be met by giving up on another.
func (p *problem) rowsByRun(decode bool) (groups [][]int) {
	for source := range len(p.sources) - len(p.Totals) - len(p.Timings) {
		var rows []int
		for row := p.starts[source]; row < p.starts[source+1]; row++ {
			if p.kinds[row].Decode() == decode {
				rows = append(rows, row)
			}
		}
		if len(rows) > 0 {
			groups = append(groups, rows)
		}
	}
	return groups
}
