package plan

import (
	"errors"
	"math"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

// mix describes the scenario's requests.
type mix struct {
	promptTokens      float64 // mean
	newTokens         float64 // mean of what prefill has to compute
	spread            float64 // standard deviation of new tokens, over their mean
	turns             float64 // requests in a conversation
	shortest, longest int     // prompts
	tooLong           int     // requests that do not fit the KV pool
}

// observe learns the mix from a run that sheds nothing, and returns the result
// of the deployment as it is.
func (p *planner) observe(d *model.Deployment) *model.Result {
	m := mix{shortest: math.MaxInt}
	var n, firsts, squares float64
	p.simulate(p.patient, unlimited(d), p.trial(0, func(r *record.Request) {
		if r.Outcome == record.Failed {
			m.tooLong++
			return
		}
		fresh := float64(r.PromptTokens - max(r.CachedTokens, 0))
		n++
		if r.Turn == 0 {
			firsts++
		}
		m.promptTokens += float64(r.PromptTokens)
		m.newTokens += fresh
		squares += fresh * fresh
		m.shortest, m.longest = min(m.shortest, r.PromptTokens), max(m.longest, r.PromptTokens)
	}))
	switch {
	case n == 0 && m.tooLong > 0:
		p.fail(errors.New("no request of the scenario fits the KV pool: check kv.device_tokens and the prompt lengths"))
	case n == 0:
		p.fail(errors.New("the scenario sends no requests: raise its load, rates or durations"))
	default:
		m.promptTokens, m.newTokens, m.turns = max(1, m.promptTokens/n), max(1, m.newTokens/n), n/max(1, firsts)
		m.spread = math.Sqrt(max(0, squares/n-m.newTokens*m.newTokens)) / m.newTokens
		p.mix, p.size = m, max(p.size, n) // Size cannot foresee a closed loop
	}
	return p.simulate(p.scenario, d, p.trial(0, nil))
}
