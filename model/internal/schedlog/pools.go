package schedlog

import (
	"math"
	"slices"
)

// TokenSize is what the GPU's pools take on one rank for each token of capacity, in bytes.
type TokenSize struct {
	// KV adds up the pools of full and sliding-window layers and of a draft model. It is 0 if unknown.
	KV    float64
	State float64 // of the pool for recurrent states
	// Stated is the server's own figure, which only DeepSeek-V4 logs.
	Stated float64
	// Doubtful says that pools were logged, but KV could not be told from them.
	Doubtful bool
}

// pools are those that a server's ranks said they allocated.
type pools struct {
	ranks  map[speaker]*rankPools
	stated float64
	window bool // sliding-window layers have their own
	// muddled says that some may be another server's, or that there are too many to believe.
	muddled bool
}

// rankPools holds no pool twice, since ranks that are not named all repeat each line.
type rankPools struct {
	kv       []pool
	stateGiB float64
}

type pool struct{ tokens, gib float64 }

func (p *pools) read(l *line, d *dialect) {
	const mostPools = 8
	switch l.kind {
	case windowPoolLine:
		p.window = true
	case bytesLine:
		p.stated = numberAfter(l.text, l.words)
	case statePoolLine:
		rank := p.of(l.speaker)
		rank.stateGiB = max(rank.stateGiB, sumAfter(l.text, d.StateGiB))
	default:
		rank, next := p.of(l.speaker), pool{numberAfter(l.text, d.PoolTokens), sumAfter(l.text, d.PoolGiB)}
		if next.tokens < 1 || len(rank.kv) == mostPools {
			p.muddled = true
		} else if !slices.Contains(rank.kv, next) {
			rank.kv = append(rank.kv, next)
		}
	}
}

func (p *pools) of(s speaker) *rankPools {
	if p.ranks == nil {
		p.ranks = map[speaker]*rankPools{}
	}
	if p.ranks[s] == nil {
		p.ranks[s] = &rankPools{}
	}
	return p.ranks[s]
}

func sumAfter(text string, labels []string) (sum float64) {
	for _, label := range labels {
		sum += numberAfter(text, label)
	}
	return sum
}

// tokenSize is that of the rank on which a token takes most, as that rank's host tier holds the fewest.
func (s *start) tokenSize() TokenSize {
	const gib = 1 << 30
	size := TokenSize{Stated: s.pools.stated}
	for who, rank := range s.pools.ranks {
		tokens := rank.capacity(float64(s.sizes[poolKey]))
		if tokens == 0 || !s.trusts(who, rank) {
			continue
		}
		kv, state := math.Round(rank.kvGiB()*gib/tokens), math.Round(rank.stateGiB*gib/tokens)
		if kv > size.KV || kv == size.KV && state > size.State {
			size.KV, size.State = kv, state
		}
	}
	size.Doubtful = size.KV == 0 && len(s.pools.ranks) > 0
	return size
}

// trusts reports whether those are all the pools of one rank, and are large enough to measure.
func (s *start) trusts(who speaker, rank *rankPools) bool {
	const leastGiB = 0.5 // sizes have two decimals, which is then within 2%
	switch a := s.arguments; {
	case s.pools.muddled, rank.kvGiB() < leastGiB, s.pools.window && len(rank.kv) < 2:
		return false
	case who.named() || who.pid != Absent || len(rank.kv) == 1:
		return true
	case s.sawArguments(): // only pipeline stages and independent DP ranks differ in their pools
		return a.Int("pp") <= 1 && (a.Int("dp") <= 1 || a.Bool("dp_attention"))
	}
	first, last := rank.kv[0], rank.kv[len(rank.kv)-1]
	lastIsDraft := last.tokens == first.tokens && last.gib < first.gib/2
	return len(rank.kv) == 2 && (s.pools.window || lastIsDraft)
}

func (r *rankPools) kvGiB() (sum float64) {
	for _, p := range r.kv {
		sum += p.gib
	}
	return sum
}

// capacity returns the tokens of the rank's main pool, or 0 if that cannot be told or its
// line is missing. Stated is the server's own figure, or 0.
func (r *rankPools) capacity(stated float64) float64 {
	const slack = 0.02 // a pool has a spare page, and independent ranks differ a little
	for _, p := range r.kv {
		if math.Abs(p.tokens-stated) <= slack*stated {
			return p.tokens
		}
	}
	// A pool that is cut to size later is logged at its upper bound.
	if len(r.kv) == 0 || r.kv[0].tokens < stated ||
		slices.ContainsFunc(r.kv, func(p pool) bool { return p.tokens != r.kv[0].tokens }) {
		return 0
	}
	return r.kv[0].tokens
}
