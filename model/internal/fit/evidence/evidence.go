// Package evidence turns what was measured into residuals. Runs, totals and timed
// passes each do so in their own way, behind one interface (source.go).
//
// A run's attempts are served again on the engine. Read evidence.go for what is kept
// of a run, anchor.go for when the replay sends each attempt, replay.go for the replay,
// and served.go for its residuals. window.go cuts long runs down, and shape.go describes
// the load with no model. total.go, timings.go and spell.go are the other kinds.
package evidence

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/ctxsort"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// Requests sent this close together may reach the server in any order. So may
	// those whose gap is under one part in togetherParts of their TTFT.
	togetherWithin = 20 * time.Millisecond
	togetherParts  = 100
	// First tokens this close together came from one pass.
	samePassWithin = 2 * time.Millisecond
	// lookEvery is the number of attempts or events between looks at a context:
	// a few milliseconds of work.
	lookEvery = 1024
)

// Attempt is one measured attempt, as the fit uses it.
type Attempt struct {
	*record.Request
	// Arrival is Sent, or that of a neighbour which the server took in its place.
	Arrival time.Duration

	output int // tokens that it got, or would have got
	hit    int // tokens that it found in the cache, or -1 if that is unknown
	anchor anchor
	idle   bool // nothing was in flight when it was sent
}

// OK reports whether the whole reply arrived.
func (a *Attempt) OK() bool { return a.Outcome == record.OK }

// Rejected reports whether the server turned the attempt away before any token.
func (a *Attempt) Rejected() bool { return a.Outcome == record.Rejected && !a.Answered() }

// Answered reports whether a first token arrived.
func (a *Attempt) Answered() bool { return a.TTFT > 0 }

// FirstAt is the time of the first token.
func (a *Attempt) FirstAt() time.Duration { return a.Sent + a.TTFT }

// EndAt is the last time at which the attempt is known to have been in flight.
func (a *Attempt) EndAt() time.Duration { return a.Sent + max(a.E2E, a.TTFT) }

// decoded reports whether the attempt shows how long decoding takes.
func (a *Attempt) decoded() bool { return a.OK() && a.output > 1 && a.E2E >= a.TTFT }

// Run is a measured run, or a window of one.
type Run struct {
	Source   *record.Run
	Attempts []Attempt // in order of Arrival
	// Cut is when the first attempt outside the window was sent. What ended later
	// was affected by load that the window lacks.
	Cut time.Duration

	stablePrompts bool // as in engine.Config
}

// hitsEstimated reports whether a's hit may be only what a client thought could hit.
func (r *Run) hitsEstimated(a *Attempt) bool { return r.Source.Kind == record.Imported && a.Turn > 0 }

// Gather keeps the attempts of source that reached the scheduler. It reorders
// simultaneous ones only for a server with one queue, as with several the order
// of the answers says nothing of the order of arrival.
func Gather(ctx context.Context, source *record.Run, oneQueue bool) (Run, error) {
	run := Run{Source: source, Attempts: make([]Attempt, 0, len(source.Requests)), Cut: sim.MaxTime}
	run.stablePrompts = true
	typical := sim.TypicalOutput(source)
	for i := range source.Requests {
		if i%lookEvery == 0 && ctx.Err() != nil {
			return Run{}, ctx.Err()
		}
		if r := asGenerated(&source.Requests[i]); reachedScheduler(r) {
			a := Attempt{Request: r, Arrival: r.Sent, output: sim.OutputOf(r, typical), hit: r.CachedTokens}
			run.Attempts = append(run.Attempts, a)
			run.stablePrompts = run.stablePrompts && addsUp(r)
		}
	}
	byArrival := func(a, b Attempt) int { return cmp.Compare(a.Arrival, b.Arrival) }
	if err := ctxsort.Stable(ctx, run.Attempts, byArrival); err != nil {
		return Run{}, err
	}
	if oneQueue {
		run.orderAsServed(ctx)
	}
	run.setAnchors(ctx)
	return run, ctx.Err()
}

// asGenerated moves r's first token back to before any hidden reasoning. It has none if that time is unknown.
func asGenerated(r *record.Request) *record.Request {
	if r.HiddenTokens == 0 {
		return r
	}
	moved := *r
	moved.TTFT, moved.HiddenTokens = 0, 0
	if ttft, known := r.Prefilled(); known {
		moved.TTFT = ttft
	}
	return &moved
}

// addsUp reports whether r's segments, if it has any, are all of its prompt.
func addsUp(r *record.Request) bool {
	tokens := 0
	for _, segment := range r.Prompt {
		tokens += segment.Tokens
	}
	return r.Prompt == nil || tokens == r.PromptTokens
}

func reachedScheduler(r *record.Request) bool {
	gaveUp := r.Outcome == record.Abandoned && r.E2E > 0
	return r.PromptTokens > 0 && (r.TTFT > 0 || r.Outcome == record.Rejected || gaveUp)
}

// orderAsServed lets ok attempts that were sent together swap their arrivals, so
// that they queue in the order in which they were answered. A group ends at a
// pause in the sending, or when one of its members has been answered.
func (r *Run) orderAsServed(ctx context.Context) {
	var group []int
	firstAnswer := sim.MaxTime
	for i := range r.Attempts {
		if i%lookEvery == 0 && ctx.Err() != nil {
			return
		}
		a := &r.Attempts[i]
		paused := i > 0 && a.Arrival-r.Attempts[i-1].Arrival > max(togetherWithin, a.TTFT/togetherParts)
		if paused || a.Arrival >= firstAnswer {
			r.reorder(group)
			group, firstAnswer = group[:0], sim.MaxTime
		}
		if a.OK() {
			group = append(group, i)
			firstAnswer = min(firstAnswer, a.FirstAt())
		}
	}
	r.reorder(group)
}

// reorder sorts the attempts at the given places by their first token. Those that
// one pass answered stay in the order of sending, and each place keeps its arrival.
func (r *Run) reorder(places []int) {
	if len(places) < 2 {
		return
	}
	group := make([]Attempt, len(places))
	for i, place := range places {
		group[i] = r.Attempts[place]
	}
	slices.SortStableFunc(group, func(a, b Attempt) int { return cmp.Compare(a.FirstAt(), b.FirstAt()) })
	asSent := func(a, b Attempt) int { return cmp.Or(cmp.Compare(a.Sent, b.Sent), a.Seq-b.Seq) }
	for from, to := 0, 1; to <= len(group); to++ {
		passEnds := to == len(group) || group[to].FirstAt()-group[to-1].FirstAt() > samePassWithin
		if passEnds {
			slices.SortStableFunc(group[from:to], asSent)
			from = to
		}
	}
	for i, place := range places {
		group[i].Arrival = r.Attempts[place].Arrival
		r.Attempts[place] = group[i]
	}
}
