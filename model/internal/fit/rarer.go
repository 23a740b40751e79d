package fit

import "github.com/spillway-llm/spillway/model/internal/cost"

// extra frees a cost that most servers do without, if the load could show it. A cost that has no
// slope at zero is also tried from the starts, which are given a candidate in which it is free.
func (s *search) extra(t cost.Term, shown bool, starts ...setting) choice {
	if !shown || s.shape.Hidden[t] {
		return choice{}
	}
	set := func(c *candidate, free bool) {
		if c.free[t] = free; !free {
			c.Costs[t] = 0
		}
	}
	key := choice{t.Key(), oneRound, over(set, false, true), aCost}
	if len(starts) > 0 && !s.best.free[t] {
		key.rounds = quickRounds
		key.settings = append(key.settings, over(func(c *candidate, start setting) {
			set(c, true)
			start(c)
		}, starts...)...)
	}
	return key
}

// tinyPrompts reports whether a typical prompt's tokens take less time than a front end can.
func (p *problem) tinyPrompts(c *candidate) bool {
	return c.config().Costs.Token*p.shape.MeanNew < longestIntake
}

// intake starts as a part of the quickest reply. It makes a queue only once it is longer than the gaps in a burst.
func (s *search) intake() choice {
	set := func(c *candidate, share float64) {
		c.Costs[cost.Intake], c.Costs[cost.Latency] = share*min(s.shape.Quickest, 2*longestIntake), 0
	}
	key := s.extra(cost.Intake, s.shape.Overlapping, over(set, 0.1, 0.3)...)
	// The front end is the limit for tiny prompts. With others, single requests show plainly if it ever was.
	if !s.tinyPrompts(&s.best) && len(s.Runs) > 0 {
		key.claim = aBound
	}
	return key
}

// tokenizing differs from prefill only for cached tokens, and while another request is prefilled.
func (s *search) tokenizing() choice {
	return s.extra(cost.Tokenize, s.shape.Overlapping || s.shape.SawHits())
}

// heldSteps also starts with the steps in place of the fixed times, which have stood in for them.
func (s *search) heldSteps() choice {
	key := s.extra(cost.HeldSteps, s.shape.Overlapping && s.shape.ShowsBatching(), func(c *candidate) {
		const moved = 0.8
		var fixed float64
		for _, t := range []cost.Term{cost.Latency, cost.Pass} {
			fixed += moved * c.Costs[t]
			c.Costs[t] *= 1 - moved
		}
		c.Costs[cost.HeldSteps] = fixed / s.scales(c)[cost.Step]
	})
	if len(s.Runs) > 0 {
		key.claim = aBound // it delays every arrival at a busy server, which single requests show plainly
	}
	return key
}
