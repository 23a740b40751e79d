// Package trend looks at one figure over a series of runs: how much it varies from run to run, whether it
// has been sliding, and where it has stepped.
//
// A handful of runs shows little of a variance, and three that happen to agree would show none. So each
// estimate starts from a usual spread that counts for a few runs, and the series outweighs that as it grows.
// This is the posterior under a scaled inverse chi-squared prior, whose predictions follow Student's t.
package trend

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// usualWeight is how many runs the usual spread counts for. One would leave a tail too heavy for any use.
const usualWeight = 2

// Level is where a series lay, and how sure that is.
type Level struct {
	Mean float64

	squares  float64 // of the residuals
	freedom  float64 // their degrees of freedom
	leverage float64 // the variance of Mean, in units of one run's
}

// Margin is how far beyond Mean one more run falls with probability risk, if nothing has changed.
func (l Level) Margin(usual, risk float64) float64 {
	freedom := l.freedom + usualWeight
	spread := math.Sqrt((l.squares + usualWeight*usual*usual) / freedom)
	return distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(1-risk) * spread * math.Sqrt(1+l.leverage)
}

// Steady is the level of a series that is taken not to have changed.
func Steady(values []float64) Level {
	n := float64(len(values))
	mean, variance := stat.PopMeanVariance(values, nil)
	return Level{Mean: mean, squares: variance * n, freedom: n - 1, leverage: 1 / n}
}

// BeforeSlide fits a series of three or more as steady at first, and then as moving by equal steps up to its
// last value. It returns the level before those steps, and how many fit best.
//
// Steady would take a slide for noise, and its mean would follow it. Here the noise is what the slide leaves.
func BeforeSlide(values []float64) (best Level, steps int) {
	const fewestSteps = 2
	n := float64(len(values))
	taken := make([]float64, len(values)) // steps by each run
	for tried := fewestSteps; tried < len(values); tried++ {
		for i := range taken {
			taken[i] = float64(max(i-(len(values)-1-tried), 0))
		}
		level, step := stat.LinearRegression(taken, values, nil, false)
		mean, variance := stat.PopMeanVariance(taken, nil)
		fit := Level{Mean: level, freedom: n - 2, leverage: (1 + mean*mean/variance) / n}
		for i, v := range values {
			residual := v - level - step*taken[i]
			fit.squares += residual * residual
		}
		if steps == 0 || fit.squares < best.squares {
			best, steps = fit, tried
		}
	}
	return best, steps
}

// Outliers marks the values that lie far from the median: beyond least, and beyond what the others' scatter explains.
func Outliers(values []float64, least float64) []bool {
	const deviations = 6 // median absolute ones, which are four standard deviations of a bell
	middle := median(values)
	distances := make([]float64, len(values))
	for i, v := range values {
		distances[i] = math.Abs(v - middle)
	}
	limit := max(least, deviations*median(distances))
	far := make([]bool, len(values))
	for i, distance := range distances {
		far[i] = distance > limit
	}
	return far
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
