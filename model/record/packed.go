package record

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/ctxsort"
)

// Packed is a list of attempts in 96 bytes each, which is under two fifths of a Request. It grows without
// being copied, and gives the collector almost nothing to scan. The zero value is empty.
// Reading it is safe for concurrent use.
type Packed struct {
	entries chunks[entry]

	labels   []label
	numbers  map[label]uint32 // places in labels
	segments chunks[[inlineSegments]Segment]
	prompts  chunks[[]Segment] // those with more segments
	odd      []Request         // those with a number that an entry cannot hold

	dir string // the RUN from which it was read without its prompts, if it was
}

// entry is a Request without pointers.
type entry struct {
	scheduled, dispatched, sent, ttft, e2e, maxGap, answer time.Duration

	seq, conversation                   int32
	prompt, output, hidden, most, cache int32
	label                               uint32
	rest                                uint32 // a place in segments, prompts or odd, as kind says
	turn                                uint16
	try                                 uint8
	kind                                uint8 // the segments of a short prompt, or else longPrompt or oddRequest
}

const (
	inlineSegments = 2 // a shared prefix and a question
	longPrompt     = inlineSegments + 1
	oddRequest     = inlineSegments + 2
)

// label is the part of a Request that few values are found in.
type label struct {
	stream, reason, err                         string
	priority, status, code                      int
	outcome                                     Outcome
	final, warmup, mayStop                      bool
	buffered, unanswered, calledTool, malformed bool
}

// Len is the number of attempts.
func (p *Packed) Len() int { return p.entries.len }

// Put stores a copy of r at place i, and makes the list that long if it is not.
func (p *Packed) Put(i int, r *Request) {
	for p.Len() <= i {
		p.entries.push(entry{})
	}
	e := p.entries.at(i)
	if !fitsEntry(r) {
		*e = entry{kind: oddRequest, rest: uint32(len(p.odd))}
		p.odd = append(p.odd, *r)
		return
	}
	kind, rest := p.putPrompt(e, r.Prompt)
	*e = entry{
		r.Scheduled, r.Dispatched, r.Sent, r.TTFT, r.E2E, r.MaxGap, r.Answer,
		int32(r.Seq), int32(r.Conversation),
		int32(r.PromptTokens), int32(r.OutputTokens), int32(r.HiddenTokens), int32(r.MaxTokens), int32(r.CachedTokens),
		p.numberOf(r, e.label), rest, uint16(r.Turn), uint8(r.Try), kind,
	}
}

func fitsEntry(r *Request) bool {
	counts := []int{r.Seq, r.Conversation, r.PromptTokens, r.OutputTokens, r.HiddenTokens, r.MaxTokens, r.CachedTokens}
	inRange := slices.Min(counts) >= math.MinInt32 && slices.Max(counts) <= math.MaxInt32
	return inRange && uint(r.Turn) <= math.MaxUint16 && uint(r.Try) <= math.MaxUint8
}

// putPrompt uses the room that the entry has, if the prompt is the same or as long.
func (p *Packed) putPrompt(e *entry, prompt []Segment) (kind uint8, rest uint32) {
	switch kind = uint8(min(len(prompt), longPrompt)); {
	case kind == 0:
		return 0, 0
	case kind == longPrompt && e.kind == longPrompt:
		*p.prompts.at(int(e.rest)) = prompt
		return kind, e.rest
	case kind == longPrompt:
		return kind, uint32(p.prompts.push(prompt))
	case kind == e.kind && slices.Equal(prompt, p.segments.at(int(e.rest))[:kind]):
		return kind, e.rest
	}
	var inline [inlineSegments]Segment
	copy(inline[:], prompt)
	return kind, uint32(p.segments.push(inline))
}

// numberOf returns the place of r's label, which is likely to be the one given.
func (p *Packed) numberOf(r *Request, likely uint32) uint32 {
	l := label{
		r.Stream, r.Reason, r.Error, r.Priority, r.Status, r.Code, r.Outcome,
		r.Final, r.Warmup, r.MayStop, r.Buffered, r.Unanswered, r.CalledTool, r.Malformed,
	}
	if p.numbers == nil {
		p.labels, p.numbers = []label{l}, map[label]uint32{l: 0}
	}
	if p.labels[likely] == l {
		return likely
	}
	number, known := p.numbers[l]
	if !known {
		number = uint32(len(p.labels))
		p.labels, p.numbers[l] = append(p.labels, l), number
	}
	return number
}

// At fills r with the attempt at place i, and returns it. Its prompt must not be changed in place.
func (p *Packed) At(i int, r *Request) *Request {
	e := p.entries.at(i)
	switch e.kind {
	case oddRequest:
		*r = p.odd[e.rest]
		return r
	case longPrompt:
		r.Prompt = *p.prompts.at(int(e.rest))
	case 0:
		r.Prompt = nil
	default:
		r.Prompt = p.segments.at(int(e.rest))[:e.kind:e.kind]
	}
	r.Scheduled, r.Dispatched, r.Sent = e.scheduled, e.dispatched, e.sent
	r.TTFT, r.E2E, r.MaxGap, r.Answer = e.ttft, e.e2e, e.maxGap, e.answer
	r.Seq, r.Conversation, r.Turn, r.Try = int(e.seq), int(e.conversation), int(e.turn), int(e.try)
	r.PromptTokens, r.OutputTokens, r.HiddenTokens = int(e.prompt), int(e.output), int(e.hidden)
	r.MaxTokens, r.CachedTokens = int(e.most), int(e.cache)

	l := &p.labels[e.label]
	r.Stream, r.Reason, r.Error = l.stream, l.reason, l.err
	r.Priority, r.Status, r.Code, r.Outcome = l.priority, l.status, l.code, l.outcome
	r.Final, r.Warmup, r.MayStop = l.final, l.warmup, l.mayStop
	r.Buffered, r.Unanswered, r.CalledTool, r.Malformed = l.buffered, l.unanswered, l.calledTool, l.malformed
	return r
}

// Sort orders the attempts by a key, and leaves those with equal keys as they were.
func (p *Packed) Sort(ctx context.Context, key func(*Request) int64) error {
	order, err := (&Run{Packed: p}).Order(ctx, key)
	// Each cycle of the permutation is followed once, and marked by making its places point at themselves.
	for first := range order {
		held, at := *p.entries.at(first), first
		for from := int(order[at]); from != first; at, from = from, int(order[from]) {
			*p.entries.at(at), order[at] = *p.entries.at(from), int32(at)
		}
		*p.entries.at(at), order[at] = held, int32(at)
	}
	return err
}

// Len is the number of the run's attempts, whether they are in Requests or Packed.
func (r *Run) Len() int {
	if r.Packed != nil {
		return r.Packed.Len()
	}
	return len(r.Requests)
}

// At returns the attempt at place i, which must not be changed. It may be held in scratch.
func (r *Run) At(i int, scratch *Request) *Request {
	if r.Packed != nil {
		return r.Packed.At(i, scratch)
	}
	return &r.Requests[i]
}

// All yields each attempt with its place. It is valid until the next, and must not be changed.
func (r *Run) All() iter.Seq2[int, *Request] {
	return func(yield func(int, *Request) bool) {
		var scratch Request
		for i := 0; i < r.Len() && yield(i, r.At(i, &scratch)); i++ {
		}
	}
}

// Order returns the places of the attempts, by a key and then as they are.
func (r *Run) Order(ctx context.Context, key func(*Request) int64) ([]int32, error) {
	order := make([]int32, r.Len())
	sorted, last := true, int64(math.MinInt64)
	for i, request := range r.All() {
		k := key(request)
		order[i], sorted, last = int32(i), sorted && k >= last, k
	}
	if sorted {
		return order, ctx.Err()
	}
	// Sorting the keys beside their places reads memory in order, which looking each key up would not.
	type keyed struct {
		key   int64
		place int32
	}
	all := make([]keyed, r.Len())
	for i, request := range r.All() {
		all[i] = keyed{key(request), int32(i)}
	}
	byKey := func(a, b keyed) int { return cmp.Or(cmp.Compare(a.key, b.key), int(a.place-b.place)) }
	if err := ctxsort.Func(ctx, all, byKey); err != nil {
		return nil, err
	}
	for i := range all {
		order[i] = all[i].place
	}
	return order, nil
}

// Unpacked returns the run with its attempts in Requests, prompts included.
func (r *Run) Unpacked(ctx context.Context) (*Run, error) {
	switch {
	case r.Packed == nil:
		return r, nil
	case r.Packed.dir != "":
		return OpenContext(ctx, r.Packed.dir)
	}
	whole := &Run{Meta: r.Meta, Samples: r.Samples, Requests: make([]Request, r.Len())}
	for i := range whole.Requests {
		r.Packed.At(i, &whole.Requests[i])
	}
	return whole, ctx.Err()
}
