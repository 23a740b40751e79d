package schedlog

import (
	"strings"
	"time"
)

// Absent stands for a figure that a line lacks, where that differs from 0.
const Absent = -1

// Batch holds the figures of one line, for one DP rank. A prefill line is for one batch,
// and a decode line for the many steps since the last. A summary, which is all that vLLM
// writes, is a decode line whose steps may also have prefilled.
type Batch struct {
	At              time.Time // zero if the line has no time stamp; in year 0 if that has no year
	Decode, Summary bool
	pd              bool

	Prompts int // in a prefill batch, a continued one included
	Tokens  int // new ones in a prefill batch; KV in use in a decode batch; Absent in a summary
	Cached  int

	Running   int
	Queued    int
	Pending   int // tokens of waiting prompts, or Absent
	Reserving int // requests that wait for the decode side of a PD pair to reserve KV

	// The shares in use of the pools for KV, for sliding-window layers, and for recurrent states.
	Usage, WindowUsage, StateUsage float32
	// MissRate, in a summary, is the share of recent prompts' tokens that no cache held.
	MissRate float32

	// AcceptLength is the tokens that a step gave each request. It is 0 without speculation.
	AcceptLength float64
	// Throughput is tokens over the time since the last line of this kind, or Absent. Older releases
	// divide the tokens of that last prefill line, not their own. In a summary it counts the
	// generated ones, and PromptRate those of the prompts that were finished.
	Throughput, PromptRate float64
}

// parseBatch reads the figures that a line has, and reports whether it has any.
func parseBatch(l *line, figures map[string]string) (b Batch, retracted int, found bool) {
	b = Batch{At: l.at, Tokens: Absent, Queued: Absent, Pending: Absent, Throughput: Absent, MissRate: 1}
	b.Decode, b.Summary = l.kind != prefillLine, l.kind == summaryLine
	fields := l.text
	if !b.Summary {
		first := strings.IndexByte(fields, '#') // what comes before it differs between releases
		if first < 0 {
			return Batch{}, 0, false
		}
		fields = fields[first:]
	}
	for field := range strings.SplitSeq(fields, ",") {
		name, value, _ := strings.Cut(field, ":")
		number, ok := leadingNumber(value)
		switch figure := figures[strings.TrimSpace(name)]; {
		case !ok:
		case figure == "retracted":
			retracted = int(number)
		default:
			b.setCount(figure, int(number))
			b.setRatio(figure, number)
		}
	}
	b.divideAmong(max(l.ranks, 1))
	return b, retracted, true
}

// setCount and setRatio take a figure by the name that profiles give it.
func (b *Batch) setCount(figure string, n int) {
	switch figure {
	case "prompts":
		b.Prompts = n
	case "tokens":
		b.Tokens = n
	case "cached":
		b.Cached = n
	case "running":
		b.Running = n
	case "queued":
		b.Queued = n
	case "pending":
		b.Pending = n
	case "reserving":
		b.Reserving, b.pd = n, true
	case "transferring":
		b.pd = true
	}
}

func (b *Batch) setRatio(figure string, x float64) {
	switch figure {
	case "usage":
		b.Usage = max(b.Usage, float32(x))
	case "window_usage":
		b.WindowUsage = float32(x)
	case "state_usage":
		b.StateUsage = float32(x)
	case "hit_rate", "host_hit_rate": // the host is asked only for what the GPU lacks
		b.MissRate *= float32(max(1-x, 0))
	case "accept_length":
		b.AcceptLength = x
	case "throughput":
		b.Throughput = x
	case "prompt_rate":
		b.PromptRate = x
	}
}

// divideAmong makes a line that adds up so many ranks into their mean.
func (b *Batch) divideAmong(ranks int) {
	if ranks > 1 && b.whole() {
		b.Running, b.Queued = (b.Running+ranks/2)/ranks, (b.Queued+ranks/2)/ranks
		b.Throughput /= float64(ranks)
		b.PromptRate /= float64(ranks)
	}
}

// whole reports whether the line had the figures that every release logs.
func (b *Batch) whole() bool {
	return b.Queued != Absent && (b.Tokens != Absent || b.Summary && b.Throughput != Absent)
}

// repeats reports whether b is the last line again, as when two handlers write each one.
// Real neighbours can be equal too, unless their time and either a backlog or a long span are shown.
func (b *Batch) repeats(last *Batch) bool {
	distinctive := (b.Pending != Absent || b.Decode) && b.Throughput != Absent && !b.At.IsZero()
	return distinctive && *b == *last
}
