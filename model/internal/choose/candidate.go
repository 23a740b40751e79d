// Package choose finds the best settings for a workload.
//
// rank.go says what best means, and is the place to start. candidate.go simulates a candidate, only as far as the
// ranking asks. search.go moves the levers of package lever in turn, and ladder.go finds the best value of one.
package choose

import (
	"sync"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
)

// Effort is the number of draws on which candidates are compared.
type Effort struct{ Scenario, Overload int }

// Candidate is a deployment, with the draws that it has met so far.
type Candidate struct {
	*deploy.Deployment
	// Changes are the settings in which it differs from the present ones.
	Changes []string

	scenario []func() *evaluate.Score // by draw; each simulates once
	overload []func() *evaluate.Stress
	mild     []func() float64 // goodput
	burst    func() float64
}

// Of returns the one candidate that has the settings of d.
func (s *Search) Of(d *deploy.Deployment) *Candidate {
	settings, _ := d.MarshalJSON()
	s.mu.Lock()
	defer s.mu.Unlock()
	if c, known := s.known[string(settings)]; known {
		return c
	}
	c := &Candidate{Deployment: d, Changes: s.Changes(d)}
	for draw := range s.Full.Scenario {
		c.scenario = append(c.scenario, sync.OnceValue(func() *evaluate.Score {
			return new(s.Try(s.Scenario, d, draw))
		}))
	}
	for draw := range s.Full.Overload {
		c.overload = append(c.overload, sync.OnceValue(func() *evaluate.Stress {
			return new(s.Overload.Run(d, draw))
		}))
		c.mild = append(c.mild, sync.OnceValue(func() float64 {
			if mild := s.Overload.Mild(); mild != s.Overload {
				return mild.Run(d, draw).Summary.Final.Goodput
			}
			return c.overload[draw]().Summary.Final.Goodput
		}))
	}
	c.burst = sync.OnceValue(func() float64 { return s.Overload.Burst(d) })
	s.known[string(settings)] = c
	return c
}

// Own is the scenario's own draw: the one that predict shows.
func (c *Candidate) Own() *evaluate.Score { return c.scenario[evaluate.Own]() }

// Stress is the first draw of the overload.
func (c *Candidate) Stress() *evaluate.Stress { return c.overload[evaluate.Own]() }

// Goodput is the share of the scenario's requests that are served within the targets.
func (c *Candidate) Goodput(e Effort) float64 {
	return mean(c.scenario[:e.Scenario], func(s *evaluate.Score) float64 { return s.Summary.Final.Goodput })
}

// reliability is the share of the scenario's draws that miss no target.
func (c *Candidate) reliability(e Effort) float64 {
	return mean(c.scenario[:e.Scenario], func(s *evaluate.Score) float64 { return oneIf(!s.Verdict.Missed()) })
}

// OverloadGoodput is Goodput in steady overload.
func (c *Candidate) OverloadGoodput(e Effort) float64 {
	return mean(c.overload[:e.Overload], func(s *evaluate.Stress) float64 { return s.Summary.Final.Goodput })
}

// MildGoodput is Goodput a little above capacity. It varies less, so half of the draws do.
func (c *Candidate) MildGoodput(e Effort) float64 {
	return mean(c.mild[:(e.Overload+1)/2], func(goodput float64) float64 { return goodput })
}

// Burst is how many requests of a large burst are served in time.
func (c *Candidate) Burst() float64 { return c.burst() }

func (c *Candidate) lingering(e Effort) float64 {
	return mean(c.overload[:e.Overload], func(s *evaluate.Stress) float64 { return s.Lingering })
}

// Bound is how far the latencies may go in overload.
func (c *Candidate) Bound(e Effort) evaluate.Bound {
	bounds := make([]evaluate.Bound, e.Overload)
	for draw := range bounds {
		bounds[draw] = c.overload[draw]().Bound
	}
	return evaluate.UpperBound(bounds)
}

// Keeps reports whether the latency targets hold however long an overload lasts.
func (c *Candidate) Keeps(e Effort) bool {
	for _, draw := range c.overload[:e.Overload] { // one bad draw settles it
		if stress := draw(); !stress.Sheds() || !stress.Bound.Kept() {
			return false
		}
	}
	return c.Bound(e).Kept()
}

func mean[T any](draws []func() T, figure func(T) float64) float64 {
	var sum float64
	for _, draw := range draws {
		sum += figure(draw())
	}
	return sum / float64(len(draws))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
