package logfit

import (
	"context"
	"math"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// pass is a prefill batch, with what can be told of its context.
type pass struct {
	*schedlog.Batch
	gap     float64 // seconds since its queue's last prefill line; 0 if no fine clock shows it
	before  float64 // tokens that each of its prompts had in KV already
	waited  bool    // it may have lasted as long as a larger batch of another rank
	guessed bool    // that rests on how some batch divided among its prompts
}

// each is the new tokens of one prompt. How a batch divides among its prompts is
// not logged, so they are taken to be equal.
func (p *pass) each() float64 { return float64(p.Tokens) / p.prompts() }

func (p *pass) prompts() float64 { return float64(max(p.Prompts, 1)) }

func (p *pass) work() engine.Work {
	var one engine.Work
	one.AddChunk(p.before, p.each())
	return engine.Work{NewTokens: float64(p.Tokens), AttentionPairs: p.prompts() * one.AttentionPairs}
}

// chain is a stretch of at least two passes in which each began as the one before
// it ended. Only there is the time between lines spent on prefill and nothing else.
type chain []pass

func (c chain) long() bool { return len(c) > leastTimings }

// linking says which passes ran back to back.
//
// Work that waits is not proof of that, since it may be waiting for KV or a slot
// while decode runs. So the batch before must also have been full, or nothing be
// left to decode.
type linking struct {
	fullTokens  int  // the fewest that show that a prompt was cut
	fullPrompts int  // the most in a pass, or 0
	loose       bool // waiting work is enough
	// gathered takes several prompts in a batch as proof. An idle server starts on the first at once.
	gathered bool

	paces paces // nil unless the ranks run in lock step
}

func (f *Logs) linking(ctx context.Context) linking {
	d := f.Deployment
	chunk := d.Prefill.ChunkTokens
	// Where a second budget is the smaller, a lone prompt still runs on to the server's own chunk.
	if largest, isChunk := largestBatch(ctx, &f.log.Main); largest > chunk {
		if chunk = 0; isChunk {
			chunk = largest
		}
	}
	l := linking{fullTokens: math.MaxInt, fullPrompts: d.Prefill.MaxRequests}
	if !f.unchunked() && chunk > 0 {
		l.fullTokens = chunk - max(d.KV.PageTokens, 1) + 1 // a chunk is whole pages
	}
	return l
}

func (f *Logs) unchunked() bool { return f.log.Main.Int("prefill.chunk_tokens") < 0 }

// cut reports whether b's last prompt goes on in the next batch.
func (l linking) cut(b *schedlog.Batch) bool { return b.Tokens >= l.fullTokens && b.Pending != 0 }

func (l linking) backToBack(last, next *schedlog.Batch) bool {
	if next.At.Before(last.At) {
		return false // another stretch of log was appended
	}
	workWaited := last.Pending > 0 || last.Pending == schedlog.Absent && last.Queued > 0
	wasCapped := l.fullPrompts > 0 && last.Prompts >= l.fullPrompts
	noDecodeBetween := l.loose || wasCapped || next.Running == 0
	return l.cut(last) || workWaited && noDecodeBetween || l.gathered && next.Prompts > 1 && next.Running == 0
}

// chains returns those of all the queues.
func (l linking) chains(ctx context.Context, queues []*schedlog.Queue, by clock) (chains []chain) {
	var current chain
	end := func() {
		if len(current) > 1 {
			chains = append(chains, current)
		}
		current = nil
	}
	for _, q := range queues {
		last := pass{Batch: &schedlog.Batch{}}
		for _, b := range paced(ctx, q.Batches) {
			if b.Decode || b.Tokens == 0 {
				end()
				continue
			}
			if !l.backToBack(last.Batch, b) {
				end()
			}
			gap := by.gap(last.Batch, b)
			last = l.follow(last, b)
			last.gap, last.waited = gap, l.paces.outran(q, b)
			current = append(current, last)
		}
		end()
	}
	return chains
}

// follow returns the pass that b is, after the last one of its queue. If that cut
// a prompt, b carries on with the context that the prompt had reached.
func (l linking) follow(last pass, b *schedlog.Batch) pass {
	var carried float64
	switch {
	case !l.cut(last.Batch):
	case last.prompts() == 1:
		carried = last.before + last.each()
	default: // the prompt that was cut began in that pass
		carried = float64(last.Cached)/last.prompts() + last.each()
	}
	p := pass{Batch: b}
	p.before = (carried + float64(b.Cached)) / p.prompts()
	p.guessed = p.prompts() > 1 || last.guessed && carried > 0
	return p
}

// contexts reports whether nine in ten of the passes' contexts are known, as a fit
// of attention needs, and the longest that one reached.
func contexts(ctx context.Context, chains []chain) (known bool, longest int) {
	var all, guessed int
	for _, c := range chains {
		for _, p := range paced(ctx, c) {
			all++
			if p.guessed {
				guessed++
			}
			longest = max(longest, int(p.before+p.each()))
		}
	}
	return 10*guessed <= all, longest
}
