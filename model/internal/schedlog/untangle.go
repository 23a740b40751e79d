package schedlog

import (
	"cmp"
	"math"
)

// togetherSeconds is how far apart the lines of one pass may be written by ranks in lock step.
const togetherSeconds = 0.02

// untangle splits the lines of several DP ranks that do not name theirs, as under Dynamo.
//
// A line's throughput says how long ago its rank wrote the last such line, and Dynamo's stamps
// are fine enough to find that one. Ranks that write at the same moment may be taken for one
// another, which does little harm: they are in lock step, so their passes take the same time.
func (d *dialect) untangle(q *Queue, s *server) []*Queue {
	ranks := s.ranksHere(d)
	if q.named() || q.Batches[0].Summary || ranks <= 1 {
		return []*Queue{q}
	}
	t := tangle{
		most: ranks, lockStep: s.arguments.Bool("dp_attention"), steps: float64(cmp.Or(s.count(d.StepsField), d.Steps)),
	}
	placed, counts := make([]int, len(q.Batches)), make([]int, ranks)
	for i := range q.Batches {
		placed[i] = t.place(&q.Batches[i])
		counts[placed[i]]++
	}
	queues := make([]*Queue, max(len(t.prefilled), len(t.decoded)))
	for rank := range queues {
		queues[rank] = &Queue{Server: q.Server, speaker: q.speaker, Batches: make([]Batch, 0, counts[rank])}
	}
	for i, rank := range placed {
		queues[rank].Batches = append(queues[rank].Batches, q.Batches[i])
	}
	queues[0].Retracted = q.Retracted
	return queues
}

// ranksHere counts the DP ranks on the nodes that wrote to this source.
func (s *server) ranksHere(d *dialect) int {
	dp := min(s.arguments.Int("dp"), mostRanks)
	share := float64(max(len(s.nodes), 1)) / float64(max(s.count(d.Nodes), 1))
	return min(int(math.Ceil(share*float64(dp))), dp)
}

// tangle is the ranks that have been told apart so far.
type tangle struct {
	most     int
	lockStep bool
	steps    float64 // that a decode line covers

	// Each rank's last prefill line and last decode line.
	prefilled, decoded []*Batch
}

// place returns the rank that wrote b, which is at most one more than any before.
func (t *tangle) place(b *Batch) int {
	last := &t.prefilled
	if b.Decode {
		last = &t.decoded
	}
	// A rank that has not spoken yet is better than one that fits badly.
	best, least := len(*last), togetherSeconds
	if len(*last) == t.most {
		best, least = 0, math.Inf(1)
	}
	for rank, before := range *last {
		if miss := t.miss(before, b); miss < least {
			best, least = rank, miss
		}
	}
	if best == len(*last) {
		*last = append(*last, b)
	}
	(*last)[best] = b
	return best
}

// miss says how badly b goes with the rank whose last such line was before, in seconds.
func (t *tangle) miss(before, b *Batch) float64 {
	silent := b.At.Sub(before.At).Seconds()
	switch {
	case b.Throughput > 0 && b.Decode:
		return missBy(silent, t.steps*float64(b.Running)*max(b.AcceptLength, 1)/b.Throughput)
	case b.Throughput > 0: // releases differ in whose tokens it counts
		own, last := float64(b.Tokens)/b.Throughput, float64(before.Tokens)/b.Throughput
		return min(missBy(silent, own), missBy(silent, last))
	case t.lockStep && silent > togetherSeconds: // any that has not yet written of this pass
		return 0
	}
	return togetherSeconds + 1/(1+math.Abs(silent)) // the ranks take turns
}

// missBy compares a silence with the one expected. Lost lines may make it longer,
// but a rank that has only just written did not write this line too.
func missBy(silent, expected float64) float64 {
	const ruledOut = 1e6
	if silent < togetherSeconds && expected > 2*togetherSeconds {
		return ruledOut
	}
	return math.Abs(silent - expected)
}
