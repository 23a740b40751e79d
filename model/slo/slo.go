// Package slo judges a summary against a scenario's SLO. It is the only code that does, so plan, sweep, gate and
// report cannot disagree.
//
// Read slo.go for the rules, verdict.go for what they yield, and target.go for the table of targets.
package slo

import (
	"cmp"
	"slices"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// Any reports whether s sets a target, for the whole run or for a stream.
func Any(s *scenarios.Scenario) bool {
	return isSet(&s.SLO) || slices.ContainsFunc(s.Streams, func(stream scenarios.Stream) bool {
		return isSet(&stream.SLO)
	})
}

func isSet(o *scenarios.SLO) bool { return *o != scenarios.SLO{} }

// Judge holds summary, which must have been tallied with Targets(s), to the SLO of s. Its cost does not depend on
// the size of the run. The rules:
//
//   - The observed value must meet the limit. An SLO is a promise, so noise excuses no miss.
//   - Latencies cover ok attempts alone, so a server could meet them by dropping its slowest requests. A loss with
//     no limit therefore allows none, unless min_goodput bounds all losses together.
//   - A stream with an SLO inherits the whole run's limits on losses. Otherwise a small stream could be shed within
//     the whole run's allowance. A stream that makes room for a loss is excused from the whole run's implied 0.
//   - What could not be measured does not pass, and neither does a run that served nothing.
func Judge(s *scenarios.Scenario, summary *record.Summary) Verdict {
	if summary.Requests == 0 {
		return Verdict{{Target: served, Lack: NothingSent}}
	}
	var verdict Verdict
	if summary.Outcomes.OK == 0 {
		verdict = append(verdict, Finding{Target: served, Missed: true})
	}
	if isSet(&s.SLO) {
		verdict = scope{scenario: s, slo: &s.SLO, summary: summary}.judge(verdict)
	}
	for i := range s.Streams {
		stream := &s.Streams[i]
		if !isSet(&stream.SLO) {
			continue
		}
		part, _ := summary.Of(stream.Name)
		if part.Requests == 0 {
			verdict = append(verdict, Finding{Target: served, Stream: stream.Name, Lack: NothingSent})
			continue
		}
		limits := inherit(stream.SLO, &s.SLO)
		verdict = scope{scenario: s, stream: stream.Name, slo: &limits, summary: &part}.judge(verdict)
	}
	return verdict
}

// inherit fills a stream's limits on losses from the whole run's, unless its own min_goodput bounds them.
func inherit(own scenarios.SLO, whole *scenarios.SLO) scenarios.SLO {
	if own.MinGoodput != nil {
		return own
	}
	own.MaxRejected = cmp.Or(own.MaxRejected, whole.MaxRejected)
	own.MaxAbandoned = cmp.Or(own.MaxAbandoned, whole.MaxAbandoned)
	own.MaxFailed = cmp.Or(own.MaxFailed, whole.MaxFailed)
	own.MinGoodput = whole.MinGoodput
	return own
}

// scope is the whole run or one stream, with the limits that apply to it.
type scope struct {
	scenario *scenarios.Scenario
	stream   string
	slo      *scenarios.SLO
	summary  *record.Summary
}

// judge appends the scope's findings to verdict.
func (sc scope) judge(verdict Verdict) Verdict {
	for _, target := range table {
		if limit, set := target.limit(sc.slo); set {
			verdict = append(verdict, sc.holdToLimit(target, limit))
			continue
		}
		if target.isLoss() && !makesRoom(sc.slo, target) {
			if finding := sc.holdToNone(target); finding.Samples > 0 {
				verdict = append(verdict, finding)
			}
		}
	}
	return verdict
}

func (sc scope) holdToLimit(target *Target, limit float64) Finding {
	f := Finding{Target: target, Stream: sc.stream, Limit: limit}
	f.Value, f.Samples = target.value(sc.summary)
	f.Lack = lackOf(target, f.Samples, sc.summary)
	// The few replies that happen to be timed may be unlike the rest, so their figure shows nothing.
	telling := f.Samples > 0 && f.Lack != TooFewTimed && f.Lack != Buffered
	f.Missed = telling && !target.Meets(f.Value, limit)
	return f
}

func lackOf(target *Target, samples int, summary *record.Summary) Lack {
	needs, ok := target.Needs(), summary.Outcomes.OK
	// The few that a server admits from a large burst are all there can be: a larger burst would add none.
	allOfBurst := summary.OneBurst && summary.Requests >= needs && samples > 0 && samples == ok
	// A reply with no answer is later than any, so the quantile does not exist once it would be one of those.
	tooManyUnanswered := 100*summary.Replies.Unanswered > (100-target.Percent)*ok
	switch {
	case target.timing != nil && target.timing.betweenTokens && summary.Buffered():
		return Buffered
	case target.timing == answer && tooManyUnanswered:
		return Unanswered
	case samples >= needs || allOfBurst:
		return NoLack
	case target == hitRate:
		return CacheUnreported
	case ok >= needs:
		return TooFewTimed
	default:
		return TooFewServed
	}
}

// makesRoom reports whether o says how much of a loss is acceptable.
func makesRoom(o *scenarios.SLO, loss *Target) bool {
	_, set := loss.limit(o)
	return set || o.MinGoodput != nil
}

// holdToNone allows none of a loss, among the attempts of those streams that make no room for it.
func (sc scope) holdToNone(loss *Target) Finding {
	lost, held := countOf(loss.lost, sc.summary), sc.summary.Requests
	for i := range sc.scenario.Streams {
		if stream := &sc.scenario.Streams[i]; makesRoom(&stream.SLO, loss) {
			excused, _ := sc.summary.Of(stream.Name)
			lost -= countOf(loss.lost, &excused)
			held -= excused.Requests
		}
	}
	f := Finding{Target: loss, Stream: sc.stream, Implied: true, Samples: held, Missed: lost > 0}
	if held > 0 {
		f.Value = float64(lost) / float64(held)
	}
	return f
}

// Targets returns the latencies within which an attempt of s counts toward goodput. Of several limits on one latency
// it takes the loosest, as a limit on the median lets half of the attempts be slower. A stream's own limits replace
// the whole run's, one latency at a time.
func Targets(s *scenarios.Scenario) record.Targets {
	whole, _ := loosest(&s.SLO, record.Targets{})
	streams := map[string]record.Targets{}
	for i := range s.Streams {
		if own, found := loosest(&s.Streams[i].SLO, whole); found {
			streams[s.Streams[i].Name] = own
		}
	}
	if len(streams) > 0 {
		whole.Streams = streams
	}
	return whole
}

// loosest returns the largest limit that o sets on each latency, or else the inherited one, and whether o sets any.
func loosest(o *scenarios.SLO, inherited record.Targets) (targets record.Targets, found bool) {
	var own record.Targets
	targets = inherited
	for _, target := range table {
		if target.timing == nil || target.duration(o) <= 0 {
			continue
		}
		bound := target.timing.goodput(&own)
		*bound = max(*bound, target.duration(o))
		*target.timing.goodput(&targets) = *bound
		found = true
	}
	return targets, found
}
