package gate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/model/record"
)

const (
	mostBlocks    = 20
	fewestBlocks  = 10 // unless they would be shorter than shortestBlock
	shortestBlock = 4
	resamples     = 200
)

// attempts are those of a run or a stream, without the warm-up, in order of sending.
type attempts []*record.Request

func attemptsOf(run *record.Run) attempts {
	all := make(attempts, 0, len(run.Requests))
	for i := range run.Requests {
		if r := &run.Requests[i]; !r.Warmup {
			all = append(all, r)
		}
	}
	slices.SortStableFunc(all, func(a, b *record.Request) int { return cmp.Compare(a.Scheduled, b.Scheduled) })
	return all
}

func (a attempts) where(keep func(*record.Request) bool) attempts {
	var kept attempts
	for _, r := range a {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func (a attempts) ok() attempts {
	return a.where(func(r *record.Request) bool { return r.Outcome == record.OK })
}

func (a attempts) of(stream string) attempts {
	return a.where(func(r *record.Request) bool { return r.Stream == stream })
}

func (a attempts) oneBurst() bool { return a[0].Scheduled == a[len(a)-1].Scheduled }

// blocks says into how many stretches to cut a. Attempts of one busy period share
// their luck, so blocks are made longer when such periods would span them.
func (a attempts) blocks() int {
	n := mostBlocks
	if queueingOf(a).periodAttempts > float64(len(a))/mostBlocks {
		n = fewestBlocks
	}
	return max(min(n, len(a)/shortestBlock), 1)
}

// A statistic is a figure of a run in which block i occurs weights[i] times. It is
// NaN if those blocks hold nothing to compute it from.
type statistic func(weights []int) float64

// ratio is the sum of one part over the sum of the other, as a mean or a share is. It calls
// parts once for each attempt, in order.
func (a attempts) ratio(blocks int, parts func(*record.Request) (num, den float64)) statistic {
	nums, dens := make([]float64, blocks), make([]float64, blocks)
	for i, r := range a {
		num, den := parts(r)
		nums[i*blocks/len(a)] += num
		dens[i*blocks/len(a)] += den
	}
	return func(weights []int) float64 {
		var num, den float64
		for b, w := range weights {
			num, den = num+float64(w)*nums[b], den+float64(w)*dens[b]
		}
		if den == 0 {
			return math.NaN()
		}
		return num / den
	}
}

// quantile is by nearest rank, as in summaries. It searches sorted blocks, so that a
// resample of a million attempts costs microseconds.
func (a attempts) quantile(blocks, percent int, value func(*record.Request) (float64, bool)) statistic {
	sorted := make([][]float64, blocks)
	for i, r := range a {
		if v, ok := value(r); ok {
			sorted[i*blocks/len(a)] = append(sorted[i*blocks/len(a)], v)
		}
	}
	for _, block := range sorted {
		slices.Sort(block)
	}
	all := slices.Concat(sorted...)
	slices.Sort(all)
	return func(weights []int) float64 {
		upTo := func(v float64) (n int) {
			above := math.Nextafter(v, math.Inf(1))
			for b, w := range weights {
				if w > 0 {
					i, _ := slices.BinarySearch(sorted[b], above)
					n += w * i
				}
			}
			return n
		}
		rank := (upTo(math.MaxFloat64)*percent + 99) / 100
		if rank == 0 {
			return math.NaN()
		}
		return all[sort.Search(len(all), func(i int) bool { return upTo(all[i]) >= rank })]
	}
}

// observed is the statistic of the run as it happened.
func (s statistic) observed(blocks int) float64 { return s(slices.Repeat([]int{1}, blocks)) }

// resampled draws whole blocks with replacement. The seed is fixed, so that a verdict repeats.
func (s statistic) resampled(blocks int) []float64 {
	rng, weights := rand.New(rand.NewPCG(1, 1)), make([]int, blocks)
	values := make([]float64, 0, resamples)
	for range resamples {
		clear(weights)
		for range blocks {
			weights[rng.IntN(blocks)]++
		}
		if v := s(weights); !math.IsNaN(v) && !math.IsInf(v, 0) {
			values = append(values, v)
		}
	}
	return values
}

// interval spans the middle 90% of the resamples, or is nil if there are too few blocks.
func (s statistic) interval(blocks int) *[2]float64 {
	values := s.resampled(blocks)
	if blocks < fewestBlocks/2 || len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	return &[2]float64{values[len(values)/20], values[len(values)-1-len(values)/20]}
}

// margin is how far chance alone lifts the statistic, but with probability risk. A few
// blocks give a rough spread, which Student's t allows for.
func (s statistic) margin(blocks int, risk float64) float64 {
	values := s.resampled(blocks)
	if blocks < 2 || len(values) < 2 {
		return 0
	}
	n := float64(blocks)
	t := distuv.StudentsT{Sigma: 1, Nu: n - 1}
	return t.Quantile(1-risk) * stat.StdDev(values, nil) * math.Sqrt(n/(n-1))
}

// minus pairs the blocks of two runs by position. What the runs share, such as a ramp or
// the same draw of arrivals, then cancels.
func (s statistic) minus(other statistic) statistic {
	return func(weights []int) float64 { return s(weights) - other(weights) }
}

func (s statistic) log() statistic {
	return func(weights []int) float64 { return math.Log(s(weights)) }
}
