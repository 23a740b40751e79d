package evaluate

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// Confidence is the chance that a fresh run stays under an UpperBound.
	Confidence = 0.95

	// mostDropped is the share of admitted attempts that may be given up or fail while the targets count as kept.
	// It is what a p99 leaves out.
	mostDropped = 0.01
)

// Target is a bound on a latency.
type Target struct {
	Statistic *slo.Target
	Stream    string // empty for all
	Seconds   float64
	// Timeout says that it is the clients' time-out, and no part of the SLO.
	Timeout bool
}

// Key names the target as the scenario does.
func (t Target) Key() string {
	switch {
	case t.Timeout && t.Stream != "":
		return "streams." + t.Stream + ".client.timeout"
	case t.Timeout:
		return "client.timeout"
	case t.Stream != "":
		return "streams." + t.Stream + ".slo." + t.Statistic.Key
	default:
		return "slo." + t.Statistic.Key
	}
}

// IsTTFT reports whether an SLO's target is on the time to the first token.
func IsTTFT(t *slo.Target) bool { return strings.HasPrefix(t.Key, "ttft_") }

// boundsWait reports whether time in a queue counts toward the target. It does not toward one between tokens.
func (t Target) boundsWait() bool {
	return IsTTFT(t.Statistic) || strings.HasPrefix(t.Statistic.Key, "e2e_")
}

// Targets are a scenario's bounds on latencies: the whole run's, each stream's, and last the clients' time-out.
type Targets []Target

// TargetsOf lists the targets of s.
func TargetsOf(s *scenarios.Scenario) Targets {
	targets := latencyTargets(&s.SLO, "")
	for i := range s.Streams {
		targets = append(targets, latencyTargets(&s.Streams[i].SLO, s.Streams[i].Name)...)
	}
	hasOwn := func(st scenarios.Stream) bool { return st.Client.Timeout != nil }
	if !slices.ContainsFunc(s.Streams, hasOwn) {
		return append(targets, timeoutTargets(s.Client, "")...)
	}
	for i := range s.Streams {
		targets = append(targets, timeoutTargets(s.ClientOf(i), s.Streams[i].Name)...)
	}
	return targets
}

func timeoutTargets(c scenarios.Client, stream string) Targets {
	targets := latencyTargets(&scenarios.SLO{TTFTP99: c.Timeout}, stream)
	for i := range targets {
		targets[i].Timeout = true
	}
	return targets
}

func latencyTargets(o *scenarios.SLO, stream string) (targets Targets) {
	for statistic := range slo.All() {
		if seconds, set := statistic.Limit(o); set && statistic.Unit == slo.Seconds {
			targets = append(targets, Target{Statistic: statistic, Stream: stream, Seconds: seconds})
		}
	}
	return targets
}

// Waits are the targets that bound the time in a queue.
func (ts Targets) Waits() Targets {
	return slices.DeleteFunc(slices.Clone(ts), func(t Target) bool { return !t.boundsWait() })
}

// Of gives the targets that apply to a stream.
func (ts Targets) Of(stream string) Targets {
	return slices.DeleteFunc(slices.Clone(ts), func(t Target) bool { return t.Stream != "" && t.Stream != stream })
}

// OnDecode reports whether the speed of decoding counts toward any target.
func (ts Targets) OnDecode() bool {
	return slices.ContainsFunc(ts, func(t Target) bool { return !IsTTFT(t.Statistic) })
}

// Tightest is the least of the targets in seconds, or 0 if there are none.
func (ts Targets) Tightest() float64 {
	if len(ts) == 0 {
		return 0
	}
	return slices.MinFunc(ts, bySeconds).Seconds
}

// Loosest is the greatest of the targets in seconds, or 0 if there are none.
func (ts Targets) Loosest() float64 {
	if len(ts) == 0 {
		return 0
	}
	return slices.MaxFunc(ts, bySeconds).Seconds
}

func bySeconds(a, b Target) int { return cmp.Compare(a.Seconds, b.Seconds) }

// Bound is a latency, as a multiple of the target that it comes nearest to or exceeds most.
type Bound struct {
	Ratio  float64
	Target Target
	// Drops says that admitted requests are given up or fail, which hides their waits from Ratio.
	Drops bool
}

// Seconds is the latency itself.
func (b Bound) Seconds() float64 { return b.Ratio * b.Target.Seconds }

// Kept reports whether every target holds.
func (b Bound) Kept() bool { return b.Ratio <= 1 && !b.Drops }

// Worst says how a run of s, or of a load made from it, stands against the targets of s.
func (ts Targets) Worst(s *scenarios.Scenario, summary *record.Summary) Bound {
	verdict := slo.Judge(s, summary)
	var worst Bound
	for i, t := range ts {
		if ratio := t.value(verdict, summary) / t.Seconds; i == 0 || ratio > worst.Ratio {
			worst.Ratio, worst.Target = ratio, t
		}
	}
	// A prompt that can never fit fails at once, whatever the settings.
	o := summary.Outcomes
	dropped := o.Abandoned + o.Failed - summary.Reasons[record.ReasonBadRequest]
	worst.Drops = float64(dropped) > mostDropped*float64(dropped+o.OK)
	return worst
}

// value is the statistic as the judge found it, or 0 for a stream that sent nothing.
func (t Target) value(verdict slo.Verdict, summary *record.Summary) float64 {
	if t.Timeout && t.Stream != "" {
		part, _ := summary.Of(t.Stream)
		return part.TTFT.P99
	} else if t.Timeout {
		return summary.TTFT.P99
	}
	for _, finding := range verdict {
		if finding.Target == t.Statistic && finding.Stream == t.Stream {
			return finding.Value
		}
	}
	return 0
}

func worstOf(bounds ...Bound) Bound {
	worst := slices.MaxFunc(bounds, func(a, b Bound) int { return cmp.Compare(a.Ratio, b.Ratio) })
	worst.Drops = slices.ContainsFunc(bounds, func(b Bound) bool { return b.Drops })
	return worst
}

// UpperBound is a value that one more draw stays under with a chance of Confidence.
//
// For n draws from a normal distribution, with mean m and standard deviation s, the one-sided prediction limit is
// m + t·s·√(1 + 1/n), where t is that quantile of Student's t with n-1 degrees of freedom. The 1 is the new draw's
// own variance, and 1/n that of m. The draws may be skewed, so the result is never less than the worst of them.
func UpperBound(draws []Bound) Bound {
	worst := worstOf(draws...)
	if len(draws) == 1 {
		return worst
	}
	ratios := make([]float64, len(draws))
	for i, draw := range draws {
		ratios[i] = draw.Ratio
	}
	n := float64(len(draws))
	mean, deviation := stat.MeanStdDev(ratios, nil)
	t := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(Confidence)
	worst.Ratio = max(worst.Ratio, mean+t*deviation*math.Sqrt(1+1/n))
	return worst
}
