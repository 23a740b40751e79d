package gate

import (
	"strings"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/resample"
	"github.com/spillway-llm/spillway/scenarios"
)

// Names of the checks that have a rule of their own.
const (
	prefillRate  = "prefill_rate"
	outputTokens = "output_tokens"
	ttftMean     = "ttft_mean"
	ttftP50      = "ttft_p50"
	ttftP99      = "ttft_p99"
	itlMean      = "itl_mean"
	itlP95       = "itl_p95"
	abandoned    = "abandoned"
	failed       = "failed"
	goodput      = "goodput"
	hitRate      = "hit_rate"
)

// figure is a target of the SLO as the gate names and resamples it.
type figure struct {
	*slo.Target
	name string
}

// figureOf names a share by what it counts: the check of max_rejected is "rejected".
func figureOf(t *slo.Target) figure {
	name := t.Key
	if t.Unit == slo.Share {
		name = strings.TrimPrefix(strings.TrimPrefix(name, "max_"), "min_")
	}
	return figure{t, name}
}

// figures are all that a baseline can be compared on: the targets, and the mean inter-token latency, which no SLO
// can bound but which shows slower decoding sooner than its p99 does.
var figures = func() (all []figure) {
	for t := range slo.All() {
		if t.Key == itlP95 {
			mean := *t
			mean.Label, mean.Percent = "mean inter-token latency", 0
			all = append(all, figure{&mean, itlMean})
		}
		all = append(all, figureOf(t))
	}
	return all
}()

// figureNamed has no Target if there is no such figure.
func figureNamed(name string) figure {
	for _, f := range figures {
		if f.name == name {
			return f
		}
	}
	return figure{}
}

// boundedBy reports whether o sets a limit on the figure.
func (f figure) boundedBy(o *scenarios.SLO) bool {
	_, set := f.Limit(o)
	return set && f.name != itlMean
}

// statistic is the figure of a, cut into so many blocks. Only goodput looks at within.
func (f figure) statistic(a attempts, blocks int, within record.Targets) resample.Statistic {
	samples := a.samples(blocks, func(r *record.Request) (part, whole float64) { return f.Sample(r, within) })
	if f.Percent > 0 {
		return samples.Quantile(f.Percent)
	}
	return samples.Ratio()
}

// isBetweenTokens reports whether replies that are held back hide the figure.
func (f figure) isBetweenTokens() bool {
	return strings.HasPrefix(f.name, "itl_") || strings.HasPrefix(f.name, "max_gap_")
}

// of is the figure of a as it happened. It is not for goodput.
func (f figure) of(a attempts) float64 { return f.statistic(a, 1, record.Targets{}).Observed() }

// samplesIn counts the attempts that have the figure.
func (f figure) samplesIn(a attempts) int {
	return a.count(func(r *record.Request) bool {
		_, whole := f.Sample(r, record.Targets{})
		return whole != 0
	})
}
