package observe

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/observe/internal/calls"
	"github.com/spillway-llm/spillway/model/observe/internal/demand"
	"github.com/spillway-llm/spillway/model/observe/internal/traffic"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// logSource is a request log.
type logSource struct {
	*calls.Log
	// demand is that of the stretch that was described.
	demand *demand.Demand
}

func newLogSource(log *calls.Log) (*logSource, error) {
	if log.Len < 2 || log.Length() < time.Millisecond {
		return nil, fmt.Errorf("the log's %d calls were all sent at one moment, so it shows no rate: "+
			"give a longer one, with times that are not rounded", log.Len)
	}
	return &logSource{Log: log}, nil
}

func (l *logSource) span() history.Span { return l.Span }

func (l *logSource) measure(span history.Span) Measured {
	m := Measured{Duration: span.Length().Seconds()}
	counts := [...]*int{
		record.OK: &m.Outcomes.OK, record.Rejected: &m.Outcomes.Rejected,
		record.Abandoned: &m.Outcomes.Abandoned, record.Failed: &m.Outcomes.Failed,
	}
	cached := -1
	for c := range l.All() {
		if !span.Holds(c.Sent) {
			continue
		}
		if *counts[c.Outcome]++; c.OK() {
			m.PromptTokens, m.OutputTokens = m.PromptTokens+int(c.Prompt), m.OutputTokens+int(c.Output)
		}
		if c.OK() && c.Cached >= 0 {
			cached = max(cached, 0) + int(c.Cached)
		}
	}
	if m.total(); cached >= 0 {
		m.HitRate = new(ratio(float64(cached), float64(m.PromptTokens)))
	}

	scratch := make([]time.Duration, 0, m.Outcomes.OK)
	latency := func(of func(*calls.Call) time.Duration) Latency {
		scratch = scratch[:0]
		for c := range l.All() {
			if c.OK() && span.Holds(c.Sent) && of(c) > 0 {
				scratch = append(scratch, of(c))
			}
		}
		s := record.NewStats(scratch)
		return Latency{Count: s.Count, Mean: s.Mean, P50: s.P50, P90: s.P90, P95: s.P95, P99: s.P99, Max: s.Max}
	}
	m.TTFT, m.E2E, m.ITL = latency((*calls.Call).TTFT), latency((*calls.Call).E2E), latency(itlOf)
	return m
}

func itlOf(c *calls.Call) time.Duration {
	if c.TTFT() == 0 || c.Output < 2 {
		return 0
	}
	return (c.E2E() - c.TTFT()) / time.Duration(c.Output-1)
}

// partOf is the index of the one of n equal parts of a span in which a moment lies.
func partOf(at time.Duration, span history.Span, n int) int {
	return min(int(float64(at-span.From)/float64(max(span.Length(), 1))*float64(n)), n-1)
}

func (l *logSource) timeline(span history.Span) []Moment {
	const inMoment = 20
	t := newTimeline(span, min(max(l.Len/inMoment, 1), mostMoments))
	for c := range l.All() {
		t.add(c.Sent, c.TTFT(), c.OK())
	}
	return t.moments()
}

func (l *logSource) busiest(attempts int, length time.Duration) history.Span {
	const mostParts, partsInStretch = 100_000, 10
	parts := l.Parts(int(min(l.Length()/max(length/partsInStretch, 1)+1, mostParts)))
	counts, tokens := make([]float64, len(parts)), make([]float64, len(parts))
	usual := l.usualTokens()
	for c := range l.All() {
		i := partOf(c.Sent, l.Span, len(parts))
		if counts[i]++; c.OK() && c.Prompt > 0 {
			tokens[i] += float64(c.Prompt + c.Output)
		} else {
			tokens[i] += usual
		}
	}
	return busiestOf(parts, counts, tokens, attempts, length)
}

// usualTokens stands for those of a call that was not served.
func (l *logSource) usualTokens() float64 {
	var tokens, served float64
	for c := range l.All() {
		if c.OK() && c.Prompt > 0 {
			tokens, served = tokens+float64(c.Prompt+c.Output), served+1
		}
	}
	return max(ratio(tokens, served), 1)
}

// busiestOf finds the run of parts with the most tokens that lasts so long, or longer while it holds
// no more than so many attempts.
func busiestOf(parts []history.Span, counts, tokens []float64, attempts int, length time.Duration) history.Span {
	fewest := max(int((length+parts[0].Length()/2)/max(parts[0].Length(), 1)), 1)
	holdsTooMany := func(extra int) bool {
		span, sum := history.Busiest(parts, tokens, fewest+extra+1), 0.0
		for i, part := range parts {
			if span.From <= part.From && part.To <= span.To {
				sum += counts[i]
			}
		}
		return sum > float64(attempts)
	}
	return history.Busiest(parts, tokens, fewest+sort.Search(max(len(parts)-fewest, 0), holdsTooMany))
}

func (l *logSource) describe(
	span history.Span, o *Observation,
) (s *scenarios.Scenario, totals traffic.Totals, err error) {
	if l.demand, err = demand.Recover(l.Slice(span)); err != nil {
		return nil, totals, err
	}
	d := l.demand
	for _, r := range d.Requests {
		totals.Add(r.Sent-span.From, int(r.Prompt), int(r.Output))
	}
	if span == l.Span {
		o.Measured.Final.Requests = len(d.Requests)
	}
	o.Check.Measured.Final.Requests = len(d.Requests)
	l.explain(o)
	return &scenarios.Scenario{Client: d.Client, Streams: traffic.OfRequests(d.Requests, l.Streams, span)}, totals, nil
}

// explain says how the demand was recovered.
func (l *logSource) explain(o *Observation) {
	d := l.demand
	o.noteTraffic("The traffic is that of %s requests in %s, of which %s were served.",
		units.Count(len(d.Requests)), l.Title, units.Count(d.Served))
	switch retries := len(d.Attempts) - len(d.Requests); {
	case d.Client.Retries > 0:
		o.noteTraffic("Another %s calls were their retries. Clients retry up to %d times, first after about %s.",
			units.Count(retries), d.Client.Retries, units.Duration(d.Client.Backoff))
	case retries > 0:
		o.noteTraffic("Another %s calls were their retries. Only %s of failed requests were retried, "+
			"so the scenario's clients do not.", units.Count(retries), units.Share(d.RetriedShare))
	case d.RetriesHidden:
		o.warn(warn.RetriesUnknown, "calls failed, and the log cannot tell a retry from a new request, so the demand "+
			"may be several times too high: log each failed call's prompt length, or a request id that retries keep")
	}
	if d.Client.Timeout > 0 {
		o.noteTraffic("Clients hang up after %s with no token.", units.Duration(d.Client.Timeout))
	}
	if d.Drawn > 0 {
		const many = 0.2
		o.noteTraffic("%s requests lacked a length, which was drawn from served ones with like prompts.",
			units.Count(d.Drawn))
		if share := float64(d.Drawn) / float64(len(d.Requests)); share > many {
			o.warn(warn.LengthsDrawn, "%s of the requests have no logged reply, so their lengths are estimates",
				units.Share(share))
		}
	}
	if !slices.ContainsFunc(d.Attempts, func(c calls.Call) bool { return c.Cached >= 0 }) {
		o.warn(warn.ReuseUnknown, "the log has no cached tokens, so only conversations are taken to share text. "+
			"If prompts share more, prefill is slower than fitted: %s", servers.CacheReportHint(""))
	}
}
