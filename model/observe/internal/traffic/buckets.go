package traffic

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/internal/history"
)

// sampleOf guesses the quantiles of some lengths, from their histogram, which may be nil, and their
// tally in each step between scrapes. The sample has their mean.
//
// Buckets are wide, so within each the lengths follow a lognormal curve through all the bounds, tilted
// until the mean is right. The steps say more: a mean of n lengths varies by their variance over n.
// That decides the spread where there are no buckets, or where they are coarse and their guess is clearly too wide.
func sampleOf(buckets []history.Bucket, steps []history.Tally) []float64 {
	average, variance, doubt := moments(steps)
	sample := make([]float64, quantiles)
	fullest, below := 0.0, 0.0
	for _, b := range buckets {
		fullest, below = max(fullest, b.Share-below), b.Share
	}
	if len(buckets) < 2 {
		const usualSigma = 0.5
		sigma := usualSigma
		if !math.IsInf(doubt, 1) {
			sigma = math.Sqrt(math.Log1p(variance / (average * average)))
		}
		for i := range sample {
			sample[i] = math.Exp(sigma * distuv.UnitNormal.Quantile(middleOf(i, quantiles)))
		}
		return withMean(sample, average)
	}

	const leastTilt, mostTilt, coarse = 1e-3, 1e3, 0.4
	places := placeInBuckets(buckets, average)
	fill := func(tilt float64) float64 {
		for i, p := range places {
			sample[i] = p.low + (p.high-p.low)*math.Pow(p.within, 1/tilt)
		}
		return mean(sample)
	}
	fill(solve(leastTilt, mostTilt, average, fill))
	sample = withMean(sample, average)
	if own := stat.PopVariance(sample, nil); fullest >= coarse && variance*doubt < own {
		for i := range sample {
			sample[i] = average + (sample[i]-average)*math.Sqrt(variance/own)
		}
	}
	return sample
}

// moments returns the mean of the lengths, their variance, and the factor by which chance
// could have put that off. It is infinite if there are too few steps.
func moments(steps []history.Tally) (average, variance, doubt float64) {
	const fewest, deviations, logVariance = 5, 2, 3 // the last is that of a mean of such squares, times their number
	var all history.Tally
	var squares []float64
	var step, last history.Tally
	for _, next := range steps {
		all = history.Tally{Count: all.Count + next.Count, Sum: all.Sum + next.Sum}
		if step = (history.Tally{Count: step.Count + next.Count, Sum: step.Sum + next.Sum}); step.Count < 1 {
			continue
		}
		if last.Count > 0 { // neighbours are compared, so that a slow change of the traffic is not taken for spread
			change := step.Mean() - last.Mean()
			squares = append(squares, change*change/(1/step.Count+1/last.Count))
		}
		last, step = step, history.Tally{}
	}
	if len(squares) < fewest {
		return max(all.Mean(), 1), 0, math.Inf(1)
	}
	return max(all.Mean(), 1), mean(squares), math.Exp(deviations * math.Sqrt(logVariance/float64(len(squares))))
}

func withMean(sample []float64, average float64) []float64 {
	factor := average / mean(sample)
	for i := range sample {
		sample[i] = max(sample[i]*factor, 1)
	}
	return sample
}

// place is a bucket's bounds, and how far from the one to the other a length lies.
type place struct{ low, high, within float64 }

func placeInBuckets(buckets []history.Bucket, average float64) []place {
	const leastShare = 1e-6 // of the curve; a bucket farther out is filled evenly
	curve, curved := lognormalThrough(buckets)
	places := make([]place, 0, quantiles)
	last := history.Bucket{Bound: 1}
	for _, b := range buckets {
		if math.IsInf(b.Bound, 1) {
			b.Bound, b.Share = 2*max(last.Bound, average), 1
		}
		b.Bound = max(b.Bound, last.Bound)
		from, to := curve.CDF(last.Bound), curve.CDF(b.Bound)
		for i := len(places); i < quantiles && middleOf(i, quantiles) <= b.Share; i++ {
			p := place{last.Bound, b.Bound, (middleOf(i, quantiles) - last.Share) / (b.Share - last.Share)}
			if curved && to-from > leastShare {
				p.within = min(max((curve.Quantile(from+p.within*(to-from))-p.low)/(p.high-p.low), 0), 1)
			}
			places = append(places, p)
		}
		last = b
	}
	return places
}

// lognormalThrough fits a line to the bounds that divide the lengths, where a lognormal's lie on one.
func lognormalThrough(buckets []history.Bucket) (curve distuv.LogNormal, ok bool) {
	const tail = 0.005
	var deviations, logs []float64
	for _, b := range buckets {
		if b.Share > tail && b.Share < 1-tail && b.Bound > 0 && !math.IsInf(b.Bound, 1) {
			deviations, logs = append(deviations, distuv.UnitNormal.Quantile(b.Share)), append(logs, math.Log(b.Bound))
		}
	}
	if len(logs) < 2 || deviations[0] == deviations[len(deviations)-1] {
		return distuv.LogNormal{Sigma: 1}, false
	}
	curve.Mu, curve.Sigma = stat.LinearRegression(deviations, logs, nil, false)
	return curve, true
}
