package gate

import (
	"fmt"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/reports/internal/trend"
)

// Several baselines show what one cannot: how much the server varies between days. The run is held to their mean,
// and may be worse by what a single baseline allows, or by what that variation explains if that is more.
const (
	// dayRisk is the chance that an unchanged server has a day beyond the limit. It is not split among the
	// comparisons, as a slow day is slow in all of them.
	dayRisk = 0.004
	// A tolerance is meant to be so many standard deviations of the days.
	usualDeviations = 5
	// A baseline this many tolerances from the median may be a bad day, which must not excuse the run.
	outlierTolerances = 2
	// The days excuse at most this many allowances, since of two unlike baselines neither is known to be the odd one.
	mostDayAllowances = 3
)

// sliding are the figures that are also checked for a slow decline.
var sliding = []string{prefillRate, ttftMean, itlMean, outputTokens}

// pool joins the comparisons of each figure, which come with the oldest baseline first.
func (r *Result) pool(all []comparison) (pooled []comparison) {
	var titles []string
	byTitle := map[string]series{}
	for _, c := range all {
		if byTitle[c.Title()] == nil {
			titles = append(titles, c.Title())
		}
		byTitle[c.Title()] = append(byTitle[c.Title()], c)
	}
	for _, title := range titles {
		s := byTitle[title]
		if len(s) == 1 {
			pooled = append(pooled, s[0])
			continue
		}
		s = r.withoutOutliers(s)
		pooled = append(pooled, s.steady())
		if s[0].Stream == "" && slices.Contains(sliding, s[0].Name) && len(s) > 1 {
			pooled = append(pooled, s.slide())
		}
	}
	return pooled
}

// series is one figure's comparisons with each baseline.
type series []comparison

// badness puts a figure on a scale on which more is worse, and noise is alike at any level.
func (s series) badness(v float64) float64 {
	if s[0].Unit != unitShare {
		v = math.Log(max(v, math.SmallestNonzeroFloat32))
	}
	if s[0].floor {
		return -v
	}
	return v
}

// figure is the inverse of badness.
func (s series) figure(badness float64) float64 {
	if s[0].floor {
		badness = -badness
	}
	if s[0].Unit != unitShare {
		return math.Exp(badness)
	}
	return min(max(badness, 0), 1)
}

func (s series) baselines() (badness []float64) {
	for _, c := range s {
		badness = append(badness, s.badness(*c.Baseline))
	}
	return badness
}

// allowance is the mean of the badness that each baseline allows: for the tolerance,
// and with the noise within the runs.
func (s series) allowance(risk float64) (tolerated, limit float64) {
	for _, c := range s {
		own, withNoise := c.limits(risk)
		tolerated += s.badness(own) - s.badness(*c.Baseline)
		limit += s.badness(withNoise) - s.badness(*c.Baseline)
	}
	return tolerated / float64(len(s)), limit / float64(len(s))
}

func (r *Result) withoutOutliers(s series) (kept series) {
	tolerated, allowed := s.allowance(falseAlarms)
	for i, far := range trend.Outliers(s.baselines(), max(outlierTolerances*tolerated, allowed)) {
		if !far {
			kept = append(kept, s[i])
		} else if c := &s[i]; c.Stream == "" {
			r.warn(warn.OddBaseline.Newf("in one baseline %s is %s, which is far from the others, "+
				"and was left out of that comparison", c.label, c.Format(c.Baseline)))
		}
	}
	return kept
}

// steady holds the run to the baselines' mean.
func (s series) steady() comparison {
	c := s.against(trend.Steady(s.baselines()))
	c.whose = "the baselines'"
	return c
}

// slide holds the run to the level from which the latest baselines, and then the run, have moved away.
func (s series) slide() comparison {
	level, steps := trend.BeforeSlide(append(s.baselines(), s.badness(*s[0].Value)))
	c := s.against(level)
	c.Name += "_trend"
	c.whose = fmt.Sprintf("the level %d runs ago of", steps)
	return c
}

func (s series) against(level trend.Level) comparison {
	c := s[len(s)-1]
	c.Baseline = new(s.figure(level.Mean))
	c.limits = func(risk float64) (float64, float64) {
		tolerated, limit := s.allowance(risk)
		if c.Name != failed { // no day excuses errors
			days := level.Margin(tolerated/usualDeviations, dayRisk)
			limit = max(limit, min(days, mostDayAllowances*limit))
		}
		// The scale and its inverse round, which must not fail a run that equals its baselines.
		const rounding = 1e-12
		return s.figure(level.Mean + tolerated + rounding), s.figure(level.Mean + limit + rounding)
	}
	return c
}
