package evidence

import (
	"time"

	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

// Observed is evidence from a server in production, which lacks the times of single first tokens.
type Observed struct {
	Server record.Server
	// Spells come in order of worth, since a sample keeps only the first few.
	Spells []Spell
	// Prefill and Decode are passes that the server timed itself, as means over many.
	Prefill, Decode []Timing
}

// Spell is a stretch of production as a Source: a Metered one, or an Unstreamed one.
type Spell interface {
	Source
	// loads are what it replays. The attempts carry rough times, so that a Shape can be read off them.
	loads() []Run
	// within returns it with no more draws than fit in so many attempts, but one at least.
	within(size int) Spell
}

// Requests is how many the spells hold.
func (o *Observed) Requests() (n int) {
	for _, spell := range o.Spells {
		n += len(spell.loads()[0].Attempts)
	}
	return n
}

// AddObserved adds what production showed.
func (s *Set) AddObserved(o Observed) {
	s.Spells = o.Spells
	s.AddTimings(o.Prefill, cost.Set{cost.Attention: true, cost.Floor: true})
	s.AddTimings(o.Decode, cost.Set{})
}

// addSpells hides the costs that only single first tokens tell from the others. Fitted to
// means, they would take over a part of prefill, and a busier load would then be misjudged.
func (s *Shape) addSpells(e *Set) {
	const (
		attentionShows = 8192 // tokens; a shorter context cannot even double a token's cost
		overheadShows  = 300  // requests; the mean lengths of fewer differ too little to tell it from the rate
	)
	for _, spell := range e.Spells {
		s.Samples += len(spell.Rows())
	}
	if len(e.Spells) > 0 && len(e.Runs) == 0 {
		s.Hidden = cost.Set{
			cost.Intake: true, cost.Tokenize: true, cost.HeldSteps: true, cost.Floor: true,
			cost.Attention: s.Longest < attentionShows,
			cost.Pass:      len(e.Timings) == 0 && (&Observed{Spells: e.Spells}).Requests() < overheadShows,
		}
	}
}

// sampleOfSpells keeps whole spells, since their figures are of all their requests. Drawn arrivals add
// noise that real ones do not, so spells get twice the size.
func sampleOfSpells(spells []Spell, size int) (sample []Spell) {
	size *= 2
	kept := 0
	for attempts := 0; kept < len(spells) && attempts < size; kept++ {
		attempts += len(spells[kept].loads()[0].Attempts)
	}
	for _, spell := range spells[:kept] {
		sample = append(sample, spell.within(size/kept))
	}
	return sample
}

// openLoop sends requests, which are in order, at their times whatever the server does.
func openLoop(name string, requests []record.Request) Run {
	run := Run{
		Source:   &record.Run{Meta: record.Meta{Name: name, Kind: record.Imported}, Requests: requests},
		Attempts: make([]Attempt, len(requests)), Cut: sim.MaxTime, stablePrompts: true,
	}
	var last time.Duration
	for i := range requests {
		r := &requests[i]
		run.Attempts[i] = Attempt{
			Request: r, Arrival: r.Sent, output: sim.OutputOf(r, 1), hit: r.CachedTokens,
			anchor: anchor{after: lastSend, gap: r.Sent - last},
		}
		last = r.Sent
	}
	return run
}
