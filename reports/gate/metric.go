package gate

import (
	"math"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// Values of Check.Unit.
const (
	unitSeconds = "s"
	unitShare   = "share"
	unitRate    = "tokens_per_s"
)

func format(unit string, v float64) string {
	switch unit {
	case unitSeconds:
		return units.Duration(time.Duration(math.Round(min(v, 1e9) * 1e9)))
	case unitShare:
		return units.Share(v)
	}
	return units.Count(int64(math.Round(v))) + " tok/s"
}

// fewestForMean keeps a mean or a median from resting on a handful of attempts.
const fewestForMean = 10

// latency is a mean or a quantile of a time, over ok attempts.
type latency struct {
	name, label string
	percent     int // 0 for the mean
	value       func(*record.Request) (float64, bool)
	limit       func(*scenarios.SLO) time.Duration
	routine     bool          // compared with a baseline even if the SLO does not name it
	jitter      time.Duration // a rise this small is the network's or the client's
}

const (
	meanITL       = "itl_mean"
	networkJitter = 5 * time.Millisecond
)

var latencies = []latency{
	{"ttft_mean", "mean TTFT", 0, ttft, func(s *scenarios.SLO) time.Duration { return s.TTFTMean }, true, networkJitter},
	{"ttft_p50", "median TTFT", 50, ttft, func(s *scenarios.SLO) time.Duration { return s.TTFTP50 }, false, networkJitter},
	{"ttft_p90", "TTFT p90", 90, ttft, func(s *scenarios.SLO) time.Duration { return s.TTFTP90 }, false, networkJitter},
	{"ttft_p95", "TTFT p95", 95, ttft, func(s *scenarios.SLO) time.Duration { return s.TTFTP95 }, false, networkJitter},
	{"ttft_p99", "TTFT p99", 99, ttft, func(s *scenarios.SLO) time.Duration { return s.TTFTP99 }, true, networkJitter},
	{meanITL, "mean inter-token latency", 0, itl, func(*scenarios.SLO) time.Duration { return 0 }, true, networkJitter / 50},
	{"itl_p99", "inter-token latency p99", 99, itl, func(s *scenarios.SLO) time.Duration { return s.ITLP99 }, false, networkJitter / 5},
	{"e2e_p99", "end-to-end p99", 99, e2e, func(s *scenarios.SLO) time.Duration { return s.E2EP99 }, false, networkJitter},
}

func ttft(r *record.Request) (float64, bool) { return r.TTFT.Seconds(), r.Outcome == record.OK }

func e2e(r *record.Request) (float64, bool) {
	return r.E2E.Seconds(), r.Outcome == record.OK && r.E2E >= r.TTFT
}

func itl(r *record.Request) (float64, bool) {
	d, ok := r.ITL()
	return d.Seconds(), ok && r.Outcome == record.OK
}

// needs is the fewest values of which one is expected beyond the quantile.
func (l *latency) needs() int { return max(100/(100-l.percent), fewestForMean) }

func (l *latency) count(a attempts) (n int) {
	for _, r := range a {
		if _, ok := l.value(r); ok {
			n++
		}
	}
	return n
}

func (l *latency) of(a attempts, blocks int) statistic {
	if l.percent > 0 {
		return a.quantile(blocks, l.percent, l.value)
	}
	return a.ratio(blocks, func(r *record.Request) (num, den float64) {
		if v, ok := l.value(r); ok {
			return v, 1
		}
		return 0, 0
	})
}

// share is a figure from 0 to 1.
type share struct {
	name, label, key string
	parts            func(*record.Request) (num, den float64)
	limit            func(*scenarios.SLO) *float64
	higherIsBetter   bool
}

// losses are the ways in which an attempt is not served.
var losses = []share{
	loss(record.Rejected, func(s *scenarios.SLO) *float64 { return s.MaxRejected }),
	loss(record.Abandoned, func(s *scenarios.SLO) *float64 { return s.MaxAbandoned }),
	loss(record.Failed, func(s *scenarios.SLO) *float64 { return s.MaxFailed }),
}

func loss(outcome record.Outcome, limit func(*scenarios.SLO) *float64) share {
	name := outcome.String()
	return share{name: name, label: "the " + name + " share", key: "max_" + name, limit: limit, parts: lossOf(outcome)}
}

func lossOf(outcome record.Outcome) func(*record.Request) (num, den float64) {
	return counting(func(r *record.Request) bool { return r.Outcome == outcome })
}

func goodput(targets record.Targets) share {
	return share{
		name: "goodput", label: "goodput", key: "min_goodput", higherIsBetter: true,
		parts: counting(targets.Met), limit: func(s *scenarios.SLO) *float64 { return s.MinGoodput },
	}
}

var hitRate = share{
	name: "hit_rate", label: "the cache hit rate", key: "min_hit_rate", higherIsBetter: true,
	limit: func(s *scenarios.SLO) *float64 { return s.MinHitRate },
	parts: func(r *record.Request) (num, den float64) {
		if r.Outcome != record.OK {
			return 0, 0
		}
		return float64(min(max(r.CachedTokens, 0), r.PromptTokens)), float64(r.PromptTokens)
	},
}

func counting(counts func(*record.Request) bool) func(*record.Request) (num, den float64) {
	return func(r *record.Request) (num, den float64) {
		if counts(r) {
			return 1, 1
		}
		return 0, 1
	}
}

func (a attempts) reportCache() bool {
	for _, r := range a {
		if r.Outcome == record.OK && r.CachedTokens >= 0 && r.PromptTokens > 0 {
			return true
		}
	}
	return false
}
