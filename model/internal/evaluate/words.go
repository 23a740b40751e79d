package evaluate

import (
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

// The keys of an SLO that have words or rules of their own.
const (
	MaxRejected  = "max_rejected"
	maxAbandoned = "max_abandoned"
	maxFailed    = "max_failed"
)

// Miss is an SLO target that does not hold. Times are in seconds and shares 0 to 1.
type Miss struct {
	// Stream is empty for the scenario's overall SLO.
	Stream string  `json:"stream,omitempty"`
	Key    string  `json:"key"`
	Target float64 `json:"target"`
	Value  float64 `json:"value"`
}

// Missed keeps the findings of a verdict that are misses.
func Missed(v slo.Verdict) []slo.Finding {
	return slices.DeleteFunc(slices.Clone(v), func(f slo.Finding) bool { return !f.Missed })
}

// Misses is Missed for a document. It is never nil.
func Misses(v slo.Verdict) []Miss {
	misses := []Miss{}
	for _, f := range Missed(v) {
		misses = append(misses, Miss{Stream: f.Stream, Key: f.Key, Target: f.Limit, Value: f.Value})
	}
	return misses
}

// Counted names what the rates of a summary are shares of. They are requests only if none was tried twice.
func Counted(s *record.Summary) string {
	if s.Requests == s.Final.Requests {
		return "requests"
	}
	return "attempts"
}

// NameOf is a target's label, with a high quantile of TTFT first, as it is spoken.
func NameOf(t *slo.Target) string {
	const median = 50
	if IsTTFT(t) && t.Percent > median {
		return fmt.Sprintf("p%d TTFT", t.Percent)
	}
	return t.Label
}

// DescribeMiss is a clause on a miss of the run with that summary.
func DescribeMiss(m slo.Finding, s *record.Summary) string {
	value, bound, where := units.Share(m.Value), units.Share(m.Limit), InStream(m.Stream)
	if m.Unit == slo.Seconds {
		value, bound = units.Seconds(m.Value), units.Seconds(m.Limit)
	}
	allowed := " (allowed: " + bound + ")"
	if m.Implied {
		allowed = " (the SLO allows none unless it sets " + m.Key + ")"
	}
	switch {
	case m.Key == slo.Served:
		return "nothing is served"
	case m.Key == MaxRejected:
		return fmt.Sprintf("%s of %s%s are rejected%s", value, Counted(s), where, allowed)
	case m.Key == maxAbandoned:
		return fmt.Sprintf("clients give up on %s of %s%s%s", value, Counted(s), where, allowed)
	case m.Key == maxFailed:
		return fmt.Sprintf("%s of %s%s fail%s", value, Counted(s), where, allowed)
	case m.Samples == 0: // the run was cut short
		return fmt.Sprintf("%s%s is over its target of %s", NameOf(m.Target), where, bound)
	default:
		return fmt.Sprintf("%s%s is %s (target: %s)", NameOf(m.Target), where, value, bound)
	}
}

// Need says what kept a target from being measured.
func Need(f slo.Finding) string {
	if f.Stream == "" {
		return f.Need()
	}
	return "in stream " + f.Stream + ", " + f.Need()
}

// InStream follows a figure that is of one stream.
func InStream(name string) string {
	if name == "" {
		return ""
	}
	return " in stream " + name
}
