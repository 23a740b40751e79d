package sim

import (
	"math"
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	oneIn = 20    // draws lies beyond each end of a 90% interval
	z90   = 1.645 // standard deviations either side of one
)

// Interval holds the ranges in which a measurement falls nine times in ten, over
// other seeds and over the servers that the fit allows, and with the model's own error.
type Interval struct {
	Replications int        `json:"replications"`
	TTFTMean     [2]float64 `json:"ttft_mean_s"`
	TTFTP50      [2]float64 `json:"ttft_p50_s"`
	TTFTP99      [2]float64 `json:"ttft_p99_s"`
	RejectedRate [2]float64 `json:"rejected_rate"`
	HitRate      [2]float64 `json:"hit_rate"`
	ITLMean      [2]float64 `json:"itl_mean_s"`
}

// intervals widens the spread of the draws by what no draw shows. That is independent of
// them, so the widths add in quadrature.
func intervals(main *Result, others []*Result, fit *deploy.FitInfo) Interval {
	meanError, tailError := fit.MeanError, fit.P99Error
	own := &main.Summary
	if own.TTFT.P99 > 0 {
		tailError = math.Hypot(tailError, math.Log1p(fit.TailError.Seconds()/own.TTFT.P99))
	}
	time := func(deviation float64, figure func(*record.Summary) float64) [2]float64 {
		return widenTime(interval(main, others, figure), figure(own), deviation)
	}
	share := func(figure func(*record.Summary) float64) [2]float64 {
		bounds := interval(main, others, figure)
		if fit.Quality == "" {
			return bounds
		}
		return widenShare(bounds, figure(own), meanError, own.Requests)
	}
	return Interval{
		Replications: max(len(others), 1),
		TTFTMean:     time(meanError, func(s *record.Summary) float64 { return s.TTFT.Mean }),
		TTFTP50:      time(meanError, func(s *record.Summary) float64 { return s.TTFT.P50 }),
		TTFTP99:      time(tailError, func(s *record.Summary) float64 { return s.TTFT.P99 }),
		RejectedRate: share(func(s *record.Summary) float64 { return s.RejectedRate }),
		HitRate:      share(func(s *record.Summary) float64 { return s.HitRate }),
		ITLMean:      time(0, func(s *record.Summary) float64 { return s.ITL.Mean }),
	}
}

// widenTime adds a log-normal error to the bounds of a time.
func widenTime(bounds [2]float64, own, deviation float64) [2]float64 {
	if deviation == 0 || bounds[0] <= 0 {
		return bounds
	}
	factor := func(bound float64) float64 { return math.Exp(math.Hypot(math.Log(bound/own), z90*deviation)) }
	return [2]float64{own / factor(bounds[0]), own * factor(bounds[1])}
}

// widenShare adds the model's error to the bounds of a share of n requests. Nor are they ever
// narrower than a binomial's: a real server's timing decides who is refused or evicted, even
// where every draw has the same arrivals and the same outcome.
func widenShare(bounds [2]float64, own, deviation float64, n int) [2]float64 {
	spread := z90 * math.Sqrt(own*(1-own))
	width := func(bound float64) float64 {
		return math.Hypot(max(math.Abs(bound-own), spread/math.Sqrt(float64(max(n, 1)))), spread*deviation)
	}
	return [2]float64{max(own-width(bounds[0]), 0), min(own+width(bounds[1]), 1)}
}

// interval predicts a further draw from the order of the replications. It is as likely
// to fall in any of the n+1 gaps between n of them, so leaving a twentieth of the gaps
// at each end holds it nine times in ten, whatever the distribution. The interval is
// stretched to hold the main draw.
func interval(main *Result, others []*Result, figure func(*record.Summary) float64) [2]float64 {
	own := figure(&main.Summary)
	if len(others) == 0 {
		return [2]float64{own, own}
	}
	values := make([]float64, len(others))
	for i, r := range others {
		values[i] = figure(&r.Summary)
	}
	slices.Sort(values)
	gaps := max((len(values)+1)/oneIn, 1)
	return [2]float64{min(own, values[gaps-1]), max(own, values[len(values)-gaps])}
}
