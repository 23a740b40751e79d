package slo

import (
	"iter"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// table holds every target, in the order of a verdict's findings. A new target is a row here and a key in
// scenarios.SLO.
var table = []*Target{
	latency("ttft_mean", "mean TTFT", ttft, mean, func(o *scenarios.SLO) time.Duration { return o.TTFTMean }),
	latency("ttft_p50", "median TTFT", ttft, 50, func(o *scenarios.SLO) time.Duration { return o.TTFTP50 }),
	latency("ttft_p90", "TTFT p90", ttft, 90, func(o *scenarios.SLO) time.Duration { return o.TTFTP90 }),
	latency("ttft_p95", "TTFT p95", ttft, 95, func(o *scenarios.SLO) time.Duration { return o.TTFTP95 }),
	latency("ttft_p99", "TTFT p99", ttft, 99, func(o *scenarios.SLO) time.Duration { return o.TTFTP99 }),
	latency("itl_p95", "inter-token latency p95", itl, 95, func(o *scenarios.SLO) time.Duration { return o.ITLP95 }),
	latency("itl_p99", "inter-token latency p99", itl, 99, func(o *scenarios.SLO) time.Duration { return o.ITLP99 }),
	latency("e2e_p95", "end-to-end p95", e2e, 95, func(o *scenarios.SLO) time.Duration { return o.E2EP95 }),
	latency("e2e_p99", "end-to-end p99", e2e, 99, func(o *scenarios.SLO) time.Duration { return o.E2EP99 }),
	latency("max_gap_p99", "longest pause p99", gap, 99, func(o *scenarios.SLO) time.Duration { return o.MaxGapP99 }),
	latency("answer_p99", "answer time p99", answer, 99, func(o *scenarios.SLO) time.Duration { return o.AnswerP99 }),
	loss(record.Rejected, func(o *scenarios.SLO) *float64 { return o.MaxRejected }),
	loss(record.Abandoned, func(o *scenarios.SLO) *float64 { return o.MaxAbandoned }),
	loss(record.Failed, func(o *scenarios.SLO) *float64 { return o.MaxFailed }),
	goodput,
	hitRate,
}

// Target is a figure that an SLO can bound. Targets are shared, and must not be changed.
type Target struct {
	Key   string // under slo in a scenario file, such as ttft_p99
	Label string // for the middle of a sentence, such as "TTFT p99"
	Unit  Unit
	// Floor says that the limit is the lowest value that passes. Otherwise it is the highest.
	Floor bool
	// Percent is the quantile of a latency. It is 0 for a mean and for a share.
	Percent int

	limit  func(*scenarios.SLO) (float64, bool)
	value  func(*record.Summary) (value float64, samples int)
	sample func(*record.Request, record.Targets) (part, whole float64)

	// A latency has a timing, and its limit as a duration.
	timing   *timing
	duration func(*scenarios.SLO) time.Duration
	// A loss counts this outcome. It is OK for any other target.
	lost record.Outcome
}

// Unit is what a target's limit and value are in.
type Unit string

// The units. Shares run from 0 to 1.
const (
	Seconds Unit = "s"
	Share   Unit = "share"
)

// All yields every target: the latencies, then the losses, goodput and the hit rate.
func All() iter.Seq[*Target] { return slices.Values(table) }

// Limit returns the limit that o sets on the target, if it sets one.
func (t *Target) Limit(o *scenarios.SLO) (limit float64, set bool) { return t.limit(o) }

// Sample returns what one attempt adds to the target's value, for callers that resample a run. A mean or a share is
// the sum of the parts over the sum of the wholes. A quantile is over the parts whose whole is not 0. Only goodput
// looks at within.
func (t *Target) Sample(r *record.Request, within record.Targets) (part, whole float64) {
	return t.sample(r, within)
}

// fewestSamples keeps a mean or a median from resting on a handful of attempts.
const fewestSamples = 10

// Needs returns the fewest samples from which the target can be judged. For a quantile that is the count of which one
// is expected to lie beyond it: with fewer, the largest sample says little of the tail.
func (t *Target) Needs() int {
	if t.timing == nil {
		return 1
	}
	return max(100/(100-t.Percent), fewestSamples)
}

// roundingSlack lets a latency meet an equal limit, although the two may become seconds by sums that round
// differently. It is far below a nanosecond, and below one attempt in any run.
const roundingSlack = 1e-12

// Meets reports whether value is on the right side of limit, or equal to it.
func (t *Target) Meets(value, limit float64) bool {
	if t.Floor {
		return value >= limit-roundingSlack
	}
	return value <= limit+roundingSlack
}

func (t *Target) isLoss() bool { return t.lost != record.OK }

// timing is a duration that an ok attempt may have.
type timing struct {
	stats   func(*record.Summary) *record.Stats
	of      func(*record.Request) (time.Duration, bool)
	goodput func(*record.Targets) *time.Duration // where its bound on a single attempt goes
	// betweenTokens says that it cannot be seen in a reply that was held back.
	betweenTokens bool
	needs, remedy string // what replies must have, and how to get that, for a message
}

const measureIt = "predictions and some imports lack that, so measure it with run"

var (
	ttft = &timing{
		stats:   func(s *record.Summary) *record.Stats { return &s.TTFT },
		of:      func(r *record.Request) (time.Duration, bool) { return r.TTFT, true },
		goodput: func(t *record.Targets) *time.Duration { return &t.TTFT },
	}
	itl = &timing{
		stats:   func(s *record.Summary) *record.Stats { return &s.ITL },
		of:      (*record.Request).ITL,
		goodput: func(t *record.Targets) *time.Duration { return &t.ITL },

		betweenTokens: true,
		needs:         "an end time and two tokens or more",
		remedy:        "raise output_tokens",
	}
	e2e = &timing{
		stats:   func(s *record.Summary) *record.Stats { return &s.E2E },
		of:      func(r *record.Request) (time.Duration, bool) { return r.E2E, r.E2E >= r.TTFT },
		goodput: func(t *record.Targets) *time.Duration { return &t.E2E },
		needs:   "an end time",
		remedy:  "import a file that has them",
	}
	gap = &timing{
		stats:   func(s *record.Summary) *record.Stats { return &s.MaxGap },
		of:      func(r *record.Request) (time.Duration, bool) { return r.MaxGap, r.MaxGap > 0 && !r.Buffered },
		goodput: func(t *record.Targets) *time.Duration { return &t.MaxGap },

		betweenTokens: true,
		needs:         "the times of two tokens or more",
		remedy:        measureIt,
	}
	answer = &timing{
		stats:   func(s *record.Summary) *record.Stats { return &s.Answer },
		of:      func(r *record.Request) (time.Duration, bool) { return r.Answer, r.Answer > 0 },
		goodput: func(t *record.Targets) *time.Duration { return &t.Answer },
		needs:   "the time at which reasoning ended",
		remedy:  measureIt,
	}
)

// mean stands in for the percent of a latency that is no quantile.
const mean = 0

// latency is the mean or a quantile of a timing, over ok attempts.
func latency(key, label string, of *timing, percent int, limit func(*scenarios.SLO) time.Duration) *Target {
	return &Target{
		Key: key, Label: label, Unit: Seconds, Percent: percent, timing: of, duration: limit,
		limit: func(o *scenarios.SLO) (float64, bool) { return limit(o).Seconds(), limit(o) > 0 },
		value: func(s *record.Summary) (float64, int) {
			stats := of.stats(s)
			return pick(stats, percent), stats.Count
		},
		sample: func(r *record.Request, _ record.Targets) (part, whole float64) {
			d, known := of.of(r)
			if r.Outcome != record.OK || !known {
				return 0, 0
			}
			return d.Seconds(), 1
		},
	}
}

func pick(stats *record.Stats, percent int) float64 {
	switch percent {
	case mean:
		return stats.Mean
	case 50:
		return stats.P50
	case 90:
		return stats.P90
	case 95:
		return stats.P95
	case 99:
		return stats.P99
	}
	panic("slo: summaries hold no such quantile")
}

// loss is the share of attempts that end in one way other than ok.
func loss(outcome record.Outcome, limit func(*scenarios.SLO) *float64) *Target {
	return &Target{
		Key: "max_" + outcome.String(), Label: "the " + outcome.String() + " share", Unit: Share, lost: outcome,
		limit: func(o *scenarios.SLO) (float64, bool) { return optional(limit(o)) },
		value: func(s *record.Summary) (float64, int) {
			return float64(countOf(outcome, s)) / float64(s.Requests), s.Requests
		},
		sample: func(r *record.Request, _ record.Targets) (part, whole float64) {
			return oneIf(r.Outcome == outcome), 1
		},
	}
}

func countOf(outcome record.Outcome, s *record.Summary) int {
	counts := [...]int{
		record.OK: s.Outcomes.OK, record.Rejected: s.Outcomes.Rejected,
		record.Abandoned: s.Outcomes.Abandoned, record.Failed: s.Outcomes.Failed,
	}
	return counts[outcome]
}

var goodput = &Target{
	Key: "min_goodput", Label: "goodput", Unit: Share, Floor: true,
	limit: func(o *scenarios.SLO) (float64, bool) { return optional(o.MinGoodput) },
	value: func(s *record.Summary) (float64, int) { return s.Goodput, s.Requests },
	sample: func(r *record.Request, within record.Targets) (part, whole float64) {
		return oneIf(within.Met(r)), 1
	},
}

var hitRate = &Target{
	Key: "min_hit_rate", Label: "the cache hit rate", Unit: Share, Floor: true,
	limit: func(o *scenarios.SLO) (float64, bool) { return optional(o.MinHitRate) },
	value: func(s *record.Summary) (float64, int) {
		if !s.CacheReported || s.PromptTokens == 0 {
			return 0, 0
		}
		return s.HitRate, s.Outcomes.OK
	},
	sample: func(r *record.Request, _ record.Targets) (part, whole float64) {
		if r.Outcome != record.OK {
			return 0, 0
		}
		cached := min(max(r.CachedTokens, 0), r.PromptTokens)
		return float64(cached), float64(r.PromptTokens)
	},
}

// served is no key of an SLO, but a condition of each: figures of a run that served nothing mean nothing.
var served = &Target{
	Key: Served, Label: "the served share", Unit: Share, Floor: true,
	limit: func(*scenarios.SLO) (float64, bool) { return 0, false },
	sample: func(r *record.Request, _ record.Targets) (part, whole float64) {
		return oneIf(r.Outcome == record.OK), 1
	},
}

func optional(limit *float64) (float64, bool) {
	if limit == nil {
		return 0, false
	}
	return *limit, true
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
