package observe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/model/internal/fit"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/observe/internal/calls"
	"github.com/spillway-llm/spillway/model/observe/internal/demand"
	"github.com/spillway-llm/spillway/model/record"
)

// mostPieces of a source are fitted. More would not pin the costs down better than the model can.
const mostPieces = 5

// spread picks pieces from the busiest to a quiet one, given all in that order. The busiest and the
// quietest come first, since a search may look only at those.
func spread[T any](busiestFirst []T) (picked []T) {
	n := min(len(busiestFirst), mostPieces)
	// The very quietest may be an outage, or the tail of a pod.
	last := max(len(busiestFirst)*9/10, n) - 1
	for i := range n {
		picked = append(picked, busiestFirst[i*last/max(n-1, 1)])
	}
	if n > 2 {
		picked[1], picked[n-1] = picked[n-1], picked[1]
	}
	return picked
}

// hosts counts the servers that answered in the stretch that was described, or is 0 if many calls name none.
func (l *logSource) hosts() int {
	const nearlyAll = 0.95
	seen, named, served := map[uint16]bool{}, 0.0, 0.0
	for _, c := range l.demand.Attempts {
		if c.OK() {
			if served++; c.Host != 0 {
				seen[c.Host], named = true, named+1
			}
		}
	}
	if named < nearlyAll*served {
		return 0
	}
	return len(seen)
}

// addEvidence adds pieces of the log to a fit, each of one host if byHost.
func (l *logSource) addEvidence(in *fit.Input, described history.Span, byHost bool) {
	stretches := [][]calls.Call{l.demand.Attempts}
	if described != l.Span { // the busiest stretch alone would not show what a request costs on a calm server
		if calm, err := demand.Recover(l.Slice(l.calmStretch(described.Length()))); err == nil {
			stretches = append(stretches, calm.Attempts)
		}
	}
	var pieces [][]calls.Call
	for _, attempts := range stretches {
		assumeHits(attempts)
		hosts := map[uint16][]calls.Call{0: attempts}
		if byHost {
			clear(hosts)
			for _, c := range attempts {
				hosts[c.Host] = append(hosts[c.Host], c)
			}
			delete(hosts, 0) // those never reached a server
		}
		for _, host := range slices.Sorted(maps.Keys(hosts)) {
			pieces = append(pieces, cut(hosts[host])...)
		}
	}
	slices.SortStableFunc(pieces, func(a, b []calls.Call) int { return cmp.Compare(tokenRate(b), tokenRate(a)) })
	for _, piece := range spread(pieces) {
		addPiece(in, piece)
	}
}

// calmStretch is the one of that length with the lower quartile of the load, among those that had any.
func (l *logSource) calmStretch(length time.Duration) history.Span {
	const mostParts = 100_000
	parts := l.Parts(int(min(max(l.Length()/length, 1), mostParts)))
	counts := map[int]int{}
	for c := range l.All() {
		counts[partOf(c.Sent, l.Span, len(parts))]++
	}
	calmFirst := slices.SortedFunc(maps.Keys(counts), func(a, b int) int { return cmp.Or(counts[a]-counts[b], a-b) })
	return parts[calmFirst[len(calmFirst)/4]]
}

// assumeHits takes a turn whose hit is unknown to have found the prompt before it.
func assumeHits(attempts []calls.Call) {
	for _, turns := range demand.Conversations(attempts) {
		for turn := 1; turn < len(turns); turn++ {
			if c := &attempts[turns[turn]]; c.Cached < 0 {
				c.Cached = attempts[turns[turn-1]].Prompt
			}
		}
	}
}

// cut divides calls into pieces that are long beside the time in which a server fills, as a replay starts empty.
func cut(attempts []calls.Call) (pieces [][]calls.Call) {
	const fewest, most, fillings = 3000, 20_000, 10
	var busy time.Duration
	for i := range attempts {
		busy += attempts[i].E2E()
	}
	inFlight := ratio(busy.Seconds(), (attempts[len(attempts)-1].Sent - attempts[0].Sent).Seconds())
	n := max(len(attempts)/int(min(max(fillings*inFlight, fewest), most)), 1)
	for i := range n {
		pieces = append(pieces, attempts[i*len(attempts)/n:(i+1)*len(attempts)/n])
	}
	return pieces
}

func tokenRate(piece []calls.Call) float64 {
	var tokens float64
	for i := range piece {
		tokens += float64(piece[i].Prompt + piece[i].Output)
	}
	return ratio(tokens, (piece[len(piece)-1].Sent - piece[0].Sent).Seconds())
}

// addPiece adds a run, unless too many replies were not streamed: a run would leave out their load.
func addPiece(in *fit.Input, piece []calls.Call) {
	const few = 0.02
	name := history.Span{From: piece[0].Sent, To: piece[len(piece)-1].Sent}.String()
	run := &record.Run{Meta: record.Meta{Kind: record.Imported, Name: name, Complete: true}}
	var streamed, unstreamed float64
	for i := range piece {
		r := piece[i].Request(piece[0].Sent)
		r.Seq, r.Conversation = i, i
		run.Requests = append(run.Requests, r)
		if piece[i].OK() && r.TTFT > 0 {
			streamed++
		} else if piece[i].OK() && r.E2E > 0 {
			unstreamed++
		}
	}
	switch {
	case unstreamed > few*streamed:
		in.Observed.Spells = append(in.Observed.Spells, evidence.NewUnstreamed(name, run.Requests))
	case streamed > 0:
		in.Runs = append(in.Runs, run)
	}
}
