package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// statistic is one latency that an SLO can bound.
type statistic struct {
	key, name string
	limit     func(scenarios.SLO) time.Duration
	value     func(record.Summary) float64
}

var ttftStatistics = []statistic{
	{"ttft_mean", "mean TTFT", func(o scenarios.SLO) time.Duration { return o.TTFTMean }, func(s record.Summary) float64 { return s.TTFT.Mean }},
	{"ttft_p50", "median TTFT", func(o scenarios.SLO) time.Duration { return o.TTFTP50 }, func(s record.Summary) float64 { return s.TTFT.P50 }},
	{"ttft_p90", "p90 TTFT", func(o scenarios.SLO) time.Duration { return o.TTFTP90 }, func(s record.Summary) float64 { return s.TTFT.P90 }},
	{"ttft_p95", "p95 TTFT", func(o scenarios.SLO) time.Duration { return o.TTFTP95 }, func(s record.Summary) float64 { return s.TTFT.P95 }},
	ttftP99,
}

var ttftP99 = statistic{"ttft_p99", "p99 TTFT", func(o scenarios.SLO) time.Duration { return o.TTFTP99 }, func(s record.Summary) float64 { return s.TTFT.P99 }}

var latencyStatistics = slices.Concat(ttftStatistics, []statistic{
	{"itl_p99", "p99 inter-token latency", func(o scenarios.SLO) time.Duration { return o.ITLP99 }, func(s record.Summary) float64 { return s.ITL.P99 }},
	{"e2e_p99", "p99 end-to-end time", func(o scenarios.SLO) time.Duration { return o.E2EP99 }, func(s record.Summary) float64 { return s.E2E.P99 }},
})

// target is a bound on TTFT that the limit must keep.
type target struct {
	statistic statistic
	stream    string // empty for all
	seconds   float64
	timeout   bool // it is the clients' time-out, not part of the SLO
}

func (t target) key() string {
	switch {
	case t.timeout:
		return "client.timeout"
	case t.stream != "":
		return "streams." + t.stream + ".slo." + t.statistic.key
	default:
		return "slo." + t.statistic.key
	}
}

func (t target) isCentral() bool { return t.statistic.key != ttftP99.key }

// eachSLO visits the scenario's overall SLO, under the name "", and each stream's.
func eachSLO(s *scenarios.Scenario, visit func(stream string, slo scenarios.SLO)) {
	visit("", s.SLO)
	for _, stream := range s.Streams {
		if stream.SLO != (scenarios.SLO{}) {
			visit(stream.Name, stream.SLO)
		}
	}
}

func anySLO(s *scenarios.Scenario, is func(scenarios.SLO) bool) (found bool) {
	eachSLO(s, func(_ string, slo scenarios.SLO) { found = found || is(slo) })
	return found
}

func hasSLO(s *scenarios.Scenario) bool {
	return anySLO(s, func(o scenarios.SLO) bool { return o != scenarios.SLO{} })
}

// boundsRejections reports whether shedding can break the SLO.
func boundsRejections(s *scenarios.Scenario) bool {
	return anySLO(s, func(o scenarios.SLO) bool { return o.MaxRejected != nil || o.MinGoodput != nil })
}

func targetsOf(s *scenarios.Scenario) (targets []target) {
	eachSLO(s, func(stream string, slo scenarios.SLO) {
		for _, statistic := range ttftStatistics {
			if limit := statistic.limit(slo); limit > 0 {
				targets = append(targets, target{statistic: statistic, stream: stream, seconds: limit.Seconds()})
			}
		}
	})
	if s.Client.Timeout > 0 {
		targets = append(targets, target{statistic: ttftP99, seconds: s.Client.Timeout.Seconds(), timeout: true})
	}
	return targets
}

func partOf(summary record.Summary, stream string) (record.Summary, bool) {
	if stream == "" {
		return summary, true
	}
	return summary.Of(stream)
}

// worst gives the target that summary comes nearest to, or exceeds most.
func worst(targets []target, summary record.Summary) bound {
	b := bound{target: targets[0]}
	for _, t := range targets {
		if part, ok := partOf(summary, t.stream); ok {
			if ratio := t.statistic.value(part) / t.seconds; ratio > b.ratio {
				b = bound{ratio, t}
			}
		}
	}
	return b
}

func compareBounds(a, b bound) int { return cmp.Compare(a.ratio, b.ratio) }

// misses lists the targets of s that summary does not meet.
func misses(s *scenarios.Scenario, summary record.Summary) []Miss {
	missed := []Miss{}
	eachSLO(s, func(stream string, slo scenarios.SLO) {
		part, ok := partOf(summary, stream)
		if !ok {
			return
		}
		check := func(key string, limit *float64, value float64, floor bool) {
			const slack = 1e-12 // 5 of 100 must meet 5%
			if limit != nil && (floor && value < *limit-slack || !floor && value > *limit+slack) {
				missed = append(missed, Miss{Stream: stream, Key: key, Target: *limit, Value: value})
			}
		}
		for _, statistic := range latencyStatistics {
			if limit := statistic.limit(slo).Seconds(); limit > 0 {
				check(statistic.key, &limit, statistic.value(part), false)
			}
		}
		check("max_rejected", slo.MaxRejected, part.RejectedRate, false)
		abandoned, failed := slo.MaxAbandoned, slo.MaxFailed
		// These are never free: where no SLO makes room for them, none is allowed.
		if stream == "" && !anySLO(s, func(o scenarios.SLO) bool { return o.MaxAbandoned != nil || o.MinGoodput != nil }) {
			abandoned = new(0.0)
		}
		if stream == "" && !anySLO(s, func(o scenarios.SLO) bool { return o.MaxFailed != nil || o.MinGoodput != nil }) {
			failed = new(0.0)
		}
		check("max_abandoned", abandoned, part.AbandonedRate, false)
		check("max_failed", failed, part.FailedRate, false)
		check("min_goodput", slo.MinGoodput, part.Goodput, true)
		check("min_hit_rate", slo.MinHitRate, part.HitRate, true)
	})
	return missed
}

// meets is false for a run that served nothing, whose latencies mean nothing.
func meets(s *scenarios.Scenario, summary record.Summary) bool {
	return summary.Outcomes.OK > 0 && len(misses(s, summary)) == 0
}
