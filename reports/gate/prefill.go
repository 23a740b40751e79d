package gate

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

// comparePrefill compares the rates fitted to the runs. A rate does not depend on the luck
// of the queue, so this is the check that sees a small slowdown in a short run.
func (r *Result) comparePrefill(run *record.Run, o Options) []comparison {
	before, baseErr, err := model.PrefillRate(o.Baseline)
	if err != nil {
		r.warn("prefill_not_compared", "the baseline shows no prefill rate (%v), so a small slowdown may pass", err)
		return nil
	}
	now, runErr, err := model.PrefillRate(run)
	if err != nil {
		r.warn("prefill_not_compared", "the run shows no prefill rate (%v), so a small slowdown may pass", err)
		return nil
	}
	return []comparison{{
		Check: Check{Group: Baseline, Name: "prefill_rate", Unit: unitRate, Value: &now, Baseline: &before},
		label: "the prefill rate", higherIsBetter: true,
		limits: func(risk float64) (tolerated, limit float64) {
			tolerated = before / (1 + o.Tolerance)
			return tolerated, tolerated * math.Exp(-distuv.UnitNormal.Quantile(1-risk)*math.Hypot(baseErr, runErr))
		},
	}}
}
