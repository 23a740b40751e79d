package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/cost"
)

// defaultDriftPeriod is for a fit that gives a drift and no period.
const defaultDriftPeriod = 10 * time.Second

// These keep the draws here apart from each other and from the scenario's. The
// multipliers are odd, with well mixed bits.
const (
	speedStream      = 0x5eed
	rivalStream      = 0x71fa1
	seedMultiplier   = 0x9e3779b97f4a7c15
	periodMultiplier = 0xd1342543de82ef95
)

// perturb makes cfg one of the servers that the fit allows, on one of its days. Each
// error is log-normal. The day's is common to all costs, while prefill and decode each
// have the fit's own as well, and that of an estimate for other hardware.
func perturb(d *deploy.Deployment, cfg *engine.Config, seed uint64, slow bool) {
	f := &d.Fit
	mixInRivals(d.Rivals, &cfg.Costs, seed)
	rng := rand.New(rand.NewPCG(seed, speedStream))
	day := f.RunDrift * rng.NormFloat64()
	ofPrefill := math.Hypot(prefillError(d), f.PrefillEstimateError)
	ofDecode := math.Hypot(f.DecodeError, f.DecodeEstimateError)
	prefill, decode := math.Exp(day+ofPrefill*rng.NormFloat64()), math.Exp(day+ofDecode*rng.NormFloat64())
	if slow {
		const nineInTen = 1.282 // standard deviations
		prefill = math.Exp(nineInTen * math.Hypot(f.RunDrift, ofPrefill))
		decode = math.Exp(nineInTen * math.Hypot(f.RunDrift, ofDecode))
	}
	c := &cfg.Costs
	for _, cost := range []*float64{&c.Floor, &c.Pass, &c.Token, &c.Attention, &c.HostLoad} {
		*cost *= prefill
	}
	for _, cost := range []*float64{&c.Step, &c.StepRoot, &c.StepRequest, &c.StepToken} {
		*cost *= decode
	}
	if f.Drift > 0 {
		cfg.Slowdown = wander(f.Drift, cmp.Or(f.DriftPeriod, defaultDriftPeriod), seed)
	}
}

// prefillError is how far prefill may be off with nothing to make up for it. Where a fit
// cannot tell it from another cost its own error is large, but the rivals hold that trade,
// and the evidence that was left out bounds the rest.
func prefillError(d *deploy.Deployment) float64 {
	if len(d.Rivals) > 0 && d.Fit.MeanError > 0 {
		return min(d.Fit.PrefillError, d.Fit.MeanError)
	}
	return d.Fit.PrefillError
}

// FarFromEvidence is d, less certain by how far a draw on it went beyond what was measured. The error
// is one of the costs, so that a queue near its limit magnifies it as the real one would.
func FarFromEvidence(d *deploy.Deployment, draw *Result) *deploy.Deployment {
	const errorPerDoubling = 0.1 // a judgement: costs that are linear in the measured range need not stay so
	far := *d
	far.Fit.RunDrift = math.Hypot(d.Fit.RunDrift, errorPerDoubling*doublingsBeyond(&d.Fit, draw))
	return &far
}

// mixInRivals goes part of the way to each of about half the rivals. Where together they
// would take more from a cost than it has, all are scaled back alike, so that what one
// cost gains still makes up for what another loses.
func mixInRivals(rivals []deploy.Rival, costs *engine.Costs, seed uint64) {
	const mostTaken = 0.95
	if len(rivals) == 0 {
		return
	}
	rng := rand.New(rand.NewPCG(seed, rivalStream))
	base := cost.Of(*costs)
	var change cost.Vector
	for _, rival := range rivals {
		shift := cost.Of(engine.Costs(rival))
		floats.AddScaled(change[:], max(2*rng.Float64()-1, 0), shift[:])
	}
	way := 1.0
	for t := range change {
		if base[t] > 0 && change[t] < 0 {
			way = min(way, mostTaken*base[t]/-change[t])
		}
	}
	for t := range cost.Count {
		*t.In(costs) = max(base[t]+way*change[t], 0)
	}
}

// wander draws a new speed for each period. It depends on the seed and the period's
// number alone, so that what-ifs share it.
func wander(drift float64, period time.Duration, seed uint64) func(time.Duration) float64 {
	source := rand.NewPCG(0, 0)
	draws := rand.New(source)
	current, factor := time.Duration(-1), 1.0
	return func(now time.Duration) float64 {
		if n := now / period; n != current {
			source.Seed(seed*seedMultiplier+1, uint64(n+1)*periodMultiplier)
			current, factor = n, math.Exp(drift*draws.NormFloat64())
		}
		return factor
	}
}
