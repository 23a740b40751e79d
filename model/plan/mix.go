package plan

import (
	"errors"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

// mix describes the scenario's requests.
type mix struct {
	promptTokens float64 // mean
	newTokens    float64 // mean of what prefill has to compute
	turns        float64 // requests in a conversation
}

// observe learns the mix from a run that sheds nothing, and returns the result
// of the deployment as it is.
func (p *planner) observe(d *model.Deployment) *model.Result {
	var m mix
	var n, firsts, tooLong float64
	p.simulate(p.patient, unlimited(d), p.trial(0, func(r *record.Request) {
		if r.Outcome == record.Failed {
			tooLong++
			return
		}
		n++
		if r.Turn == 0 {
			firsts++
		}
		m.promptTokens += float64(r.PromptTokens)
		m.newTokens += newTokens(r)
	}))
	switch {
	case n == 0 && tooLong > 0:
		p.fail(errors.New("no request of the scenario fits the KV pool: check kv.device_tokens and the prompt lengths"))
	case n == 0:
		p.fail(errors.New("the scenario sends no requests: raise its load, rates or durations"))
	default:
		m.promptTokens, m.newTokens, m.turns = max(1, m.promptTokens/n), max(1, m.newTokens/n), n/max(1, firsts)
		p.mix, p.size = m, max(p.size, n) // Size cannot foresee a closed loop
	}
	return p.simulate(p.scenario, d, p.trial(0, nil))
}

func newTokens(r *record.Request) float64 { return float64(r.PromptTokens - max(r.CachedTokens, 0)) }
