package plan

import (
	"cmp"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// assumedRejected stands in where the SLO would let a limit shed any load at all.
	assumedRejected = 0.01

	maxLoadRequests = 2_000_000
	maxLoadFactor   = 1000
	maxBurst        = 100_000
)

func (p *planner) headroom(o outcome) Headroom {
	h := Headroom{CapacityPerS: o.saturated.capacity, Bottleneck: p.bottleneck(o)}
	if len(p.targets) == 0 && !hasSLO(p.scenario) {
		return h
	}
	s := *p.scenario
	if !boundsRejections(&s) {
		h.AssumedRejected = assumedRejected
		s.SLO.MaxRejected = &h.AssumedRejected
	}
	h.MaxLoad, h.LoadOpen = p.maxLoad(&s, o)
	h.MaxBurst, h.BurstOpen = p.maxBurst(&s, o)
	return h
}

// bottleneck looks behind the limit: a cap on requests in flight can keep slots and KV from ever filling.
func (p *planner) bottleneck(o outcome) string {
	d, l := unlimited(o.deployment), limiterOf(o.deployment)
	limit := 2 * max(l.get(o.deployment), p.guess(d, l, o.overload))
	return p.saturate(l.with(d, limit), o.overload, min(float64(limit*l.copies(d)), maxHeld)).Bottleneck()
}

// holds asks the scenario's own draw, so that predict agrees. Where that is
// small enough for luck to decide, one of two more draws must agree.
func (p *planner) holds(s *scenarios.Scenario, d *model.Deployment) bool {
	draw := func(n int) bool { return meets(s, p.simulate(s, d, p.trial(n, nil)).Summary) }
	if s.Size() > 20_000 {
		return draw(0)
	}
	return each(2, func(i int) bool { return draw(i) || i == 1 && draw(2) })
}

func (p *planner) load() float64 { return cmp.Or(p.scenario.Load, 1) }

// maxLoad is the highest load at which s meets its SLO, and whether the search ran out first.
func (p *planner) maxLoad(s *scenarios.Scenario, o outcome) (load float64, open bool) {
	now := p.load()
	guess := now
	if summary := o.predicted.Summary; len(o.missed) > 0 {
		guess *= max(0.01, 1-summary.RejectedRate) / 2
	} else if offered := summary.Throughput.Offered; offered > 0 {
		guess *= max(1, 0.7*o.saturated.capacity/offered)
	}
	within := span{
		low:   roundIndex(now * max(1/p.size, 1.0/maxLoadFactor)),
		high:  roundIndex(now * min(maxLoadRequests/p.size, maxLoadFactor)),
		guess: roundIndex(guess), step: 4,
	}
	best := within.largest(func(i int) bool {
		scaled := *s
		scaled.Load = roundValue(i)
		return p.holds(&scaled, o.deployment)
	})
	if best < within.low {
		return 0, false
	}
	return roundValue(best), best == within.high
}

// maxBurst is the most opening requests of the mix that may arrive at one instant.
func (p *planner) maxBurst(s *scenarios.Scenario, o outcome) (size int, open bool) {
	l := limiterOf(o.deployment)
	guess := max(1, l.get(o.deployment)*l.copies(o.deployment))
	size = span{low: 1, high: maxBurst, guess: guess, step: guess / 4, tolerance: 0.01}.largest(func(n int) bool {
		burst := burstOf(s, n)
		summary := p.simulate(burst, o.deployment, p.trial(0, nil)).Summary
		return summary.Outcomes.OK > 0 && onlyHitRate(misses(s, summary))
	})
	return size, size == maxBurst
}

// onlyHitRate forgives a burst its cold cache.
func onlyHitRate(missed []Miss) bool {
	for _, m := range missed {
		if m.Key != "min_hit_rate" {
			return false
		}
	}
	return true
}

func burstOf(s *scenarios.Scenario, n int) *scenarios.Scenario {
	source := s.Sustained(floodRate, n)
	streams := make([]scenarios.Replayed, len(source.Streams))
	for i, stream := range source.Streams {
		streams[i].Name = stream.Name
	}
	driver := source.Start(scenarios.Draw{Seed: s.Seed})
	for range n {
		if _, more := driver.Peek(); !more {
			break
		}
		// No attempt is ever done, so none is recycled and no later turn follows.
		a := driver.Pop()
		streams[a.Stream].Entries = append(streams[a.Stream].Entries, scenarios.Entry{
			Prompt: a.Prompt, PromptTokens: a.PromptTokens, OutputTokens: a.OutputTokens, CachedTokens: a.CachedTokens,
		})
	}
	return (&scenarios.Scenario{Client: s.Client}).Replay(streams)
}
