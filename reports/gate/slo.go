package gate

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// scope is the whole run or one stream, with the limits that apply to it.
type scope struct {
	stream   string
	attempts attempts
	blocks   int
	slo      scenarios.SLO
}

func (r *Result) checkSLO(s *scenarios.Scenario, all attempts) {
	good := goodput(model.Targets(s))
	if s.SLO != (scenarios.SLO{}) {
		r.checkScope(s, scope{attempts: all, slo: s.SLO}, good)
	}
	for _, stream := range s.Streams {
		slo := stream.SLO
		if slo == (scenarios.SLO{}) {
			continue
		}
		own := all.of(stream.Name)
		if len(own) == 0 {
			r.Checks = append(r.Checks, Check{Group: SLO, Name: "served", Stream: stream.Name,
				Message: "the stream has limits but sent nothing after the warm-up: run it for longer"})
			continue
		}
		// Otherwise a small stream could be shed within the whole run's allowance.
		if slo.MinGoodput == nil {
			slo.MaxRejected, slo.MaxAbandoned = cmp.Or(slo.MaxRejected, s.SLO.MaxRejected), cmp.Or(slo.MaxAbandoned, s.SLO.MaxAbandoned)
			slo.MaxFailed, slo.MinGoodput = cmp.Or(slo.MaxFailed, s.SLO.MaxFailed), s.SLO.MinGoodput
		}
		r.checkScope(s, scope{stream: stream.Name, attempts: own, slo: slo}, good)
	}
}

func (r *Result) checkScope(s *scenarios.Scenario, sc scope, good share) {
	if sc.blocks = 1; !sc.attempts.oneBurst() { // whose parts are not alike, so it gets no interval
		sc.blocks = sc.attempts.blocks()
	}
	for i := range latencies {
		if l := &latencies[i]; l.limit(&sc.slo) > 0 {
			r.checkLatency(sc, l)
		}
	}
	for _, m := range losses {
		if m.limit(&sc.slo) != nil {
			r.checkShare(sc, m)
		} else if sc.slo.MinGoodput == nil {
			r.checkNoLoss(s, sc, m)
		}
	}
	if sc.slo.MinGoodput != nil {
		r.checkShare(sc, good)
	}
	switch {
	case sc.slo.MinHitRate == nil:
	case sc.attempts.reportCache():
		r.checkShare(sc, hitRate)
	default:
		r.Checks = append(r.Checks, Check{Group: SLO, Name: hitRate.name, Stream: sc.stream, Unit: unitShare, Limit: sc.slo.MinHitRate,
			Message: "the server reported no cached tokens, so the hit rate is unknown: start SGLang with --enable-cache-report, or vLLM with --enable-prompt-tokens-details"})
	}
}

func (r *Result) checkLatency(sc scope, l *latency) {
	c := Check{Group: SLO, Name: l.name, Stream: sc.stream, Unit: unitSeconds, Limit: new(l.limit(&sc.slo).Seconds())}
	n, ok := l.count(sc.attempts), len(sc.attempts.ok())
	switch {
	// The few that a server admits from a burst are no sample: a larger burst would add none.
	case n >= l.needs() || n > 0 && n == ok && len(sc.attempts) >= l.needs() && sc.attempts.oneBurst():
		r.judge(c, l.label, l.of(sc.attempts, sc.blocks), sc.blocks, false)
		return
	case n < ok && ok >= l.needs():
		c.Message = fmt.Sprintf("%s needs %d replies that have an end time and, between tokens, two tokens or more; there are %d: raise output_tokens, or drop this limit",
			l.label, l.needs(), n)
	default:
		c.Message = fmt.Sprintf("%s needs at least %d ok attempts, and there are %d: send more requests", l.label, l.needs(), n)
		if n > 0 {
			c.Value = new(l.of(sc.attempts, 1).observed(1))
		}
		if l.needs() > fewestForMean {
			c.Message += ", or set a lower quantile"
		}
	}
	r.Checks = append(r.Checks, c)
}

func (r *Result) checkShare(sc scope, m share) {
	c := Check{Group: SLO, Name: m.name, Stream: sc.stream, Unit: unitShare, Limit: m.limit(&sc.slo)}
	r.judge(c, m.label, sc.attempts.ratio(sc.blocks, m.parts), sc.blocks, m.higherIsBetter)
}

// checkNoLoss allows none of a loss that has no limit. Latencies cover ok attempts
// alone, so a server could otherwise meet them by dropping its slowest requests.
func (r *Result) checkNoLoss(s *scenarios.Scenario, sc scope, m share) {
	excused := map[string]bool{}
	for _, stream := range s.Streams {
		excused[stream.Name] = m.limit(&stream.SLO) != nil || stream.SLO.MinGoodput != nil
	}
	held := sc.attempts.where(func(r *record.Request) bool { return !excused[r.Stream] })
	if len(held) == 0 {
		return
	}
	value := held.ratio(1, m.parts).observed(1)
	c := Check{Group: SLO, Name: m.name, Stream: sc.stream, Unit: unitShare, Value: &value, Limit: new(0.0), Passed: value == 0}
	c.Message = m.label + " is " + units.Share(value)
	if !c.Passed {
		c.Message += ", and the SLO allows none unless it sets " + m.key
	}
	r.Checks = append(r.Checks, c)
}

// judge holds the observed value to the limit. An SLO is a promise, so noise excuses no
// miss; it only earns a warning that the next run may fall on the other side.
func (r *Result) judge(c Check, label string, s statistic, blocks int, higherIsBetter bool) {
	value, limit := s.observed(blocks), *c.Limit
	c.Value, c.Interval = &value, s.interval(blocks)
	meets := func(v float64) bool { return v == limit || v > limit == higherIsBetter }
	c.Passed = meets(value)
	c.Message = fmt.Sprintf("%s is %s, %s the limit of %s", label, c.Format(c.Value), relation(c.Passed, higherIsBetter), c.Format(c.Limit))
	r.Checks = append(r.Checks, c)
	if i := c.Interval; i != nil && meets(i[0]) != meets(i[1]) {
		r.warn("near_limit", "%s lies between %s and %s at 90%%, so another run may fall on the other side of %s; a longer run narrows that",
			strings.Replace(c.Title(), c.Name, label, 1), c.Format(&i[0]), c.Format(&i[1]), c.Format(c.Limit))
	}
}

func relation(passed, higherIsBetter bool) string {
	switch {
	case passed:
		return "within"
	case higherIsBetter:
		return "below"
	}
	return "above"
}
