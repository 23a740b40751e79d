package deploy

import "math"

// Each cost is scaled by what bounds it. These round figures were judged on published runs of four models: see
// docs/accuracy.md.
const (
	// A faster GPU reaches less of its rated compute, so large kernels gain this power of the ratio, small ones less.
	largeKernels, smallKernels = 0.75, 0.25
	// unsplitPrefill is the share of a token's time on one GPU that more GPUs do not divide, or spend on talking.
	unsplitPrefill = 0.15
	// reachedBandwidth is the share of the rated figure at which weights are read.
	reachedBandwidth = 0.9
	// Of a model that is not known, unsplitStep of a step on one GPU is taken to be small kernels, up to
	// longestSmall seconds.
	unsplitStep, longestSmall = 0.25, 0.006
	// mostReading is the most of a step that reading weights can be.
	mostReading = 0.95

	// The error of an estimate has a part that any change brings, and one in proportion to its logarithm.
	leastError, errorPerChange = 0.12, 0.15
	// TTFT also moves with what no cost scales: the processes of another shape, and the CPU of another machine.
	otherShape, otherMachine = 0.15, 0.35
)

func (e *estimate) scaleCosts(prefill, decode change) {
	d := e.d
	if prefill.moves() {
		compute := prefill.ratio(e.precision.teraFLOPS)
		split := func(s side) float64 { return unsplitPrefill + (1-unsplitPrefill)/float64(max(s.tp, 1)) }
		faster := math.Pow(compute, largeKernels) * split(prefill.from.side) / split(prefill.to.side)
		e.scaleNumber("prefill.tokens_per_s", &d.Prefill.TokensPerS, faster)
		e.scaleNumber("hicache.load_tokens_per_s", &d.HiCache.LoadTokensPerS, 1/e.kvChange(prefill))
		e.scaleNumber("transfer.tokens_per_s", &d.Transfer.TokensPerS, 1/e.kvChange(prefill))
		d.Fit.PrefillEstimateError = widened(d.Fit.PrefillEstimateError, compute, prefill.gpus())
	}
	if decode.moves() {
		bandwidth := decode.ratio(func(g gpu) float64 { return g.bandwidthGBps })
		small := math.Pow(decode.ratio(func(g gpu) float64 { return g.bf16 }), -smallKernels)
		reading := e.readingShare(decode)
		e.scaleTime("decode.step", &d.Decode.Step, reading/bandwidth/decode.gpus()+(1-reading)*small)
		// Further experts are read in pieces too small for the full bandwidth.
		e.scaleTime("decode.per_root_request", &d.Decode.PerRootRequest, 1/math.Sqrt(bandwidth*decode.gpus()))
		e.scaleTime("decode.per_request", &d.Decode.PerRequest, small)
		e.scaleTime("decode.per_1k_tokens", &d.Decode.Per1KTokens, small*e.kvChange(decode)/bandwidth)
		d.Fit.DecodeEstimateError = widened(d.Fit.DecodeEstimateError, bandwidth, decode.gpus())
	}
	beyond := otherShape
	if prefill.from.gpu != prefill.to.gpu {
		beyond = otherMachine
	}
	for _, deviation := range []*float64{&d.Fit.MeanError, &d.Fit.P99Error} {
		*deviation = min(threeFigures(math.Hypot(*deviation, beyond)), 1)
	}
}

// kvChange is how many times as much of a token's KV each GPU holds.
func (e *estimate) kvChange(c change) float64 {
	return e.measured.kvShareOn(c.to.side) / e.measured.kvShareOn(c.from.side)
}

// readingShare is how much of the fixed time of a step goes to reading the weights.
func (e *estimate) readingShare(c change) float64 {
	step, gpus := e.measured.Decode.Step.Seconds(), c.from.side.modelGPUs()
	g, known := findGPU(c.from.gpu)
	if a, err := e.measured.architecture(); known && err == nil && a.weights.parameters > 0 {
		active := e.weights * a.weights.active / a.weights.parameters
		return min(active/gpus/(reachedBandwidth*g.bandwidthGBps*gigabyte)/step, mostReading)
	}
	split := (1 - unsplitStep) / gpus
	return max(split/(split+unsplitStep), 1-longestSmall/step)
}

func widened(deviation, gpuRatio, gpusRatio float64) float64 {
	change := math.Hypot(math.Log(gpuRatio), math.Log(gpusRatio))
	return threeFigures(math.Hypot(deviation, math.Hypot(leastError, errorPerChange*change)))
}
