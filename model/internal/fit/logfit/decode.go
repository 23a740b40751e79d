package logfit

import (
	"context"
	"math"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// fitAcceptLength takes the tokens that a step gives a request under speculation.
// Each decode line has that mean over the same number of steps, so the lines are
// weighted by their running requests.
func (f *Logs) fitAcceptLength(ctx context.Context) {
	const key, digits = "speculation.accept_length", 3
	var tokens, requests float64
	eachBatch(ctx, f.log.Queues(), func(b *schedlog.Batch) {
		if b.AcceptLength >= 1 {
			tokens += b.AcceptLength * float64(b.Running)
			requests += float64(b.Running)
		}
	})
	if requests > 0 && f.Open(key) {
		f.Deployment.Speculation.AcceptLength = stats.Significant(tokens/requests, digits)
		f.Note("With speculation a step gave each request %g tokens on average, which is %s.",
			f.Deployment.Speculation.AcceptLength, key)
	}
}

// stepTimings times a step between neighbouring decode lines.
func stepTimings(ctx context.Context, log *schedlog.Log, acceptLength float64) (timings []timing) {
	eachPair(ctx, log.Queues(), func(last, next *schedlog.Batch) {
		// A request that ended leaves less KV. With so few, the server may have idled before the next.
		mayHaveIdled := next.Running <= 2 && next.Tokens < last.Tokens
		if steadyDecode(last, next) && !mayHaveIdled {
			timings = append(timings, stepBetween(last, next, float64(last.Tokens+next.Tokens)/2, acceptLength))
		}
	})
	return timings
}

// steadyDecode reports whether two lines show the same number of requests decoding, to within a tenth.
func steadyDecode(last, next *schedlog.Batch) bool {
	running := float64(last.Running+next.Running) / 2
	change := math.Abs(float64(next.Running - last.Running))
	return last.Decode && next.Decode && next.Throughput > 0 && running > 0 && change <= running/10
}

// stepBetween is the mean step between two lines, with that many tokens in KV. Under speculation
// a step gives each request several tokens: as many as its line says, or else acceptLength.
func stepBetween(last, next *schedlog.Batch, inKV, acceptLength float64) timing {
	work := engine.Work{Decoding: float64(last.Running+next.Running) / 2, DecodeContext: inKV}
	if next.AcceptLength >= 1 && acceptLength > 0 {
		acceptLength = next.AcceptLength
	}
	return timing{Seconds: work.Decoding * max(acceptLength, 1) / next.Throughput, Passes: 1, Work: work}
}

func (f *Logs) keepSteps(timings []timing) {
	if len(timings) >= leastTimings {
		f.Decode = timings
	}
}

func (f *Logs) describeDecode() {
	if len(f.Decode) == 0 {
		return
	}
	var running int
	for i := range f.Decode {
		running = max(running, int(math.Ceil(f.Decode[i].Work.Decoding)))
	}
	f.Deployment.Fit.MaxRunning = max(f.Deployment.Fit.MaxRunning, running)
	f.Note("Decode was timed over %s intervals with little or no prefill, with up to %d running on a rank.",
		units.Count(len(f.Decode)), running)
}
