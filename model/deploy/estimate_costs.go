package deploy

import "math"

func (e *estimate) scaleCosts(prefill, decode change) {
	d := e.d
	compute := func(c change) float64 { return c.gpus() * c.ratio(func(g gpu) float64 { return g.bf16 }) }
	bandwidth := func(c change) float64 { return c.gpus() * c.ratio(func(g gpu) float64 { return g.bandwidthGBps }) }
	e.scaleNumber("prefill.tokens_per_s", &d.Prefill.TokensPerS, math.Sqrt(compute(prefill)))
	e.scaleTime("decode.step", &d.Decode.Step, 1/math.Sqrt(bandwidth(decode)))
}
