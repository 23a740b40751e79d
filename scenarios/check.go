package scenarios

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
)

// maxStreams is far more than a report can show.
const maxStreams = 1000

// maxRequests is more than a RUN may hold, since a prediction need not keep them.
const maxRequests = 50_000_000

// reporter takes a problem with the key at a dotted path.
type reporter func(path, msg string)

// under returns a reporter whose paths start at a section.
func (report reporter) under(section string) reporter {
	return func(path, msg string) { report(strings.TrimSuffix(section+"."+path, "."), msg) }
}

// use says whether a key was given, and lists the kinds that it applies to.
type use struct {
	key   string
	given bool
	kinds string
}

// refuseUnused reports keys that would silently do nothing.
func (report reporter) refuseUnused(kind, what string, uses ...use) {
	for _, u := range uses {
		if u.given && !strings.Contains(u.kinds, kind) {
			report(u.key, fmt.Sprintf("does not apply to %s %s, only to %s", kind, what, u.kinds))
		}
	}
}

// Check reports keys that are missing or at odds with each other, by their
// dotted paths. Load, Parse and With call it.
func (s *Scenario) Check(problem func(path, msg string)) {
	if len(s.Streams) > maxStreams {
		problem("streams", fmt.Sprintf("has %d streams; the limit is %d", len(s.Streams), maxStreams))
		return
	}
	if c := s.Client; c.MaxBackoff > 0 && c.MaxBackoff < c.Backoff {
		problem("client.max_backoff", "must be at least backoff")
	}
	sound := true
	var report reporter = func(path, msg string) {
		sound = false
		problem(path, msg)
	}
	taken := map[string]bool{} // --set finds a stream by its name in any case
	for i := range s.Streams {
		st := &s.Streams[i]
		inStream := report.under("streams." + strconv.Itoa(i))
		name := strings.ToLower(st.label(i))
		if taken[name] {
			inStream("name", "another stream is called "+units.Quote(st.label(i))+"; give each its own name")
		}
		taken[name] = true
		st.check(inStream)
		if c := s.ClientOf(i); st.Client != (StreamClient{}) && c.MaxBackoff > 0 && c.MaxBackoff < c.Backoff {
			inStream("client", "max_backoff must be at least backoff")
		}
	}
	if sound {
		s.checkExtent(report)
	}
}

// checkExtent refuses a scenario too large to run, or with nothing to measure.
func (s *Scenario) checkExtent(report reporter) {
	if n := s.size(); n > maxRequests {
		report("streams", fmt.Sprintf("make about %.3g requests, and the limit is %s; "+
			"lower a rate, a size, a duration, load or growth", n, units.Count(maxRequests)))
		return
	}
	measured := len(s.Streams) == 0 || s.Warmup == 0
	for i := range s.Streams {
		last, known := s.Streams[i].lastStart(s.scale())
		if last >= horizon.Seconds() {
			report("streams."+strconv.Itoa(i)+".arrivals", "would last over 100 years; raise the rate or send fewer")
		}
		mayHaveTurns := s.Streams[i].mostTurns() > 1 || s.Streams[i].unread()
		mayOutlastWarmup := !known || mayHaveTurns || last >= s.Warmup.Seconds()
		measured = measured || mayOutlastWarmup
	}
	if !measured {
		report("warmup", "outlasts every stream, so nothing would be measured; shorten it")
	}
}

func (st *Stream) check(report reporter) {
	if st.Trace.Path == "" && st.Trace != (Trace{}) {
		report("trace.path", "is missing: name the trace file")
		return
	}
	st.Arrivals.check(report.under("arrivals"), st.replays())
	if st.replays() {
		const only = "generated ones"
		report.refuseUnused("trace", "streams",
			use{"dataset", st.Dataset != Dataset{}, only},
			use{"prefix", st.Prefix != Prefix{}, only},
			use{"prompt_tokens", st.PromptTokens != Length{}, only},
			use{"output_tokens", st.OutputTokens != Length{}, only},
			use{"turns", st.Turns > 0, only},
			use{"think", st.Think > 0, only},
			use{"think_dist", st.ThinkDist != "", only})
		return
	}
	st.checkLengths(report)
	shortestReply := max(st.OutputTokens.Value, st.OutputTokens.Min)
	if st.OutputLimit > 0 && st.OutputLimit < shortestReply {
		report("output_limit", "is below output_tokens, so it would cut every reply; raise it, or leave it out")
	}
	if st.Prefix.Tokens == 0 && st.Prefix != (Prefix{}) {
		report("prefix.tokens", "is missing: give the length of a prefix, or leave out all of prefix")
	}
}

func (st *Stream) checkLengths(report reporter) {
	if st.Dataset == (Dataset{}) {
		st.PromptTokens.check(report.under("prompt_tokens"))
		st.OutputTokens.check(report.under("output_tokens"))
		return
	}
	if st.Dataset.Path == "" {
		report("dataset.path", "is missing: name the file of prompts")
	}
	const only = "those of random words"
	report.refuseUnused("dataset", "streams",
		use{"prefix", st.Prefix != Prefix{}, only},
		use{"prompt_tokens", st.PromptTokens != Length{}, only})
	if st.OutputTokens != (Length{}) {
		st.OutputTokens.check(report.under("output_tokens"))
	}
}

func (a *Arrivals) check(report reporter, replays bool) {
	kind := a.kind()
	if kind == asRecorded {
		a.checkWithoutKind(report, replays)
		return
	}
	const rated = "poisson, constant and gamma"
	report.refuseUnused(kind, "arrivals",
		use{"rate", a.Rate > 0, rated},
		use{"ramp_to", a.RampTo != nil, rated},
		use{"stages", len(a.Stages) > 0, rated},
		use{"cv", a.CV > 0, gamma},
		use{"size", a.Size > 0, burst},
		use{"every", a.Every > 0, burst},
		use{"bursts", a.Bursts > 0, burst},
		use{"concurrency", a.Concurrency > 0, closed})
	switch {
	case kind == burst:
		a.checkBursts(report)
		return
	case kind == closed && a.Concurrency == 0:
		report("concurrency", "is missing: give the number of clients")
	case kind == gamma && a.CV == 0:
		report("cv", "is missing: 1 is Poisson, and more is burstier")
	}
	if kind != closed {
		a.checkRates(report)
	}
	ends := a.timed() || a.Count > 0 || replays
	if !ends && a.RampTo == nil { // checkRates has asked a ramp for its duration
		report("duration", "is missing: give a duration, such as 5m, or a count")
	}
}

func (a *Arrivals) checkWithoutKind(report reporter, replays bool) {
	const needs = "needs a size, a rate or a concurrency"
	saysWhenToEnd := a.Duration > 0 || a.Count > 0 || a.Every > 0 || a.Bursts > 0
	switch {
	case !replays:
		report("", needs+", as in {type: poisson, rate: 2/s, duration: 5m}")
	case saysWhenToEnd:
		report("", needs+" to replace the trace's times; the trace's own keys choose a part of it")
	}
}

func (a *Arrivals) checkBursts(report reporter) {
	if a.Size == 0 {
		report("size", "is missing: give the number of conversations in a burst")
	}
	switch {
	case a.Count > 0:
		report("count", "does not apply to burst arrivals: "+
			"size is the conversations in a burst, and bursts is how many bursts")
	case a.Every == 0 && (a.Bursts > 1 || a.Duration > 0):
		report("every", "is missing: give the time between bursts")
	case a.Every > 0 && a.Bursts == 0 && a.Duration == 0:
		report("bursts", "is missing: give the number of bursts, or a duration")
	case a.Bursts > 0 && a.Duration > 0:
		report("duration", "give either bursts or duration")
	}
}

func (a *Arrivals) checkRates(report reporter) {
	staged := len(a.Stages) > 0
	if staged && (a.Rate > 0 || a.RampTo != nil || a.Duration > 0) {
		report("stages", "replace rate, ramp_to and duration; move those into a stage")
	}
	if a.RampTo != nil && !a.timed() {
		report("duration", "is missing: give the time that the ramp takes")
	}
	for i, stage := range a.Stages {
		if stage.Duration == 0 {
			report(fmt.Sprintf("stages.%d.duration", i), "is missing: give the length of the stage")
		}
	}
	if !slices.ContainsFunc(a.ramps(1), func(r ramp) bool { return r.from > 0 || r.to > 0 }) {
		key := "rate"
		if staged {
			key = "stages"
		}
		report(key, "needs a rate above 0, such as 2/s")
	}
}

func (l *Length) check(report reporter) {
	if *l == (Length{}) {
		report("", "is missing: give a length, such as 500, or a distribution")
		return
	}
	if l.Dist == "" && l.Value == 0 {
		report("dist", "is missing: "+
			"uniform takes min and max, exponential takes mean, and lognormal takes median and p99")
		return
	}
	const drawn = "uniform, exponential and lognormal"
	dist := cmp.Or(l.Dist, fixed)
	report.refuseUnused(dist, "lengths",
		use{"value", l.Value > 0, fixed},
		use{"mean", l.Mean > 0, exponential},
		use{"median", l.Median > 0, lognormal},
		use{"p99", l.P99 > 0, lognormal},
		use{"sigma", l.Sigma > 0, lognormal},
		use{"min", l.Min > 0, drawn},
		use{"max", l.Max > 0, drawn})
	switch needs, has := l.parameters(dist); {
	case !has:
		report("", dist+" needs "+needs)
	case l.P99 > 0 && l.P99 < l.Median:
		report("p99", "must be at least the median")
	case l.Max > 0 && l.Max < l.Min:
		report("max", "must be at least min")
	}
}

// parameters says which keys a distribution needs, and whether l has them.
func (l *Length) parameters(dist string) (needs string, has bool) {
	switch dist {
	case uniform:
		return "min and max", l.Min > 0 && l.Max > 0
	case exponential:
		return "a mean", l.Mean > 0
	case lognormal:
		oneSpread := (l.P99 > 0) != (l.Sigma > 0)
		return "a median, and either p99 or sigma", l.Median > 0 && oneSpread
	}
	return "a value", l.Value > 0
}
