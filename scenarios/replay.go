package scenarios

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/scenarios/internal/splitmix"
	"github.com/spillway-llm/spillway/scenarios/internal/trace"
)

// recording is the requests of a trace or a replay. It never changes. Whatever
// takes a walk along a prompt is done here, once, rather than in every draw.
type recording struct {
	from        Trace // what was read, to tell when an override calls for reading again
	entries     []Entry
	order       []int32   // indexes of entries in sending order; nil if they are in it
	turns       []turnRef // by entry; nil if no entry has a session
	following   []int32   // by entry, the next of its session or 0; nil if none has one
	covered     []int     // by entry, the tokens of its Prompt
	prioritized bool      // some entry has a priority
	digest      uint64    // of the entries, for a fingerprint

	relate   sync.Once // only a fraction of growth needs the families
	families []int32   // by arrival
}

// turnRef is an entry's place in its session. A conversation goes by the index of its first entry.
type turnRef struct{ conversation, turn int32 }

// newRecording sends the entries at their times, or else in the order given.
func newRecording(entries []Entry, byTime bool) *recording {
	r := &recording{entries: entries, covered: make([]int, len(entries))}
	hasSessions := false
	for i := range entries {
		e := &entries[i]
		for _, segment := range e.Prompt {
			r.covered[i] += segment.Tokens
		}
		r.digest = e.hash(r.digest)
		r.prioritized = r.prioritized || e.Priority != 0
		hasSessions = hasSessions || e.Session != 0
	}
	if byTime {
		r.order = timeOrder(entries)
	}
	if hasSessions {
		r.numberTurns()
	}
	return r
}

// readRecording reads the trace of a stream, whose file is in dir.
func readRecording(ctx context.Context, t Trace, dir string, stream uint64) (*recording, error) {
	options := trace.Options(t)
	options.Path = inFolder(dir, t.Path)
	requests, err := trace.Read(ctx, options)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(requests))
	for i, q := range requests {
		entries[i] = Entry{
			At: q.At, Session: q.Session, Prompt: q.Prompt,
			PromptTokens: q.PromptTokens, OutputTokens: q.OutputTokens, CachedTokens: q.CachedTokens,
		}
	}
	r := newRecording(entries, true)
	r.from = t
	for i := range entries {
		rename(entries[i].Prompt, stream, 0) // two streams share nothing, even from one file
	}
	return r, ctx.Err()
}

// hash adds e to the hash h. Stored runs hold fingerprints made of it, so a
// new field may count only where it is set.
func (e *Entry) hash(h uint64) uint64 {
	h = splitmix.Combine(h, uint64(e.At))
	for _, n := range [...]int{e.Session, e.PromptTokens, e.OutputTokens, e.CachedTokens} {
		h = splitmix.Combine(h, uint64(n))
	}
	if n := len(e.Prompt); n > 0 {
		h = splitmix.Combine(h, e.Prompt[n-1].ID) // it stands for the whole prompt
	}
	if e.Priority != 0 || e.OutputLimit != 0 {
		h = splitmix.Combine(h, uint64(e.Priority))
		h = splitmix.Combine(h, uint64(e.OutputLimit))
	}
	return h
}

// timeOrder returns the indexes of the entries by time, or nil if that is their order.
func timeOrder(entries []Entry) []int32 {
	if slices.IsSortedFunc(entries, func(a, b Entry) int { return cmp.Compare(a.At, b.At) }) {
		return nil
	}
	order := make([]int32, len(entries))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(entries[a].At, entries[b].At) })
	return order
}

func (r *recording) numberTurns() {
	r.turns, r.following = make([]turnRef, len(r.entries)), make([]int32, len(r.entries))
	latest := map[int]int{} // by session, an entry
	for arrival := range r.entries {
		i := r.index(arrival)
		r.turns[i] = turnRef{conversation: int32(i)}
		session := r.entries[i].Session
		if session == 0 {
			continue
		}
		if last, ok := latest[session]; ok {
			r.turns[i], r.following[last] = turnRef{r.turns[last].conversation, r.turns[last].turn + 1}, int32(i)
		}
		latest[session] = i
	}
}

// index finds the entry of an arrival. Past the last one, it starts over.
func (r *recording) index(arrival int) int {
	i := arrival % len(r.entries)
	if r.order != nil {
		return int(r.order[i])
	}
	return i
}

func (r *recording) entry(arrival int) *Entry { return &r.entries[r.index(arrival)] }

func (r *recording) identify(arrival int) (conversation, turn int) {
	earlierLaps := arrival - arrival%len(r.entries)
	if r.turns == nil {
		return earlierLaps + r.index(arrival), 0
	}
	ref := r.turns[r.index(arrival)]
	return earlierLaps + int(ref.conversation), int(ref.turn)
}

// replays reports whether st's requests come from somewhere other than its keys.
func (st *Stream) replays() bool { return st.Trace.Path != "" || st.Recorded > 0 }

// KnowsPrefixes reports whether every stream says which of its prompts share text. A trace or a replay that holds
// only lengths does not, and its prompts are sent as distinct although they may not have been.
func (s *Scenario) KnowsPrefixes() bool {
	isKnown := func(tokens int) bool { return tokens > 0 }
	return !slices.ContainsFunc(s.Streams, func(st Stream) bool {
		return st.recording != nil && !slices.ContainsFunc(st.recording.covered, isKnown)
	})
}

// hasItsTrace reports whether st holds the trace that its keys now name.
func (st *Stream) hasItsTrace() bool { return st.recording != nil && st.recording.from == st.Trace }

// Replayed is one stream of requests that are already known.
type Replayed struct {
	Name string
	// Entries are shared with the scenario, and must not change afterwards.
	Entries []Entry
	// Concurrency above 0 sends the entries in order from that many clients,
	// instead of at their times. A client stays with a session to its end.
	Concurrency int
}

// Replay returns a scenario that sends the given requests. It keeps the name,
// seed, client and targets of s, which may be a zero Scenario, and the priority,
// client and output limit of a stream of the same name. Load, growth and warm-up are reset,
// since the entries reflect them already.
func (s *Scenario) Replay(streams []Replayed) *Scenario {
	c := config.Clone(s)
	original := c.Streams
	c.Version, c.Load, c.Growth, c.Warmup, c.window = 1, 1, 0, 0, window{}
	c.Streams = make([]Stream, len(streams))
	for i, r := range streams {
		st := &c.Streams[i]
		st.Name, st.Recorded = r.Name, max(len(r.Entries), 1)
		st.recording = newRecording(r.Entries, r.Concurrency <= 0)
		if r.Concurrency > 0 {
			st.Arrivals = Arrivals{Type: closed, Concurrency: r.Concurrency}
		}
		if k := slices.IndexFunc(original, func(o Stream) bool { return o.Name == r.Name }); k >= 0 {
			st.SLO, st.Priority, st.OutputLimit = original[k].SLO, original[k].Priority, original[k].OutputLimit
			st.Client = original[k].Client
		}
	}
	return c
}

// Sustained returns the same mix of traffic as steady Poisson arrivals: about
// that many conversations in all, starting at perSecond, with each stream
// keeping its share. A trace's entry counts as one conversation, and a trace or a
// dataset that runs out starts over with new text. Nobody times out or retries.
func (s *Scenario) Sustained(perSecond float64, conversations int) *Scenario {
	c := config.Clone(s)
	c.Load, c.Warmup, c.Client, c.window = 1, 0, Client{}, window{}
	total, growth := 0.0, s.scale().growth
	for i := range s.Streams {
		total += s.Streams[i].conversations(s.scale())
	}
	if total <= 0 {
		return c
	}
	for i := range c.Streams {
		share := s.Streams[i].conversations(s.scale()) / total
		count := math.Ceil(max(1, math.Round(share*float64(conversations))) / growth)
		c.Streams[i].Arrivals = Arrivals{Type: poisson, Rate: share * perSecond / growth, Count: int(count)}
		c.Streams[i].Client = StreamClient{}
		c.Streams[i].Dataset.Fresh = c.Streams[i].corpus != nil
	}
	return c
}

// window bounds the times at which conversations start. The zero value does not.
type window struct{ from, to time.Duration }

// During returns s with only the conversations that start from one time until another, as a sample to simulate. Its
// file, its fingerprint and its Size are still those of s.
func (s *Scenario) During(from, to time.Duration) *Scenario {
	c := config.Clone(s)
	c.window = window{from, to}
	return c
}
