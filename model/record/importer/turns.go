package importer

import (
	"strings"

	"github.com/spillway-llm/spillway/model/record"
)

// mostTurns bounds a chain, as each of its turns lists all those before it.
const mostTurns = 1000

// numberOf returns the number of the conversation with that name.
func (b *benchmark) numberOf(name string) int {
	if b.conversations == nil {
		b.conversations = map[string]int{}
	}
	if b.conversations[name] == 0 {
		b.conversations[strings.Clone(name)] = len(b.conversations) + 1
	}
	return b.conversations[name]
}

// linkTurns makes each turn's prompt extend the one before it, so that a simulated cache
// can keep or lose the conversation. A conversation goes by its first request.
func (b *benchmark) linkTurns() {
	latest := make([]int, len(b.conversations)+1) // by name, a request's place from 1
	b.edit(func(i int, r *record.Request) {
		named := r.Conversation
		r.Conversation = i
		if named == 0 {
			return
		}
		place := latest[named] - 1
		latest[named] = i + 1
		if place < 0 {
			return
		}
		last := b.request(place)
		if !follows(r, &last) {
			return
		}
		if last.Prompt == nil {
			last.Prompt = []record.Segment{ownSegment(&last, last.PromptTokens)}
			b.Packed.Put(place, &last)
		}
		r.Conversation, r.Turn = last.Conversation, last.Turn+1
		r.Prompt = append(last.Prompt, ownSegment(r, r.PromptTokens-last.PromptTokens)) // only r follows last
	})
}

// follows reports whether r can be the turn after last. A prompt that is no longer has had
// its history cut, and one that was sent before half of last's time had passed ran beside it.
func follows(r, last *record.Request) bool {
	return r.PromptTokens > last.PromptTokens && r.Sent >= last.Sent+last.E2E/2 && last.Turn+1 < mostTurns
}

// ownSegment is so many tokens that r is the first to send. Its times keep one import's apart from another's.
func ownSegment(r *record.Request, tokens int) record.Segment {
	return record.Segment{ID: segmentID(r.Seq, r.Sent, r.TTFT, r.PromptTokens), Tokens: tokens}
}
