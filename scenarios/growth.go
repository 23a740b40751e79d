package scenarios

import (
	"cmp"
	"math"
	"time"

	"github.com/spillway-llm/spillway/internal/agenda"
	"github.com/spillway-llm/spillway/scenarios/internal/splitmix"
)

// scale is how a scenario multiplies its streams. Growth adds communities: each is as many users again, with prefixes
// of its own. The last may be a fraction of one.
type scale struct{ load, growth float64 }

// scale allows for a Scenario built in code, which may leave both 0.
func (s *Scenario) scale() scale { return scale{cmp.Or(s.Load, 1), cmp.Or(s.Growth, 1)} }

// traffic multiplies rates, bursts and clients.
func (c scale) traffic() float64 { return c.load * c.growth }

func (c scale) communities() int { return int(math.Ceil(c.growth)) }

// grown is a count of conversations over all communities.
func (c scale) grown(count int) int {
	return max(1, int(min(math.Round(float64(count)*c.growth), countless)))
}

// inCommunity gives a generated prefix the ID that it has for the users of a conversation.
func (s *source) inCommunity(id uint64, conversation int) uint64 {
	d := diceFor(s.key, conversation, 1, forPrefix)
	if community := uint64(d.uniform() * s.growth); community > 0 {
		return splitmix.Combine(id, community)
	}
	return id
}

// inTurn maps the arrivals of a recording that has lost its times to the communities in turn. Each replays the
// recording as a further lap does, with new text.
func (s *source) inTurn(arrival int) int {
	communities := s.communities()
	if s.recording == nil || communities == 1 {
		return arrival
	}
	entries, own := len(s.recording.entries), arrival/communities
	lap := own/entries*communities + arrival%communities
	return lap*entries + own%entries
}

// Each further community starts a little later, so that their requests do not come at the same instants. A longer
// delay would flatten the peaks that all users share.
const (
	mostDelay      = time.Minute
	delaysInLength = 20
)

// chorus plays a recording at its own times, once for each community.
type chorus struct {
	source *source
	voices agenda.Agenda[*voice]
}

type voice struct {
	community, next int
	delay           time.Duration
	share           float64 // of the conversations
}

func newChorus(s *source) *chorus {
	c := &chorus{source: s}
	lasts := s.recordedTime(len(s.recording.entries)-1) - s.recordedTime(0)
	for community := range s.communities() {
		v := &voice{community: community, share: min(s.growth-float64(community), 1)}
		if d := diceFor(s.key, community, 1, forGap); community > 0 {
			v.delay = time.Duration(d.uniform() * float64(min(lasts/delaysInLength, mostDelay)))
		}
		c.cue(v)
	}
	return c
}

// cue schedules the next entry that v plays.
func (c *chorus) cue(v *voice) {
	s := c.source
	for ; v.next < len(s.recording.entries); v.next++ {
		if v.share < 1 {
			if d := diceFor(s.identity, s.recording.family(v.next), v.community, forGap); d.uniform() >= v.share {
				continue
			}
		}
		c.voices.Push(int64(s.recordedTime(v.next)+v.delay), uint64(v.community), v)
		return
	}
}

func (c *chorus) next() (arrival int, at time.Duration, ok bool) {
	if c.voices.Len() == 0 {
		return 0, 0, false
	}
	due, v := c.voices.First()
	c.voices.Pop()
	arrival = v.community*len(c.source.recording.entries) + v.next
	v.next++
	c.cue(v)
	return arrival, time.Duration(due), true
}

// family numbers the conversation of an arrival, so that a fraction of the users keeps its conversations whole. Where
// a trace has no sessions, a prompt that repeats most of an earlier one is taken to go on from it.
func (r *recording) family(arrival int) int {
	if r.turns != nil {
		conversation, _ := r.identify(arrival)
		return conversation
	}
	r.relate.Do(func() {
		r.families = make([]int32, len(r.entries))
		middles := map[uint64]int32{} // the family of each prompt, by the segment that passes its middle
		for i := range r.entries {
			r.families[i] = relate(r.entry(i), int32(i), middles)
		}
	})
	return int(r.families[arrival])
}

func relate(e *Entry, family int32, middles map[uint64]int32) int32 {
	var middle uint64
	tokens := 0
	for _, segment := range e.Prompt {
		if earlier, found := middles[segment.ID]; found {
			family = earlier
		}
		// The first segment is often a system prompt, which says nothing of who is talking.
		if tokens > 0 && 2*tokens <= e.PromptTokens {
			middle = segment.ID
		}
		tokens += segment.Tokens
	}
	if middle != 0 {
		middles[middle] = family
	}
	return family
}
