package scenarios

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/scenarios/internal/splitmix"
)

// private marks the ID of a segment that no other conversation has.
const private = 1 << 63

// turnsReserved is how many turns a new conversation has room for. A longer
// one grows by doubling, so one that ends early wastes little.
const turnsReserved = 8

// source starts one stream's conversations, in order, for one shard.
type source struct {
	*Stream
	scale
	window     window
	index      int
	draw       Draw
	client     Client
	order      []int  // of a dataset's conversations, if they are shuffled
	identity   uint64 // of the stream, whatever the seed
	key        uint64 // of the stream and the seed
	kind       string
	width      int // conversations in a burst, or clients in a closed loop
	next, end  int // numbers of arrivals
	renewal    renewal
	chorus     *chorus // of a recording that keeps its times, under growth
	popularity []float64
}

func newSource(s *Scenario, index int, draw Draw) *source {
	st, scale := &s.Streams[index], s.scale()
	src := &source{
		Stream:     st,
		scale:      scale,
		window:     s.window,
		index:      index,
		draw:       draw,
		client:     s.ClientOf(index),
		identity:   st.identity(index),
		kind:       st.Arrivals.kind(),
		width:      st.Arrivals.width(scale.traffic()),
		end:        st.limit(scale),
		popularity: st.Prefix.popularity(),
	}
	src.key = splitmix.Combine(draw.Seed, src.identity)
	src.order = st.shuffled(src.key)
	switch {
	case hasRate(src.kind):
		src.renewal = st.Arrivals.renewal(src.key, scale.traffic())
	case src.kind == asRecorded && scale.growth != 1 && src.end > 0:
		src.chorus = newChorus(src)
	}
	return src
}

// identity goes by name, which leaves a stream's draws alone when another is added.
func (st *Stream) identity(index int) uint64 { return hashText(st.label(index)) }

// owns reports whether this shard plays the given conversation, or in a closed
// loop the given client. Streams are staggered, so that small ones spread out.
func (s *source) owns(n int) bool {
	if s.kind == closed {
		n %= s.width
	}
	return s.draw.Shards <= 1 || (n+s.index)%s.draw.Shards == s.draw.Shard
}

// begin returns the first attempt of this shard's next conversation, or nil
// after the last. In a closed loop it starts at free, when a client has come free.
func (s *source) begin(free time.Duration) *Attempt {
	for {
		arrival, at, ok := s.arrive(max(free, s.window.from))
		if !ok || s.window.to > 0 && at >= s.window.to {
			s.end, s.chorus = 0, nil
			return nil
		}
		conversation, turn := arrival, 0
		if s.recording != nil {
			conversation, turn = s.recording.identify(arrival)
		}
		if at < s.window.from || !s.owns(conversation) || turn > 0 && s.followsSessions() {
			continue
		}
		a := &Attempt{
			At: at, Stream: s.index, Conversation: conversation, Turn: turn,
			began: at, opens: s.kind != closed,
		}
		switch {
		case s.recording != nil:
			s.replay(a, arrival)
		case s.corpus != nil:
			a.arrival = s.pick(arrival)
			s.quote(a)
		default:
			s.open(a)
		}
		return a
	}
}

// arrive returns the number and the time of the next arrival, if there is one.
func (s *source) arrive(free time.Duration) (arrival int, at time.Duration, ok bool) {
	if s.chorus != nil {
		return s.chorus.next()
	}
	if s.next >= s.end {
		return 0, 0, false
	}
	s.next++
	at, ok = s.timeOf(s.next-1, free)
	return s.inTurn(s.next - 1), at, ok
}

// followsSessions reports whether a recorded turn is sent when the one before it has ended.
func (s *source) followsSessions() bool {
	return s.kind == closed && s.Recorded > 0 && s.recording.turns != nil
}

// followRecorded returns the turn that was recorded after last, or nil.
func (s *source) followRecorded(last *Attempt, now time.Duration) *Attempt {
	if !s.followsSessions() {
		return nil
	}
	entry := last.arrival % len(s.recording.entries)
	next := int(s.recording.following[entry])
	if next == 0 {
		return nil
	}
	a := &Attempt{At: now, Stream: s.index, Conversation: last.Conversation, Turn: last.Turn + 1, began: last.began}
	s.replay(a, last.arrival-entry+next)
	return a
}

// timeOf returns when an arrival is due, and whether that is before the stream ends.
func (s *source) timeOf(arrival int, free time.Duration) (time.Duration, bool) {
	a := &s.Arrivals
	switch s.kind {
	case asRecorded:
		return s.recordedTime(arrival), true
	case burst:
		return a.Start + time.Duration(arrival/s.width)*a.Every, true
	case closed:
		return free, a.Duration == 0 || free < a.Start+a.Duration
	}
	at, ok := s.renewal.next(arrival)
	return a.Start + at, ok
}

func (s *source) recordedTime(arrival int) time.Duration {
	at := s.recording.entry(arrival).At
	if s.load != 1 {
		at = seconds(at.Seconds() / s.load)
	}
	return s.Arrivals.Start + at
}

func (s *source) dice(a *Attempt, p purpose) dice { return diceFor(s.key, a.Conversation, a.Turn, p) }

// open gives a the prompt of a conversation's first turn.
func (s *source) open(a *Attempt) {
	// Each turn adds its question, and the reply or the prefix before that.
	a.history = make([]Segment, 0, 2*min(max(s.Turns, 1), turnsReserved))
	if p := s.Prefix; p.Tokens > 0 {
		group := p.draw(diceFor(s.key, a.Conversation, 0, forPrefix), s.popularity)
		id := splitmix.Combine(splitmix.Combine(s.identity, uint64(p.Tokens)), uint64(group))
		a.extend(s.inCommunity(id, a.Conversation)&^private, p.Tokens)
	}
	s.ask(a)
}

// follow returns the turn after last: its prompt, its reply and a new question.
func (s *source) follow(last *Attempt, now time.Duration) *Attempt {
	think := s.Think
	if s.ThinkDist == exponential {
		d := s.dice(last, forThink)
		think = seconds(think.Seconds() * d.exponential())
	}
	a := &Attempt{
		At: min(now+think, horizon), Stream: s.index, Conversation: last.Conversation, Turn: last.Turn + 1,
		PromptTokens: last.PromptTokens, history: last.history, began: last.began,
	}
	if s.corpus != nil {
		a.arrival = last.arrival
		s.quote(a)
		return a
	}
	s.extendPrivately(a, forReplyID, last.OutputTokens)
	s.ask(a)
	return a
}

// ask ends the prompt of a with a new question, and draws the length of the reply.
func (s *source) ask(a *Attempt) {
	s.extendPrivately(a, forPromptID, s.PromptTokens.draw(s.dice(a, forPromptLength)))
	a.Priority = s.Priority
	a.reply(s.OutputTokens.draw(s.dice(a, forOutputLength)), s.OutputLimit)
}

// reply sets the length of the reply, which a server cuts at the limit, if there is one.
func (a *Attempt) reply(tokens, limit int) {
	a.OutputTokens, a.OutputLimit = tokens, limit
	if limit > 0 {
		a.OutputTokens = min(tokens, limit)
	}
}

// extendPrivately hashes the length and the parent into the ID, so that IDs
// keep their meaning even across runs of scenarios that differ a little.
func (s *source) extendPrivately(a *Attempt, p purpose, tokens int) {
	id := uint64(s.dice(a, p))
	if n := len(a.history); n > 0 {
		id += a.history[n-1].ID
	}
	a.extend(splitmix.Combine(id, uint64(tokens))|private, tokens)
}

// extend appends in place, so that a late turn costs no more than an early one.
// No earlier prompt changes, since each ends where the history then did.
func (a *Attempt) extend(id uint64, tokens int) {
	a.history = append(a.history, Segment{ID: id, Tokens: tokens})
	a.Prompt = slices.Clip(a.history)
	a.PromptTokens += tokens
}

// replay gives a the sizes and prefixes of an arrival of a recording.
func (s *source) replay(a *Attempt, arrival int) {
	e := s.recording.entry(arrival)
	a.CachedTokens, a.Warmup, a.arrival = e.CachedTokens, e.Warmup, arrival
	a.Priority = cmp.Or(e.Priority, s.Priority)
	output, limit := max(e.OutputTokens, 1), s.OutputLimit
	if e.OutputLimit > 0 {
		limit = max(e.OutputLimit, output) // that reply did come, whatever was asked for
	}
	a.reply(output, limit)

	a.history = slices.Clip(e.Prompt) // so that extending it leaves the entry alone
	if lap := arrival / len(s.recording.entries); lap > 0 {
		// A second pass must not hit what the first left in the cache.
		a.history = slices.Clone(e.Prompt)
		rename(a.history, s.identity, lap)
	}
	a.Prompt, a.PromptTokens = slices.Clip(a.history), s.recording.covered[s.recording.index(arrival)]
	if rest := max(e.PromptTokens, 1) - a.PromptTokens; rest > 0 {
		s.extendPrivately(a, forPromptID, rest)
	}
}

// rename gives a recorded prompt the IDs that it has in one stream, on one pass over the recording.
func rename(prompt []Segment, stream uint64, lap int) {
	key := splitmix.Combine(stream, uint64(lap))
	for i := range prompt {
		prompt[i].ID = splitmix.Scramble(key+prompt[i].ID*splitmix.Step) &^ private
	}
}
