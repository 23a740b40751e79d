package dataset

import (
	"context"
	"hash/crc64"
	"iter"
	"math"
	"unicode/utf8"

	"github.com/spillway-llm/spillway/scenarios/internal/splitmix"
)

const (
	// usualCharsPerToken is the rule of thumb for English.
	usualCharsPerToken = 4
	// Outside ASCII a token is about a Chinese character, which has three bytes.
	otherBytesPerToken = 3
	// templateTokens mark the start, the role and the end of a message in the common templates.
	templateTokens = 4
	// blockBytes are about the 16 tokens of a cache's page, below which sharing does not count.
	blockBytes = 64
)

var checksums = crc64.MakeTable(crc64.ECMA)

// estimator counts tokens without a tokenizer. Its value is the ASCII characters in a token.
type estimator float64

func (e estimator) of(text string) float64 {
	ascii := 0
	for i := range len(text) {
		if text[i] < utf8.RuneSelf {
			ascii++
		}
	}
	return float64(ascii)/float64(e) + float64(len(text)-ascii)/otherBytesPerToken
}

// whole is at least 1.
func (e estimator) whole(text string) int { return max(int(math.Round(e.of(text))), 1) }

// block is a piece of a message. Its id stands for it and all before it.
type block struct {
	id   uint64
	text string
	last bool // of its message
}

func (c *Conversation) blocks() iter.Seq[block] {
	return func(yield func(block) bool) {
		var id uint64
		var buffer [blockBytes]byte
		chain := func(text string) {
			id = splitmix.Combine(id, crc64.Checksum(append(buffer[:0], text...), checksums))
		}
		for _, m := range c.Messages {
			chain(m.Role)
			chain(m.JSON) // with another image, the same text is another prompt
			text := m.Text
			for ; len(text) >= blockBytes; text = text[blockBytes:] {
				if chain(text[:blockBytes]); !yield(block{id, text[:blockBytes], false}) {
					return
				}
			}
			if chain(text); !yield(block{id, text, true}) {
				return
			}
		}
	}
}

// segment cuts the prompts into as few segments as show all their sharing. A segment ends with its message, or
// where fewer conversations go on alike. Both depend on the prefix alone, so all that share it cut it alike.
func (r *reader) segment(ctx context.Context) error {
	sharers := map[uint64]int32{}
	for i := 0; i < len(r.Conversations) && ctx.Err() == nil; i++ {
		for b := range r.Conversations[i].blocks() {
			sharers[b.id]++
		}
	}
	for i := 0; i < len(r.Conversations) && ctx.Err() == nil; i++ {
		c := &r.Conversations[i]
		c.cut(sharers, r.tokens)
		for _, turn := range c.Turns {
			r.Digest = splitmix.Combine(r.Digest+uint64(turn.OutputTokens), c.Segments[turn.Segments-1].ID)
		}
	}
	return ctx.Err()
}

func (c *Conversation) cut(sharers map[uint64]int32, estimate estimator) {
	previous := block{last: true}
	tokens, messages, turn := 0.0, 0, 0
	end := func(id uint64) {
		c.Segments = append(c.Segments, Segment{ID: id, Tokens: max(int(math.Round(tokens)), 1)})
		tokens = 0
	}
	for b := range c.blocks() {
		if !previous.last && sharers[b.id] < sharers[previous.id] {
			end(previous.id)
		}
		tokens += estimate.of(b.text)
		if previous = b; !b.last {
			continue
		}
		tokens += templateTokens
		end(b.id)
		if messages++; messages == c.Turns[turn].Messages {
			c.Turns[turn].Segments = len(c.Segments)
			turn++
		}
	}
}
