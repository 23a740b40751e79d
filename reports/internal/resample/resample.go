// Package resample measures the noise in a figure of a run, by the block bootstrap.
//
// The plain bootstrap draws single samples with replacement, and takes the spread of the figure over many such draws
// for its noise. That assumes independent samples. Requests in a queue are not: one long prompt delays all that follow
// it, so the plain bootstrap finds far too little noise. The block bootstrap cuts the run into a few consecutive
// blocks, each longer than most such spells, and draws whole blocks. What happened together then stays together.
//
// A draw is given as a weight for each block, the number of times that it was drawn. Each block is summed or sorted
// once, so a draw of a million samples costs microseconds.
package resample

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// draws fixes a standard deviation to about 5%, which is far less than the error from having few blocks.
	draws = 200
	// FewestBlocks can be drawn in 126 ways. Fewer give too coarse a picture of the tails for an interval.
	FewestBlocks = 5
	// tailPercent of the draws lie beyond each end of an interval.
	tailPercent = 5
)

// Statistic is a figure that can be worked out for any draw of a run's blocks.
type Statistic struct {
	blocks int
	// of is NaN if the blocks that were drawn hold nothing to work the figure out from.
	of func(weights []int) float64
}

// Samples are N consecutive items of a run, to be cut into so many Blocks of equal length.
type Samples struct {
	N, Blocks int
	// At returns what item i adds to a figure. An item whose whole is 0 has no value. It is called once for each
	// item, in order.
	At func(i int) (part, whole float64)
}

func (s Samples) blockOf(i int) int { return i * s.Blocks / s.N }

// Ratio is the sum of the parts over the sum of the wholes, as a mean, a share or a rate is.
func (s Samples) Ratio() Statistic {
	parts, wholes := make([]float64, s.Blocks), make([]float64, s.Blocks)
	for i := range s.N {
		part, whole := s.At(i)
		parts[s.blockOf(i)] += part
		wholes[s.blockOf(i)] += whole
	}
	return Statistic{s.Blocks, func(weights []int) float64 {
		var part, whole float64
		for block, weight := range weights {
			part += float64(weight) * parts[block]
			whole += float64(weight) * wholes[block]
		}
		if whole == 0 {
			return math.NaN()
		}
		return part / whole
	}}
}

// Quantile is a percentile of the parts, by nearest rank as in summaries: the least value that has that percent of
// the draw at or below it.
func (s Samples) Quantile(percent int) Statistic {
	blocks := make(sortedBlocks, s.Blocks)
	for i := range blocks {
		blocks[i] = make([]float64, 0, s.N/s.Blocks+1)
	}
	for i := range s.N {
		if value, whole := s.At(i); whole != 0 {
			blocks[s.blockOf(i)] = append(blocks[s.blockOf(i)], value)
		}
	}
	for _, block := range blocks {
		slices.Sort(block)
	}
	return Statistic{s.Blocks, func(weights []int) float64 {
		drawn := blocks.countUpTo(math.MaxFloat64, weights)
		if drawn == 0 {
			return math.NaN()
		}
		rank := (drawn*percent + 99) / 100 // rounded up
		return blocks.atRank(rank, weights)
	}}
}

type sortedBlocks [][]float64

// atRank returns the least value of a draw that has so many at or below it. It bisects each block in turn,
// between the nearest values so far that fall short of the rank and that reach it.
func (blocks sortedBlocks) atRank(rank int, weights []int) float64 {
	short, reaching := math.Inf(-1), math.Inf(1)
	for _, block := range blocks {
		sort.Search(len(block), func(i int) bool {
			switch v := block[i]; {
			case v <= short || v >= reaching:
			case blocks.countUpTo(v, weights) >= rank:
				reaching = v
			default:
				short = v
			}
			return block[i] >= reaching
		})
	}
	return reaching
}

// countUpTo returns how many values of a draw are at most v.
func (blocks sortedBlocks) countUpTo(v float64, weights []int) (n int) {
	above := math.Nextafter(v, math.Inf(1))
	for block, weight := range weights {
		if weight > 0 {
			below, _ := slices.BinarySearch(blocks[block], above)
			n += weight * below
		}
	}
	return n
}

// Minus is the difference of two statistics with equally many blocks. It pairs the blocks by position, so what both
// runs share, such as a ramp or the same draw of arrivals, cancels and is not taken for noise.
func (s Statistic) Minus(other Statistic) Statistic {
	return Statistic{s.blocks, func(weights []int) float64 { return s.of(weights) - other.of(weights) }}
}

// LogOver is the logarithm of s over other, paired as in Minus. Times and rates are noisy in proportion to their
// size, so on this scale a margin is a factor.
func (s Statistic) LogOver(other Statistic) Statistic {
	return Statistic{s.blocks, func(weights []int) float64 {
		return math.Log(s.of(weights)) - math.Log(other.of(weights))
	}}
}

// Observed is the figure of the run as it happened, with each block once.
func (s Statistic) Observed() float64 { return s.of(slices.Repeat([]int{1}, s.blocks)) }

// drawn returns the figure for each draw that has one. The seed is fixed, so that a verdict repeats.
func (s Statistic) drawn() []float64 {
	random := rand.New(rand.NewPCG(1, 1))
	weights := make([]int, s.blocks)
	values := make([]float64, 0, draws)
	for range draws {
		clear(weights)
		for range s.blocks {
			weights[random.IntN(s.blocks)]++
		}
		if v := s.of(weights); !math.IsNaN(v) && !math.IsInf(v, 0) {
			values = append(values, v)
		}
	}
	return values
}

// Interval spans the middle 90% of the draws, which is the percentile interval. It is nil with too few blocks.
func (s Statistic) Interval() *[2]float64 {
	if s.blocks < FewestBlocks {
		return nil
	}
	values := s.drawn()
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	tail := len(values) * tailPercent / 100
	return &[2]float64{values[tail], values[len(values)-1-tail]}
}

// Margin is the rise that chance alone exceeds with probability risk.
//
// A gate's risks are too small to read off a few hundred draws, so this takes their standard deviation and assumes a
// bell shape. Two corrections allow for having only n blocks. The bootstrap's variance is low by a factor of
// (n-1)/n, and a spread from few blocks is itself rough, which Student's t with n-1 degrees of freedom covers.
func (s Statistic) Margin(risk float64) float64 {
	values := s.drawn()
	if s.blocks < 2 || len(values) < 2 {
		return 0
	}
	n := float64(s.blocks)
	t := distuv.StudentsT{Sigma: 1, Nu: n - 1}
	return t.Quantile(1-risk) * stat.StdDev(values, nil) * math.Sqrt(n/(n-1))
}
