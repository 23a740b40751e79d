package schedlog

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
)

// Side is the servers of one role, which are taken to be alike.
type Side struct {
	// Settings are those of one server, for one DP rank. Where it did not state its
	// ranks, they are those that its lines name.
	servers.Settings
	SawArguments bool
	TokenSize    TokenSize

	// Queues has none without batches, and none that repeats another.
	Queues   []*Queue
	Replicas int // that ran at once; 0 if there are no queues
	// Unlike counts the servers that were left out, as they differ in what sets their speed.
	Unlike int
}

// Seen reports whether the logs hold anything of this side.
func (s *Side) Seen() bool { return s.SawArguments || len(s.Queues) > 0 }

func (r *reader) sideOf(all []*server) (side Side) {
	chosen := representative(all)
	side.Settings, side.SawArguments = chosen.settings(r.engine), chosen.sawArguments()
	side.TokenSize = chosen.tokenSize()

	var alike []*server
	for _, s := range all {
		if s.sameSpeed(&chosen.start) {
			alike = append(alike, s)
		} else if len(s.queues) > 0 {
			side.Unlike++
		}
	}
	dropMirrors(alike)
	side.Replicas = replicas(alike)
	side.countRanks(alike)
	for i, s := range alike {
		for _, q := range s.queues {
			if side.Replicas > 1 { // otherwise they are the nodes of one server, or its lives
				q.Server = i
			}
			side.Queues = append(side.Queues, r.untangle(q, cmp.Or(s.withArguments(), chosen))...)
		}
	}
	return side
}

func (s *server) withArguments() *server {
	if s.sawArguments() {
		return s
	}
	return nil
}

// representative returns the server that says most of itself, and of those the one that ran last.
func representative(all []*server) *server {
	facts := func(s *server) (n int) {
		for _, known := range []bool{s.sawArguments(), s.sized(), len(s.queues) > 0} { // the weightiest first
			if n *= 2; known {
				n++
			}
		}
		return n
	}
	end := func(s *server) time.Time {
		if s.last == nil {
			return time.Time{}
		}
		return s.last.Batches[len(s.last.Batches)-1].At
	}
	best := &server{}
	for _, s := range all {
		if cmp.Or(cmp.Compare(facts(s), facts(best)), end(s).Compare(end(best))) >= 0 {
			best = s
		}
	}
	return best
}

// dropMirrors keeps one speaker for each DP rank, as TP and PP ranks may all log the same
// batches, even from other nodes. That is the rank that logged most, under whichever process ids.
func dropMirrors(all []*server) {
	speakers := map[int]*Queue{}
	for _, s := range all {
		for _, q := range s.queues {
			if best := speakers[q.dp]; best == nil || len(q.Batches) > len(best.Batches) {
				speakers[q.dp] = q
			}
		}
	}
	for _, s := range all {
		s.queues = slices.DeleteFunc(s.queues, func(q *Queue) bool {
			best := speakers[q.dp]
			return q.named() && best.named() && (q.tp != best.tp || q.pp != best.pp)
		})
	}
}

// countRanks fills in the DP ranks, and whether they share GPUs, from the names on the lines.
func (side *Side) countRanks(all []*server) {
	var ranks, gpusEach int
	for _, s := range all {
		ranks = max(ranks, s.summed)
		for _, q := range s.queues {
			ranks = max(ranks, q.dp+1)
			if q.dp > 0 && q.tp > 0 { // only under DP attention do TP ranks count on through the DP ranks
				gpusEach = q.tp / q.dp
			}
		}
	}
	if ranks <= max(side.Int("dp"), 1) || ranks > mostRanks {
		return
	}
	side.Set("dp", ranks)
	if gpusEach > 0 && !side.SawArguments {
		side.Set("dp_attention", true)
		side.Set("tp", ranks*gpusEach)
	}
}

// mostRanks is the most that a deployment may have in one server.
const mostRanks = 1024

// replicas counts the servers that ran at once. Each has one of every DP rank, however many
// nodes it spans. Where the lines name no DP rank, only a server's first node counts.
func replicas(all []*server) (most int) {
	byRank := map[int][]*Queue{}
	for _, s := range all {
		for _, q := range s.queues {
			most = 1
			if q.dp != Absent || !s.follows() {
				byRank[q.dp] = append(byRank[q.dp], q)
			}
		}
	}
	for _, queues := range byRank {
		most = max(most, atOnce(queues))
	}
	return most
}

// atOnce returns the most queues that were alive together for a good part of the time. So a pod
// that was restarted under a new name is no replica of its old self, even if the two briefly overlap.
func atOnce(queues []*Queue) int {
	const goodPart = 0.1
	type change struct {
		at time.Time
		by int
	}
	var changes []change
	for _, q := range queues {
		first, last := q.Batches[0].At, q.Batches[len(q.Batches)-1].At
		if !first.IsZero() && last.After(first) {
			changes = append(changes, change{first, 1}, change{last, -1})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })

	secondsWith := make([]float64, len(queues)+1)
	alive, total := 0, 0.0
	for i, c := range changes {
		if alive > 0 {
			seconds := c.at.Sub(changes[i-1].at).Seconds()
			secondsWith[alive] += seconds
			total += seconds
		}
		alive += c.by
	}
	// With no times to go by, the first try passes, and all count.
	n, seconds := len(queues), secondsWith[len(queues)]
	for seconds < goodPart*total {
		n--
		seconds += secondsWith[n]
	}
	return n
}
