package traffic

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// mostBins of time are told apart, and mostStages written.
	mostBins, mostStages = 600, 48
	// mostCV is the most that a scenario takes.
	mostCV = 30
)

// rate is how arrivals are spread over time.
type rate struct {
	stages []stage
	cv     float64 // of the gaps; 1 is Poisson
}

type stage struct {
	end   time.Duration
	share float64 // of all arrivals
}

// rateOf finds the stages in the counts of equal bins that last so long together.
//
// It takes the division that best explains the counts, less a price for each stage, by dynamic
// programming. This is Scargle's Bayesian blocks. Bursty counts vary more by chance, so the price
// grows with their dispersion.
func rateOf(counts []float64, length time.Duration) rate {
	const leastDispersion, dearer = 0.5, 1.5
	dispersion := Dispersion(counts)
	r := rate{cv: math.Sqrt(dispersion)}
	var ends []int
	for price := max(dispersion, leastDispersion) * math.Log(float64(len(counts)+2)); ; price *= dearer {
		if ends = blocks(counts, price); len(ends) <= mostStages {
			break
		}
	}
	total, from := floats.Sum(counts), 0
	grain := time.Second
	for grain > time.Millisecond && grain > length/time.Duration(len(counts)) {
		grain /= 10
	}
	for _, end := range ends {
		at := time.Duration(float64(length) * float64(end) / float64(len(counts))).Round(grain)
		r.stages = append(r.stages, stage{max(at, time.Duration(end)*grain), floats.Sum(counts[from:end]) / total})
		from = end
	}
	return r
}

// blocks returns where each block ends.
func blocks(counts []float64, price float64) (ends []int) {
	best, start := make([]float64, len(counts)+1), make([]int, len(counts)+1)
	for end := 1; end <= len(counts); end++ {
		best[end] = math.Inf(-1)
		var n float64
		for from := end - 1; from >= 0; from-- {
			score := best[from] - price
			if n += counts[from]; n > 0 {
				score += n * math.Log(n/float64(end-from)) // the log likelihood at the block's own rate
			}
			if score >= best[end] {
				best[end], start[end] = score, from
			}
		}
	}
	for end := len(counts); end > 0; end = start[end] {
		ends = append(ends, end)
	}
	slices.Reverse(ends)
	return ends
}

// Dispersion is the variance of counts over their mean, which for a renewal process is the square of
// its gaps' CV. It is 1, as for Poisson arrivals, unless the counts clearly show another.
//
// It compares neighbours, so that a slow change of rate does not count. A sudden one would, so the
// largest differences are left out, and the mean of the rest is scaled up as a chi-square's would be.
func Dispersion(counts []float64) float64 {
	const (
		keptShare, keptMean = 0.85, 0.52
		logVariance         = 4.5 // of the estimate, times the number of differences
		deviations          = 2.5
		fewest              = 8
	)
	var squares []float64
	for i := 1; i < len(counts); i++ {
		if a, b := counts[i-1], counts[i]; a+b > 0 {
			squares = append(squares, (a-b)*(a-b)/(a+b))
		}
	}
	if len(squares) < fewest {
		return 1
	}
	slices.Sort(squares)
	dispersion := max(mean(squares[:int(keptShare*float64(len(squares)))])/keptMean, 1e-2)
	if math.Abs(math.Log(dispersion)) < deviations*math.Sqrt(logVariance/float64(len(squares))) {
		return 1
	}
	return dispersion
}

// rateOfTimes is rateOf for arrivals whose times are known, which then give the CV.
func rateOfTimes(times []time.Duration, length time.Duration) rate {
	const inBin = 8
	counts := make([]float64, min(max(len(times)/inBin, 1), mostBins, max(int(length/time.Millisecond), 1)))
	for _, at := range times {
		counts[min(int(float64(at)/float64(length)*float64(len(counts))), len(counts)-1)]++
	}
	r := rateOf(counts, length)

	// Gaps are measured in the arrivals that were expected in them, so that the stages do not count as bursts.
	var gaps []float64
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, r.shareBefore(times[i])-r.shareBefore(times[i-1]))
	}
	const noticeable, deviations, fewest = 0.1, 3, 20
	r.cv = 1
	if average, deviation := stat.MeanStdDev(gaps, nil); len(gaps) >= fewest && average > 0 {
		if cv := deviation / average; math.Abs(cv-1) > max(noticeable, deviations/math.Sqrt(float64(len(gaps)))) {
			r.cv = cv
		}
	}
	return r
}

func (r rate) shareBefore(at time.Duration) (share float64) {
	var from time.Duration
	for _, s := range r.stages {
		share += s.share * min(max(float64(at-from)/float64(s.end-from), 0), 1)
		from = s.end
	}
	return share
}

// arrivals starts so many conversations.
func (r rate) arrivals(conversations float64) scenarios.Arrivals {
	const even = 0.05
	a := scenarios.Arrivals{Type: "poisson"}
	switch {
	case r.cv < even:
		a.Type = "constant"
	case r.cv != 1:
		a.Type, a.CV = "gamma", math.Round(100*min(r.cv, mostCV))/100
	}
	var from time.Duration
	for _, s := range r.stages {
		perSecond := significant(conversations * s.share / (s.end - from).Seconds())
		a.Stages, from = append(a.Stages, scenarios.Stage{Duration: s.end - from, Rate: &perSecond}), s.end
	}
	if only := a.Stages[0]; len(a.Stages) == 1 {
		a.Rate, a.Duration, a.Stages = *only.Rate, only.Duration, nil
	}
	return a
}
