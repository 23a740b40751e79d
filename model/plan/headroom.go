package plan

import (
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/search"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// assumedRejected stands in for the SLO of a scenario that has only a time-out. With none, a limit could shed
	// any load at all.
	assumedRejected = 0.01

	// The searches end at these, where one more try would take seconds.
	maxLoadRequests = 2_000_000
	maxLoadFactor   = 1000
	maxBurst        = 100_000

	// steadyRequests is the size above which luck no longer decides a verdict.
	steadyRequests = 20_000

	// likelyUtilisation is about where queues start to break an SLO, and so where the search for a load starts.
	likelyUtilisation = 0.7
	// roundStep is a first stride among round numbers: a tenth or so.
	roundStep = 4
)

func (f *findings) headrooms() (advised, present Headroom) {
	candidates := slices.Compact([]*choose.Candidate{f.winner, f.Now})
	rooms := make([]Headroom, len(candidates))
	parallel.For(len(rooms), func(i int) { rooms[i] = f.headroom(candidates[i]) })
	return rooms[0], rooms[len(rooms)-1]
}

// headroom asks how far the server goes, so it counts misses alone. A small load may have too few samples to pass.
func (f *findings) headroom(c *choose.Candidate) Headroom {
	h := Headroom{CapacityPerS: f.saturated(c).Capacity, Bottleneck: f.behindLimits(c).Bottleneck()}
	s := *f.Scenario
	if !slo.Any(&s) {
		if len(f.Targets) == 0 {
			return h
		}
		h.AssumedRejected = assumedRejected
		s.SLO.MaxRejected = new(assumedRejected)
	}
	h.MaxLoad, h.LoadOpen = f.maxLoad(&s, c, h.CapacityPerS)
	h.MaxBurst, h.BurstOpen = f.maxBurst(&s, c, h.CapacityPerS)
	return h
}

// holds asks whether the scenario's own draw is acceptable, so that predict agrees. Where that draw is small enough
// for luck to decide, one of two more must miss nothing.
func (p *planner) holds(s *scenarios.Scenario, d *deploy.Deployment, acceptable func(evaluate.Score) bool) bool {
	if !acceptable(p.Try(s, d, evaluate.Own)) {
		return false
	}
	luckless := s.Size() > steadyRequests || p.Full.Scenario == 1
	return luckless || missesNothing(p.Try(s, d, 1)) || missesNothing(p.Try(s, d, 2))
}

// missesNothing is false for a run that sent nothing.
func missesNothing(s evaluate.Score) bool { return s.Summary.Requests > 0 && !s.Verdict.Missed() }

// maxLoad is the highest load at which s misses nothing, and whether the search ran out first.
func (p *planner) maxLoad(s *scenarios.Scenario, c *choose.Candidate, capacity float64) (load float64, open bool) {
	now := evaluate.Load(s)
	loads := search.Span{
		Low:   search.RoundIndex(now * max(1/p.Size, 1.0/maxLoadFactor)),
		High:  search.RoundIndex(now * min(maxLoadRequests/p.Size, maxLoadFactor)),
		Guess: search.RoundIndex(now * likelyHeadroom(c.Own(), capacity)),
		Step:  4 * roundStep,
	}
	best := loads.Largest(func(i int) bool {
		return p.holds(evaluate.AtLoad(s, search.RoundValue(i)), c.Deployment, missesNothing)
	})
	if best < loads.Low {
		return 0, false
	}
	return search.RoundValue(best), best == loads.High
}

// likelyHeadroom guesses how many times its load the scenario may have.
func likelyHeadroom(own *evaluate.Score, capacity float64) float64 {
	const leastGood = 0.01
	s := &own.Summary
	switch {
	case own.Verdict.Missed():
		return max(leastGood, s.Final.Goodput) / 2
	case s.Throughput.Offered > 0:
		return max(1, likelyUtilisation*capacity/s.Throughput.Offered)
	default:
		return 1
	}
}

// maxBurst is the most opening requests of the mix that may arrive at one instant.
func (p *planner) maxBurst(s *scenarios.Scenario, c *choose.Candidate, capacity float64) (size int, open bool) {
	guess := int(min(max(1, capacity*p.Targets.Waits().Tightest()), maxBurst))
	sizes := search.Span{Low: 1, High: maxBurst, Guess: guess, Step: guess / 4, Tolerance: 0.01}
	size = sizes.Largest(func(n int) bool {
		score := p.Judge(evaluate.Burst(s, n), c.Deployment, evaluate.Own)
		// A burst is forgiven its cold cache.
		score.Verdict = slices.DeleteFunc(score.Verdict, func(f slo.Finding) bool { return f.Key == "min_hit_rate" })
		return missesNothing(score)
	})
	return size, size == maxBurst
}
