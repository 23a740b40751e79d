package logfit

import (
	"context"

	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// paces holds the largest prefill batch of any rank, for each server and second.
//
// Under DP attention a pass lasts as long as its largest batch. Timing the smaller ones would
// make all of that time look like overhead. The stamps cannot say which batches shared a pass,
// so any that is clearly not the largest of its second is left out.
type paces map[moment]int

type moment struct {
	server int
	second int64
}

func pacesOf(ctx context.Context, queues []*schedlog.Queue) paces {
	all := paces{}
	for _, q := range queues {
		for _, b := range paced(ctx, q.Batches) {
			if at := (moment{q.Server, b.At.Unix()}); !b.Decode && !b.At.IsZero() {
				all[at] = max(all[at], b.Tokens)
			}
		}
	}
	return all
}

// outran reports whether q may have finished b and then waited for another rank.
func (p paces) outran(q *schedlog.Queue, b *schedlog.Batch) bool {
	const clearly = 0.9
	return float64(b.Tokens) < clearly*float64(p[moment{q.Server, b.At.Unix()}])
}
