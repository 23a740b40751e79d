package traffic

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/scenarios"
)

// quantiles is how many points stand for a distribution.
const quantiles = 400

func mean(values []float64) float64 { return stat.Mean(values, nil) }

// middleOf is the share of a distribution that lies below the i-th of n points.
func middleOf(i, n int) float64 { return (float64(i) + 0.5) / float64(n) }

// fitLength finds the distribution of a scenario that is nearest to some sorted lengths, and has their mean.
// Its error is the mean distance in tokens between like quantiles, which is Wasserstein's.
func fitLength(sorted []float64) (best scenarios.Length, distance float64) {
	points := condense(sorted)
	average, deviation := stat.PopMeanStdDev(points, nil)
	least := math.Inf(1)
	// A queue feels the square of a length, so the choice goes by squared distances.
	consider := func(l scenarios.Length, favour float64, quantile func(share float64) float64) {
		var sum, squares float64
		for i, point := range points {
			miss := quantile(middleOf(i, len(points))) - point
			sum, squares = sum+math.Abs(miss), squares+miss*miss
		}
		if squares/favour < least {
			best, distance, least = l, sum/float64(len(points)), squares/favour
		}
	}

	consider(scenarios.Length{Value: whole(average)}, 1, func(float64) float64 { return average })
	const allAlike, simpler = 0.02, 1.2
	if deviation <= allAlike*average {
		return best, distance
	}
	half := min(math.Sqrt(3)*deviation, average-1)
	consider(scenarios.Length{Dist: "uniform", Min: whole(average - half), Max: whole(average + half)}, simpler,
		func(share float64) float64 { return average + half*(2*share-1) })

	low, high := sorted[0], sorted[len(sorted)-1]
	tail := func(share float64) float64 { return -math.Log1p(-share) }
	scale, quantile := scaled(tail, average, low, high)
	consider(scenarios.Length{Dist: "exponential", Mean: whole(scale), Min: whole(low), Max: whole(high)}, 1, quantile)
	for sigma := 0.05; sigma < 3; sigma *= 1.08 {
		shape := func(share float64) float64 { return math.Exp(sigma * distuv.UnitNormal.Quantile(share)) }
		median, quantile := scaled(shape, average, low, high)
		l := scenarios.Length{Dist: "lognormal", Median: whole(median), Min: whole(low), Max: whole(high)}
		l.P99 = max(whole(float64(l.Median)*shape(0.99)), l.Median+1)
		consider(l, 1, quantile)
	}
	return best, distance
}

// scaled finds the factor that gives a shape, once clipped, that mean.
func scaled(shape func(share float64) float64, average, low, high float64) (float64, func(float64) float64) {
	points := make([]float64, quantiles)
	for i := range points {
		points[i] = shape(middleOf(i, quantiles))
	}
	factor := solve(low, high, average, func(factor float64) (sum float64) {
		for _, point := range points {
			sum += min(max(factor*point, low), high)
		}
		return sum / quantiles
	})
	return factor, func(share float64) float64 { return min(max(factor*shape(share), low), high) }
}

// solve finds where a rising function reaches a value, between two positive bounds.
func solve(low, high, value float64, rising func(float64) float64) float64 {
	const halvings = 24
	for range halvings {
		if middle := math.Sqrt(low * high); rising(middle) < value {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Sqrt(low * high)
}

// condense returns the means of equal shares of some sorted values.
func condense(sorted []float64) []float64 {
	n := min(len(sorted), quantiles)
	points := make([]float64, n)
	for i := range points {
		points[i] = mean(sorted[i*len(sorted)/n : (i+1)*len(sorted)/n])
	}
	return points
}

func whole(tokens float64) int {
	const longest = 100_000_000 // that a scenario takes
	return int(min(max(math.Round(tokens), 1), longest))
}
