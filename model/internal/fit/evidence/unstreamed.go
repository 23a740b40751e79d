package evidence

import (
	"context"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
)

// Unstreamed is a spell of a request log in which some replies, or all, came whole. Of those only the
// end is known. That says much of decode and little of prefill, which the intervals then show.
type Unstreamed struct {
	run    Run
	rows   []Row
	groups [][]int // the attempts of each row
	spans  []time.Duration
}

// NewUnstreamed takes requests in order of time. It leaves out what it cannot replay, and changes the rest.
func NewUnstreamed(name string, requests []record.Request) *Unstreamed {
	const guessedShare = 0.1 // of a reply's time, before its first token; only the first guess rests on it
	var replayed []record.Request
	var streamed []bool
	for _, r := range requests {
		if r.E2E > 0 && (r.Outcome == record.OK || r.Outcome == record.Abandoned) {
			streamed = append(streamed, r.TTFT > 0)
			if r.TTFT == 0 && r.Outcome == record.OK {
				r.TTFT = time.Duration(guessedShare*float64(r.E2E)) + 1
			}
			replayed = append(replayed, r)
		}
	}
	u := &Unstreamed{run: openLoop(name, replayed)}
	n := len(replayed)
	blocks := min(max(n/leastBlock, 1), blocksWanted, n)
	for block := range blocks {
		from, to := block*n/blocks, (block+1)*n/blocks
		var ended, timed []int
		for i := from; i < to; i++ {
			if replayed[i].Outcome != record.OK {
				continue
			}
			u.add(OneDecode, block, i)
			if ended = append(ended, i); streamed[i] {
				u.add(OneTTFT, block, i)
				timed = append(timed, i)
			}
		}
		u.add(MeanDecode, block, ended...)
		u.add(MeanTTFT, block, timed...)
		u.spans = append(u.spans, replayed[to-1].Sent-replayed[from].Sent)
	}
	for kind, weight := range map[Kind]float64{
		OneDecode: singlesWeight, OneTTFT: singlesWeight,
		MeanDecode: blocksWeight + figureWeight, MeanTTFT: blocksWeight + figureWeight,
	} {
		spreadWeight(u.rows, kind, weight*weightOf(n))
	}
	return u
}

func (u *Unstreamed) add(kind Kind, block int, attempts ...int) {
	if len(attempts) > 0 {
		u.rows, u.groups = append(u.rows, Row{Kind: kind, Block: block}), append(u.groups, attempts)
	}
}

// Rows is part of Source. Those of decode compare whole replies.
func (u *Unstreamed) Rows() []Row { return u.rows }

// Span is part of Source.
func (u *Unstreamed) Span(block int) time.Duration { return u.spans[block] }

// Residuals is part of Source.
func (u *Unstreamed) Residuals(ctx context.Context, cfg engine.Config, into []float64) {
	u.run.Replayed(ctx, cfg, MeasuredHits, func(p *Replay) {
		for row, attempts := range u.groups {
			var replayed, measured time.Duration
			for _, i := range attempts {
				ttft, decode := p.timesOf(i)
				if kind := u.rows[row].Kind; kind == OneTTFT || kind == MeanTTFT {
					replayed, measured = replayed+ttft, measured+u.run.Attempts[i].TTFT
				} else {
					replayed, measured = replayed+ttft+decode, measured+u.run.Attempts[i].E2E
				}
			}
			into[row] = logRatio(replayed, measured)
		}
	})
}

func (u *Unstreamed) loads() []Run     { return []Run{u.run} }
func (u *Unstreamed) within(int) Spell { return u }
