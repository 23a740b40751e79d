// Package audit compares what happened in a run with what was meant to, and
// warns where the two differ enough to mislead.
//
// audit.go keeps sums as the run goes, so its memory does not grow with the
// run. checks.go turns them into warnings.
package audit

import (
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// lateStart is well above a timer's jitter and a garbage collection's pause.
	lateStart = 50 * time.Millisecond
	// slowSend is well above a TLS handshake and an upload between regions.
	slowSend = 250 * time.Millisecond
	// maxSegments bounds the memory spent on knowing which prefixes were sent.
	maxSegments = 1 << 20
	// maxFaults bounds the distinct failures kept: messages that hold an id are all different.
	maxFaults = 64
)

// Setting is what is known before the load.
type Setting struct {
	Server         record.Server
	TemplateTokens int  // that the server adds to each prompt
	Sharded        bool // other processes send parts of the same run
	Unstreamed     bool // some replies were asked for in one piece
	Datasets       bool // some prompts are real text, whose lengths were estimated
}

// Intent is what the scenario meant by an attempt.
type Intent struct {
	PromptTokens int
	Reusable     int // of those, how many this run had sent before
}

// Audit sums up a run. Dispatched, Sampled and the other methods each keep
// their own sums, so the three groups may be called from a goroutine each.
// Warnings must wait for them all.
type Audit struct {
	setting     Setting
	queueMetric string // what a queue limit bounds

	seen   map[uint64]struct{} // segments that were sent
	forgot bool                // seen is full

	peakQueue float64 // scraped from one server

	attempts   int
	answered   int
	outcomes   record.Outcomes
	late, slow delays
	faults     map[fault]int
	lastError  string

	// Attempts without a token: at the last tick, and the most that two ticks in a row have seen.
	waiting, peakWaiting int

	served served
}

type fault struct{ reason, message string }

// delays counts the attempts that were held up.
type delays struct {
	count int
	worst time.Duration
}

func (d *delays) add(delay, tolerated time.Duration) {
	if delay > tolerated {
		d.count++
		d.worst = max(d.worst, delay)
	}
}

// served holds sums over the ok attempts, in tokens unless they say otherwise.
type served struct {
	reusable, computed int
	uncounted          int // attempts for which the server gave no counts
	mayStop            bool
	hidden             int // reasoning that was not shown
	// Attempts with these marks.
	buffered, unanswered, malformed, hiding int

	// Of the attempts that it counted.
	intended, counted int // prompt tokens
	miscounted        int // by how many those two differed
	asked, produced   int // output tokens

	// Of the attempts whose cached tokens it reported, in its own tokens.
	cache struct{ attempts, prompt, reusable, found int }
}

// New returns the Audit of a run that has sent nothing yet.
func New(setting Setting) *Audit {
	engine := servers.Engine(setting.Server.Engine, setting.Server.Version)
	return &Audit{
		setting: setting, queueMetric: engine.MetricOf(servers.Waiting),
		seen: map[uint64]struct{}{}, faults: map[fault]int{},
	}
}

// Dispatched notes an attempt's prompt as sent.
func (a *Audit) Dispatched(attempt *scenarios.Attempt) Intent {
	intent := Intent{PromptTokens: attempt.PromptTokens}
	for _, segment := range attempt.Prompt {
		switch _, sent := a.seen[segment.ID]; {
		case sent:
			intent.Reusable += segment.Tokens
		case len(a.seen) < maxSegments:
			a.seen[segment.ID] = struct{}{}
		default:
			a.forgot = true
		}
	}
	if attempt.Try > 0 {
		intent.Reusable = attempt.PromptTokens
	}
	return intent
}

// Sampled notes a scrape of one server.
func (a *Audit) Sampled(s record.Sample) { a.peakQueue = max(a.peakQueue, s.Values[a.queueMetric]) }

// Tick notes how many attempts wait for a first token. A peak must last two
// ticks, as a burst that is about to be rejected waits for a moment too.
func (a *Audit) Tick(waiting int) {
	a.peakWaiting = max(a.peakWaiting, min(a.waiting, waiting))
	a.waiting = waiting
}

// Landed notes an attempt that has ended, and whether its counts are the server's.
func (a *Audit) Landed(r *record.Request, intent Intent, counted bool) {
	a.attempts++
	// Giving up on a slow server is a measurement, and not a failure to reach it.
	if r.Status != 0 || r.Reason == record.ReasonTimeout {
		a.answered++
	}
	a.late.add(r.Dispatched-r.Scheduled, lateStart)
	a.slow.add(r.Sent-r.Dispatched, slowSend)
	switch r.Outcome {
	case record.OK:
		a.outcomes.OK++
		a.served.add(r, intent, counted)
	case record.Rejected:
		a.outcomes.Rejected++
	case record.Abandoned:
		a.outcomes.Abandoned++
	case record.Failed:
		a.outcomes.Failed++
		a.addFault(fault{r.Reason, r.Error})
	}
}

func (a *Audit) addFault(f fault) {
	a.lastError = f.message
	if _, known := a.faults[f]; !known && len(a.faults) >= maxFaults {
		f.message = ""
	}
	a.faults[f]++
}

func (s *served) add(r *record.Request, intent Intent, counted bool) {
	s.reusable += intent.Reusable
	s.computed += r.PromptTokens - max(r.CachedTokens, intent.Reusable)
	s.mayStop = s.mayStop || r.MayStop
	s.hidden += r.HiddenTokens
	countIf(&s.hiding, r.HiddenTokens > 0)
	countIf(&s.buffered, r.Buffered)
	countIf(&s.unanswered, r.Unanswered)
	countIf(&s.malformed, r.Malformed)
	if !counted {
		s.uncounted++
		return
	}
	s.intended += intent.PromptTokens
	s.counted += r.PromptTokens
	s.miscounted += max(r.PromptTokens-intent.PromptTokens, intent.PromptTokens-r.PromptTokens)
	s.asked += r.MaxTokens
	s.produced += r.OutputTokens
	if r.CachedTokens < 0 {
		return
	}
	s.cache.attempts++
	s.cache.prompt += r.PromptTokens
	s.cache.reusable += intent.Reusable * r.PromptTokens / max(intent.PromptTokens, 1)
	s.cache.found += r.CachedTokens
}

func countIf(n *int, condition bool) {
	if condition {
		*n++
	}
}

// Outcomes counts the attempts that have landed.
func (a *Audit) Outcomes() record.Outcomes { return a.outcomes }

// Unanswered reports whether attempts were made and the server answered none, with the last one's error.
func (a *Audit) Unanswered() (lastError string, none bool) {
	return a.lastError, a.attempts > 0 && a.answered == 0
}
