package fit

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

// misses are the errors in predicting evidence that was left out, as log ratios.
type misses struct {
	byKind    map[evidence.Kind][]float64 // one for each part that has such a figure
	parts     int
	stretches bool // the parts were stretches, and not whole sources
}

// fold is the blocks that are left out together.
type fold []bool

const (
	// leastSources is the fewest of which one can be left out, with two left to give a trend.
	leastSources = 3
	// With fewer, stretches of each are left out: a fifth at a time leaves most of the evidence.
	stretchFolds = 5
	// mostFolds bounds the work. Beyond it, several sources are left out at a time.
	mostFolds = 16
)

// folds divides the blocks. It returns none if there is but one.
func (p *problem) folds() (folds []fold, stretches bool) {
	stretches = len(p.sources)-len(p.Timings) < leastSources
	counts, places := make([]int, len(p.sources)), make([]int, len(p.blocks))
	for i, b := range p.blocks {
		if !b.whole {
			places[i] = counts[b.source]
			counts[b.source]++
		}
	}
	count := min(len(p.sources), mostFolds)
	if stretches {
		count = min(max(slices.Max(counts), len(p.sources)), stretchFolds)
	}
	if count < 2 {
		return nil, stretches
	}
	for k := range count {
		left := make(fold, len(p.blocks))
		for i, b := range p.blocks {
			switch {
			case !stretches:
				left[i] = b.source%count == k
			case b.whole:
				left[i] = true // it holds the stretch too
			default:
				left[i] = (b.source+places[i]*count/counts[b.source])%count == k
			}
		}
		folds = append(folds, left)
	}
	return folds, stretches
}

// heldOut fits the costs again without each fold, and simulates the fold with them.
//
// Each refit starts from c. The structure is not searched again, so a setting that only
// the fold shows is taken as known.
func (p *problem) heldOut(ctx context.Context, c candidate) misses {
	folds, stretches := p.folds()
	m := misses{byKind: map[evidence.Kind][]float64{}, stretches: stretches}
	parts := make([][]map[evidence.Kind]float64, len(folds))
	parallel.For(len(folds), func(k int) {
		leftOut := func(row int) bool { return folds[k][p.rows[row].Block] }
		refit := p.costsOf(ctx, c).Without(ctx, c.Point, leftOut, quickSteps)
		for source := range p.sources {
			if part := p.judge(refit.Residuals, source, folds[k], stretches); len(part) > 0 {
				parts[k] = append(parts[k], part)
			}
		}
	})
	for _, part := range slices.Concat(parts...) {
		m.parts++
		for kind, miss := range part {
			m.byKind[kind] = append(m.byKind[kind], miss)
		}
	}
	return m
}

// judge gives the miss of each kind on the part of a source that was left out. That of
// single requests is their median size.
func (p *problem) judge(residuals []float64, source int, left fold, stretches bool) map[evidence.Kind]float64 {
	from, to := p.starts[source], p.starts[source+1]
	hasWhole := p.blocks[p.rows[to-1].Block].whole // such rows come last
	byKind := map[evidence.Kind][]float64{}
	for row := from; row < to; row++ {
		block, kind := p.rows[row].Block, p.kinds[row]
		rightSize := kind.Single() || p.blocks[block].whole == (hasWhole && !stretches)
		if left[block] && rightSize {
			byKind[kind] = append(byKind[kind], residuals[row])
		}
	}
	part := map[evidence.Kind]float64{}
	for kind, of := range byKind {
		if part[kind] = stat.Mean(of, nil); kind.Single() {
			part[kind] = medianSize(of)
		}
	}
	return part
}

func medianSize(values []float64) float64 {
	sizes := make([]float64, len(values))
	for i, v := range values {
		sizes[i] = math.Abs(v)
	}
	return stats.Median(sizes)
}

// typical is the median relative error of a kind, or 0 if there is none.
func (m *misses) typical(kind evidence.Kind) float64 { return math.Expm1(medianSize(m.byKind[kind])) }

// deviation is that of the log error in a further figure of this kind, or 0 if there is none.
//
// Misses have heavy tails, so it is set from their mean size, which is 0.8 deviations of normal
// ones. A root mean square would be that of the one wildest.
func (m *misses) deviation(kind evidence.Kind) float64 {
	const sigmaPerMeanSize = 1.2533
	all := m.byKind[kind]
	if len(all) == 0 {
		return 0
	}
	var sum float64
	for _, miss := range all {
		sum += min(math.Abs(miss), 1)
	}
	return sigmaPerMeanSize * sum / float64(len(all)) * stats.Widening(len(all))
}
