package traffic

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/model/observe/internal/calls"
	"github.com/spillway-llm/spillway/model/observe/internal/demand"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// mostTenants get streams of their own, if they have so many requests.
	mostTenants, fewestRequests = 8, 10
	// ownPrefixes is so many groups that each conversation has its own.
	ownPrefixes = 1_000_000
)

// OfRequests describes the requests of a span, which are in order of time and have their lengths.
func OfRequests(requests []calls.Call, named []calls.Stream, span history.Span) (streams []scenarios.Stream) {
	for _, t := range tenantsOf(requests, named) {
		conversations := demand.Conversations(t.requests)
		starts := make([]time.Duration, len(conversations))
		byTurns := map[int][][]int{} // 1, 2 or 3, 4 to 7 and so on
		for i, turns := range conversations {
			starts[i] = t.requests[turns[0]].Sent - span.From
			class := bits.Len(uint(len(turns)))
			byTurns[class] = append(byTurns[class], turns)
		}
		rate := rateOfTimes(starts, span.Length())
		for _, class := range slices.Sorted(maps.Keys(byTurns)) {
			m := mixOf(t.requests, byTurns[class])
			m.Name, m.Priority, m.rate = t.name, t.priority, rate
			if len(byTurns) > 1 && m.Turns > 1 {
				m.Name += fmt.Sprintf("-%d-turns", m.Turns)
			}
			streams = append(streams, m.streams()...)
		}
	}
	return streams
}

// tenant is the requests of one stream of a log, or of all the small ones that have one priority.
type tenant struct {
	name     string
	priority int
	requests []calls.Call
}

// tenantsOf calls tenants by their rank, since their own names may be people's.
func tenantsOf(requests []calls.Call, named []calls.Stream) (tenants []*tenant) {
	counts := map[uint16]int{}
	for i := range requests {
		counts[requests[i].Stream]++
	}
	ranked := slices.SortedFunc(maps.Keys(counts), func(a, b uint16) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
	byStream, byName := map[uint16]*tenant{}, map[string]*tenant{}
	for rank, number := range ranked {
		s := named[number]
		name := plainName(s.Name)
		switch small := rank >= mostTenants || rank > 0 && counts[number] < fewestRequests; {
		case small:
			name = "others"
		case name == "" && s.HasTenant():
			name = fmt.Sprintf("tenant-%d", rank+1)
		}
		if len(byName) >= 2*mostTenants { // as where priorities are deadlines
			name, s.Priority = "others", 0
		}
		if s.Priority = clampPriority(s.Priority); s.Priority != 0 && s.Name == "" {
			name = strings.TrimPrefix(fmt.Sprintf("%s-priority-%d", name, s.Priority), "-")
		}
		name = cmp.Or(name, "requests")
		if byName[name] == nil {
			byName[name] = &tenant{name: name, priority: s.Priority}
			tenants = append(tenants, byName[name])
		}
		byStream[number] = byName[name]
	}
	for _, r := range requests {
		byStream[r.Stream].requests = append(byStream[r.Stream].requests, r)
	}
	return tenants
}

func clampPriority(priority int) int {
	const most = 1_000_000_000 // that a scenario takes
	return min(max(priority, -most), most)
}

var notInName = regexp.MustCompile(`[^\pL\pN_-]+`)

// plainName can be written in --set.
func plainName(name string) string {
	const longest = 40
	runes := []rune(strings.ToLower(notInName.ReplaceAllString(name, "_")))
	return string(runes[:min(len(runes), longest)])
}

// mixOf describes conversations of about as many turns.
func mixOf(all []calls.Call, conversations [][]int) (m mix) {
	var openings, laterTurns []size
	var cached, thinks, limits []float64
	for _, turns := range conversations {
		for turn, i := range turns {
			c := &all[i]
			if c.Limit > c.Output {
				limits = append(limits, float64(c.Limit))
			}
			if turn == 0 {
				openings = append(openings, size{float64(c.Prompt), float64(c.Output)})
				cached = append(cached, float64(c.Cached))
				continue
			}
			last := &all[turns[turn-1]]
			laterTurns = append(laterTurns, size{float64(c.Prompt - last.Prompt - last.Output), float64(c.Output)})
			thinks = append(thinks, max(c.Sent-last.Ended(), 0).Seconds())
		}
	}
	requests := len(openings) + len(laterTurns)
	turns := int(math.Round(float64(requests) / float64(len(openings))))
	m.conversations = float64(requests) / float64(turns)
	if slices.Sort(limits); 2*len(limits) > requests {
		m.OutputLimit = int(limits[len(limits)/2])
	}
	hit := fillUnknown(cached, openings)
	if turns == 1 {
		m.setSingles(openings, cached, hit)
		return m
	}
	const mostTurns = 10_000 // that a scenario takes
	m.Turns = min(turns, mostTurns)
	m.setThink(thinks)
	m.setConversations(openings, laterTurns, hit)
	return m
}

// fillUnknown gives each prompt whose hit is unknown the usual one, and returns the mean.
func fillUnknown(cached []float64, sizes []size) float64 {
	known := slices.DeleteFunc(slices.Clone(cached), func(tokens float64) bool { return tokens < 0 })
	usual := 0.0
	if len(known) > 0 {
		usual = mean(known)
	}
	for i := range cached {
		if cached[i] < 0 {
			cached[i] = min(usual, sizes[i].prompt)
		}
	}
	return mean(cached)
}

// templateShare of a prompt may be a chat template, which always hits and is worth no prefix.
const templateShare = 0.02

// setSingles puts all that was cached into one shared prefix, so that as many tokens are computed.
func (m *mix) setSingles(sizes []size, cached []float64, hit float64) {
	m.sizes = sizes
	if hit > templateShare*mean(prompts(sizes)) {
		m.Prefix.Tokens = whole(hit)
		for i := range sizes {
			sizes[i].prompt -= cached[i]
		}
	}
}

// setConversations makes a prefix of what a first turn has beyond a later one's question. There are as
// many such prefixes as give the first turns their hits.
func (m *mix) setConversations(openings, laterTurns []size, hit float64) {
	prefix := mean(prompts(openings)) - mean(prompts(laterTurns))
	if prefix < 1 {
		m.sizes = append(openings, laterTurns...)
		return
	}
	m.sizes, m.Prefix = laterTurns, scenarios.Prefix{Tokens: whole(prefix), Groups: ownPrefixes}
	if n := m.conversations; hit > templateShare*prefix {
		missShare := func(groups float64) float64 { return -groups * math.Expm1(-n/groups) / n }
		m.Prefix.Groups = whole(solve(1, ownPrefixes, 1-hit/prefix, missShare))
	}
}

func (m *mix) setThink(seconds []float64) {
	const varied = 0.5 // an exponential's deviation equals its mean
	average, deviation := stat.PopMeanStdDev(seconds, nil)
	m.Think = significantTime(time.Duration(average * float64(time.Second)))
	if m.Think > 0 && deviation > varied*average {
		m.ThinkDist = "exponential"
	}
}
