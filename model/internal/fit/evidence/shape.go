package evidence

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
	"github.com/spillway-llm/spillway/model/record"
)

// Shape is what the evidence covers, read off it with no model. Sizes are in
// tokens, and are those of the attempts that were answered.
type Shape struct {
	Answered, Abandoned, Rejected int
	Samples                       int // times and figures that were really measured
	// FewTotals is 1 or 2 if so many totals are all the evidence. More costs than loads would fit anything.
	FewTotals int

	MeanPrompt        float64
	MeanNew           float64 // not found in the cache
	MeanContext       float64 // of a new token
	MeanRunning       float64 // the context of a request that decodes
	Shortest, Longest int

	PeakRunning, PeakKV int     // on a rank
	Quickest            float64 // the least TTFT, in seconds

	Overlapping   bool // some requests were in the server together
	Prioritized   bool // the attempts of some run differ in priority
	Shares        bool // some prompts share a prefix
	HitsReported  bool
	HitsEstimated bool // some may be a client's guess at what could hit
	HitTokens     int

	Hidden cost.Set // costs that the timings are too coarse to show, and no run shows

	Rates      []float64 // sorted: each attempt's new tokens over its TTFT
	TokenTimes []float64 // sorted: each attempt's seconds for an output token

	prefills, leastNew, mostNew float64
}

// Shape describes the evidence of a server with that many ranks.
func (e *Set) Shape(ranks int) *Shape {
	s := &Shape{Shortest: math.MaxInt, leastNew: math.Inf(1)}
	for _, run := range e.Loads() {
		s.addRun(&run, ranks)
	}
	for i := range e.Runs {
		for j := range e.Runs[i].Attempts {
			if e.Runs[i].Attempts[j].Answered() {
				s.Samples++
			}
		}
	}
	for _, t := range e.Totals {
		s.Samples += len(t.rows)
	}
	s.addSpells(e)
	for _, t := range e.Timings {
		s.addTimings(t)
	}
	if len(e.Runs)+len(e.Timings) == 0 && len(e.Totals) <= 2 {
		s.FewTotals = len(e.Totals)
	}
	// Until here the means have held sums.
	s.MeanContext = max(s.MeanContext/max(s.MeanNew, 1), 1)
	s.MeanPrompt = max(s.MeanPrompt/max(s.prefills, 1), 1)
	s.MeanNew = max(s.MeanNew/max(s.prefills, 1), 1)
	s.MeanRunning = max(s.MeanRunning/max(float64(len(s.TokenTimes)), 1), 1)
	slices.Sort(s.Rates)
	slices.Sort(s.TokenTimes)
	return s
}

func (s *Shape) addRun(run *Run, ranks int) {
	running, kv := run.peaks()
	s.PeakRunning = max(s.PeakRunning, (running+ranks-1)/ranks)
	s.PeakKV = max(s.PeakKV, kv/ranks)
	s.Shares = s.Shares || run.sharesPrefixes()
	for i := range run.Attempts {
		a := &run.Attempts[i]
		s.add(a)
		s.Overlapping = s.Overlapping || i > 0 && a.Arrival < run.Attempts[i-1].EndAt()
		s.HitsEstimated = s.HitsEstimated || run.hitsEstimated(a)
		s.Prioritized = s.Prioritized || a.Priority != run.Attempts[0].Priority
	}
}

// addTimings takes a pass for a prompt of the length that it reached.
func (s *Shape) addTimings(t *Timings) {
	for _, timing := range t.timings {
		w, seconds := &timing.Work, timing.Seconds/timing.Passes
		s.Samples += int(timing.Passes)
		if t.decodes() {
			s.PeakRunning = max(s.PeakRunning, int(math.Ceil(w.Decoding)))
			s.MeanRunning += w.DecodeContext / w.Decoding
			s.TokenTimes = append(s.TokenTimes, seconds)
			continue
		}
		if s.Answered == 0 {
			s.Hidden = t.hidden
		}
		s.addPrefill(w.NewTokens, max(w.AttentionPairs/w.NewTokens-w.NewTokens/2, 0), seconds)
	}
}

func (s *Shape) addPrefill(fresh, cached, seconds float64) {
	s.prefills++
	s.MeanPrompt += cached + fresh
	s.MeanNew += fresh
	s.MeanContext += fresh * (cached + fresh/2)
	s.Shortest, s.Longest = min(s.Shortest, int(cached+fresh)), max(s.Longest, int(cached+fresh))
	s.leastNew, s.mostNew = min(s.leastNew, fresh), max(s.mostNew, fresh)
	s.Rates = append(s.Rates, fresh/seconds)
}

func (s *Shape) add(a *Attempt) {
	switch {
	case a.Rejected():
		s.Rejected++
	case a.Outcome == record.Abandoned && a.Reason != record.ReasonInterrupted:
		s.Abandoned++
	}
	if !a.Answered() {
		return
	}
	cached := min(max(a.hit, 0), a.PromptTokens-1) // the last token is always computed
	s.Answered++
	s.Quickest = min(cmp.Or(s.Quickest, math.Inf(1)), a.TTFT.Seconds())
	s.addPrefill(float64(a.PromptTokens-cached), float64(cached), a.TTFT.Seconds())
	s.HitsReported = s.HitsReported || a.CachedTokens >= 0
	s.HitTokens += cached
	if a.decoded() {
		s.MeanRunning += float64(a.PromptTokens + a.output/2)
		s.TokenTimes = append(s.TokenTimes, (a.E2E-a.TTFT).Seconds()/float64(a.output-1))
	}
}

const (
	// leastSpread is the ratio of the largest size to the smallest below which the
	// two ends of a line are too close to give it a slope.
	leastSpread = 1.5
	// instantToken is a time in seconds that no GPU's step is as short as. Tokens
	// that come faster were sent all at once.
	instantToken = 50e-6
	// TemplateShare is the share of prompt tokens that a chat template may make
	// up. Those always hit, and say nothing of the cache's size.
	TemplateShare = 0.02
)

// OneLength reports whether the prompts are too alike to show how cost grows with length.
func (s *Shape) OneLength() bool { return float64(s.Longest) < leastSpread*float64(s.Shortest) }

// OneSize is the same for the tokens computed, whose spread tells overhead from rate.
func (s *Shape) OneSize() bool { return s.mostNew < leastSpread*s.leastNew }

// ShowsDecode reports whether a quarter of the replies with several tokens took time to stream.
func (s *Shape) ShowsDecode() bool { return stats.Quantile(s.TokenTimes, 0.75) > instantToken }

// ShowsBatching reports whether some requests decoded together.
func (s *Shape) ShowsBatching() bool { return s.ShowsDecode() && s.PeakRunning > 1 }

// SawHits reports whether more than a chat template was found in the cache.
func (s *Shape) SawHits() bool {
	return float64(s.HitTokens) > TemplateShare*s.MeanPrompt*float64(s.Answered)
}

func (r *Run) sharesPrefixes() bool {
	seen := map[uint64]bool{}
	for i := range r.Attempts {
		a := &r.Attempts[i]
		if a.Rejected() || len(a.Prompt) == 0 {
			continue
		}
		if seen[a.Prompt[0].ID] {
			return true
		}
		seen[a.Prompt[0].ID] = true
	}
	return false
}

// edge is a moment at which an attempt began to decode (+1) or ceased to (-1).
type edge struct {
	at      time.Duration
	sign    int
	attempt *Attempt
}

// decodeEdges returns the edges of the ok attempts in order. Each attempt leaves
// a little early, so as not to be counted beside the one that took its slot.
func (r *Run) decodeEdges() (edges []edge) {
	for i := range r.Attempts {
		if a := &r.Attempts[i]; a.OK() {
			leaves := max(a.EndAt()-samePassWithin, a.FirstAt()+1)
			edges = append(edges, edge{a.FirstAt(), +1, a}, edge{leaves, -1, a})
		}
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	return edges
}

// peaks returns the most requests seen decoding at once, and the most KV that
// they held. A shared prefix counts once, and output is taken to come evenly.
func (r *Run) peaks() (peakRunning, peakKV int) {
	var (
		now        time.Duration
		running    int
		kv, growth float64 // tokens, and tokens a second
		users      = map[uint64]int{}
	)
	for _, e := range r.decodeEdges() {
		kv += growth * (e.at - now).Seconds()
		now = e.at
		peakKV = max(peakKV, int(kv))

		a := e.attempt
		own := a.PromptTokens - e.sharedTokens(users)
		if span := a.EndAt() - samePassWithin - a.FirstAt(); span > samePassWithin {
			growth += float64(e.sign*a.output) / span.Seconds()
			if e.sign < 0 {
				own += a.output
			}
		}
		running += e.sign
		kv += float64(e.sign * own)
		peakRunning, peakKV = max(peakRunning, running), max(peakKV, int(kv))
	}
	return peakRunning, peakKV
}

// sharedTokens applies e to the count of each segment's users, and returns how
// much of its attempt's prompt other attempts hold.
func (e edge) sharedTokens(users map[uint64]int) (tokens int) {
	for _, segment := range e.attempt.Prompt {
		users[segment.ID] += e.sign
		if others := users[segment.ID] - max(e.sign, 0); others > 0 {
			tokens += segment.Tokens
		}
	}
	return tokens
}
