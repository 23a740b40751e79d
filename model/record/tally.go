package record

import (
	"maps"
	"slices"
	"time"
)

// Tally builds a Summary from attempts in any order, keeping at most six durations
// of each. It is not safe for concurrent use.
type Tally struct {
	targets Targets
	streams map[string]*counts
	last    *counts // spares the map lookup while the stream stays the same
	untimed bool    // send times are unknown, so there is no duration
}

// NewTally returns an empty tally that judges goodput by targets.
func NewTally(targets Targets) *Tally {
	return &Tally{targets: targets, streams: map[string]*counts{}}
}

// Add counts r, and keeps no reference to it.
func (t *Tally) Add(r *Request) {
	if t.last == nil || t.last.name != r.Stream {
		t.last = t.stream(r.Stream)
	}
	t.last.add(r)
}

func (t *Tally) stream(name string) *counts {
	c, ok := t.streams[name]
	if !ok {
		c = newCounts(name, t.targets.of(name))
		t.streams[name] = c
	}
	return c
}

// Summary describes the attempts added so far. More may be added afterwards.
func (t *Tally) Summary() Summary {
	var scratch []time.Duration
	summarise := func(c *counts, parts ...*counts) Summary {
		return c.summary(t.untimed, func(kind timeKind) Stats { return statsOf(parts, kind, &scratch) })
	}
	if len(t.streams) == 1 {
		return summarise(t.last, t.last)
	}
	total := newCounts("", Targets{})
	parts := []*counts{total}
	var streams []Summary
	for _, name := range slices.Sorted(maps.Keys(t.streams)) {
		c := t.streams[name]
		streams, parts = append(streams, summarise(c, c)), append(parts, c)
		total.include(c)
	}
	s := summarise(total, parts...)
	s.Streams = streams
	return s
}

// counts is the tally of one stream, or of several added up.
type counts struct {
	name    string
	targets Targets

	all, final byOutcome
	warmup     int
	good       int // attempts within the targets
	served     served
	replies    Replies
	byCode     map[int]int
	reasons    map[string]int

	prompt, output, cached int // tokens of ok attempts
	cacheReported          bool

	scheduled span // when the attempts were due
	active    span // from the first send to the last end

	times [timeKinds]chunks[time.Duration]
}

type timeKind int

const (
	ttftTimes timeKind = iota
	itlTimes
	e2eTimes
	maxGapTimes
	answerTimes
	rejectTimes
	latenessTimes
	timeKinds
)

func newCounts(name string, targets Targets) *counts {
	return &counts{
		name: name, targets: targets,
		byCode: map[int]int{}, reasons: map[string]int{},
		scheduled: emptySpan, active: emptySpan,
	}
}

// span is a stretch of time.
type span struct{ from, to time.Duration }

var emptySpan = span{forever, -forever}

func (s *span) cover(other span) {
	s.from = min(s.from, other.from)
	s.to = max(s.to, other.to)
}

func (c *counts) add(r *Request) {
	if r.Warmup {
		c.warmup++
		return
	}
	outcome := min(r.Outcome, Failed)
	c.all[outcome]++
	if r.Final {
		c.final[outcome]++
	}
	c.scheduled.cover(span{r.Scheduled, r.Scheduled})
	c.active.cover(span{r.Sent, r.Sent + max(r.E2E, r.TTFT)})
	c.times[latenessTimes].push(max(0, r.Sent-r.Scheduled))

	slack, met := c.targets.slack(r)
	if met {
		c.good++
	}
	c.served.add(r, slack, met)
	if outcome == OK {
		c.addReply(r)
	} else {
		c.addLoss(r)
	}
}

func (c *counts) addReply(r *Request) {
	c.prompt += r.PromptTokens
	c.output += r.OutputTokens
	if r.CachedTokens >= 0 && r.PromptTokens > 0 { // none of no tokens says nothing about the cache
		c.cached += min(r.CachedTokens, r.PromptTokens)
		c.cacheReported = true
	}
	c.times[ttftTimes].push(r.TTFT)
	if r.E2E >= r.TTFT {
		c.times[e2eTimes].push(r.E2E)
	}
	if itl, ok := r.ITL(); ok {
		c.times[itlTimes].push(itl)
	}
	if r.MaxGap > 0 && !r.Buffered {
		c.times[maxGapTimes].push(r.MaxGap)
	}
	if r.Answer > 0 {
		c.times[answerTimes].push(r.Answer)
	}
	c.replies.include(Replies{oneIf(r.Buffered), oneIf(r.Unanswered), oneIf(r.CalledTool), oneIf(r.Malformed)})
}

func (r *Replies) include(other Replies) {
	r.Buffered += other.Buffered
	r.Unanswered += other.Unanswered
	r.CalledTool += other.CalledTool
	r.Malformed += other.Malformed
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (c *counts) addLoss(r *Request) {
	if r.Reason != "" {
		c.reasons[r.Reason]++
	}
	if r.Outcome == Rejected {
		c.byCode[r.effectiveCode()]++
		c.times[rejectTimes].push(r.E2E)
	}
}

// include adds another stream's counts, but not its times.
func (c *counts) include(other *counts) {
	for outcome := range c.all {
		c.all[outcome] += other.all[outcome]
		c.final[outcome] += other.final[outcome]
	}
	c.warmup += other.warmup
	c.good += other.good
	c.served.include(&other.served)
	c.replies.include(other.replies)
	for code, n := range other.byCode {
		c.byCode[code] += n
	}
	for reason, n := range other.reasons {
		c.reasons[reason] += n
	}

	c.prompt += other.prompt
	c.output += other.output
	c.cached += other.cached
	c.cacheReported = c.cacheReported || other.cacheReported

	c.scheduled.cover(other.scheduled)
	c.active.cover(other.active)
}

// statsOf describes one kind of time, over some streams together.
func statsOf(streams []*counts, kind timeKind, scratch *[]time.Duration) Stats {
	if only := &streams[0].times[kind]; len(streams) == 1 && only.full == nil {
		return NewStats(only.last)
	}
	n := 0
	for _, c := range streams {
		n += c.times[kind].len
	}
	*scratch = slices.Grow((*scratch)[:0], n)
	for _, c := range streams {
		*scratch = c.times[kind].appendTo(*scratch)
	}
	return NewStats(*scratch)
}

func (c *counts) summary(untimed bool, stats func(timeKind) Stats) Summary {
	attempts := c.all.total()
	s := Summary{
		Stream:        c.name,
		Requests:      attempts,
		Outcomes:      c.all.outcomes(),
		RejectedRate:  share(c.all[Rejected], attempts),
		AbandonedRate: share(c.all[Abandoned], attempts),
		FailedRate:    share(c.all[Failed], attempts),
		Final: Final{
			Requests: c.final.total(),
			Outcomes: c.final.outcomes(),
			Goodput:  share(c.served.good, c.served.requests),
		},
		Warmup:        c.warmup,
		OneBurst:      c.scheduled.from == c.scheduled.to,
		HitRate:       share(c.cached, c.prompt),
		CacheReported: c.cacheReported,
		TTFT:          stats(ttftTimes),
		ITL:           stats(itlTimes),
		E2E:           stats(e2eTimes),
		MaxGap:        stats(maxGapTimes),
		Answer:        stats(answerTimes),
		Replies:       c.replies,
		RejectTime:    stats(rejectTimes),
		Lateness:      stats(latenessTimes),
		PromptTokens:  c.prompt,
		OutputTokens:  c.output,
		Goodput:       share(c.good, attempts),
		Warnings:      []Warning{},
	}
	if len(c.byCode) > 0 {
		s.RejectedByCode = maps.Clone(c.byCode)
	}
	if len(c.reasons) > 0 {
		s.Reasons = maps.Clone(c.reasons)
	}
	if c.active.to > c.active.from && !untimed {
		s.Duration = (c.active.to - c.active.from).Seconds()
		s.Throughput = c.throughput(s.Duration)
	}
	return s
}

func (c *counts) throughput(seconds float64) Throughput {
	return Throughput{
		Offered:      float64(c.all.total()) / seconds,
		Requests:     float64(c.all[OK]) / seconds,
		Good:         float64(c.good) / seconds,
		PromptTokens: float64(c.prompt) / seconds,
		OutputTokens: float64(c.output) / seconds,
	}
}

// byOutcome holds a count for each Outcome.
type byOutcome [len(outcomeNames)]int

func (n byOutcome) total() int { return n[OK] + n[Rejected] + n[Abandoned] + n[Failed] }

func (n byOutcome) outcomes() Outcomes {
	return Outcomes{OK: n[OK], Rejected: n[Rejected], Abandoned: n[Abandoned], Failed: n[Failed]}
}

// share is 0 of nothing, since JSON has no NaN.
func share(part, whole int) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
