package calls

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/model/record"
)

// Log is the calls of one model, in the order in which they were logged.
type Log struct {
	history.Span        // from the first call's start to the last one's
	Title        string // of its format
	Len          int
	Streams      []Stream
	Server       record.Server // what the log says of it
	Warnings     []record.Warning

	chunks [][]Call // so that growing copies nothing
	fine   bool     // some call was sent between two whole seconds
}

// Stream is the calls of one tenant and priority.
type Stream struct {
	// Name is set only where the user's own file names its streams.
	Name     string
	Priority int
	tenant   string
}

// HasTenant reports whether the log said whose calls these are.
func (s Stream) HasTenant() bool { return s.tenant != "" }

func (l *Log) add(c Call) *Call {
	const chunkCalls = 1 << 14
	if l.Len == 0 {
		l.Span = history.Span{From: c.Sent, To: c.Sent}
	}
	if n := len(l.chunks); n == 0 || len(l.chunks[n-1]) == cap(l.chunks[n-1]) {
		l.chunks = append(l.chunks, make([]Call, 0, chunkCalls))
	}
	last := &l.chunks[len(l.chunks)-1]
	*last = append(*last, c)
	l.Span, l.Len = history.Span{From: min(l.From, c.Sent), To: max(l.To, c.Sent)}, l.Len+1
	l.fine = l.fine || c.Sent%time.Second != 0
	return &(*last)[len(*last)-1]
}

func (l *Log) join(other *Log) {
	l.Span = history.Span{From: min(l.From, other.From), To: max(l.To, other.To)}
	l.chunks, l.Len, l.fine = append(l.chunks, other.chunks...), l.Len+other.Len, l.fine && other.fine
}

// All goes through every call.
func (l *Log) All() iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		for _, chunk := range l.chunks {
			for i := range chunk {
				if !yield(&chunk[i]) {
					return
				}
			}
		}
	}
}

// Slice copies the calls that were sent in a span, in order of time.
func (l *Log) Slice(span history.Span) (calls []Call) {
	for c := range l.All() {
		if span.Holds(c.Sent) {
			calls = append(calls, *c)
		}
	}
	slices.SortStableFunc(calls, func(a, b Call) int { return cmp.Compare(a.Sent, b.Sent) })
	return calls
}

// spreadWithinSeconds undoes times that were cut to whole seconds, which would pass for bursts.
func (l *Log) spreadWithinSeconds() {
	random := rand.New(rand.NewPCG(1, 1))
	for c := range l.All() {
		c.Sent += time.Duration(random.Int64N(int64(time.Second)))
	}
	l.To += time.Second
}
