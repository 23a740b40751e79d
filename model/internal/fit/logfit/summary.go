package logfit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// fullPool is the share of a pool from which requests may be waiting for room in it.
const fullPool = 0.9

// summarised reports whether the engine logs only averages over some seconds, as vLLM does.
func (f *Logs) summarised() bool { return f.log.Engine.Log.Summary != "" }

// timeSummaries takes the rate from the intervals in which prefill was the limit,
// and the steps from those with little of it.
func (f *Logs) timeSummaries(ctx context.Context) {
	f.Hidden = cost.Set{cost.Pass: true, cost.Floor: true, cost.Attention: true}
	f.Prefill = f.saturatedTimings(ctx)
	if len(f.Prefill) > 0 {
		f.Doubt = looseDoubt
		f.Warn(warn.AveragesOnly, "%s logs only averages, so the rate is that of a saturated server, "+
			"its decoding included, and an idle one may be faster: fit --url times single passes", f.log.Engine.Title)
		f.warnOfUnknownRelease(ctx)
	}

	// In an interval that is mostly prefill, an error in the rate would swamp the steps.
	const mostPrefill = 1.0 / 3
	d := f.Deployment
	rate := cmp.Or(d.Prefill.TokensPerS, f.rate())
	var steps []timing
	eachPair(ctx, f.log.Queues(), func(last, next *schedlog.Batch) {
		prefilled := f.computedRate(next)
		if !steadyDecode(last, next) || prefilled > mostPrefill*rate {
			return
		}
		// So few requests leave the server idle between them, unless they are the same ones throughout.
		if mayHaveIdled := next.Running <= 2 && (next.PromptRate > 0 || next.Usage < last.Usage); mayHaveIdled {
			return
		}
		inKV := float64(last.Usage+next.Usage) / 2 * float64(d.KV.DeviceTokens)
		step := stepBetween(last, next, inKV, d.Speculation.AcceptLength)
		if prefilled > 0 {
			step.Seconds *= 1 - prefilled/rate
		}
		steps = append(steps, step)
	})
	f.keepSteps(steps)
}

// computedRate is the tok/s of a summary's prompts, without those found in a cache.
func (f *Logs) computedRate(b *schedlog.Batch) float64 {
	if estimate.Profile(f.Deployment).Log.PromptRateCountsHits {
		return b.PromptRate * float64(b.MissRate)
	}
	return b.PromptRate
}

// saturatedTimings has one for each interval through which requests waited for prefill. A prompt
// is counted when it is finished, so an interval that finished none goes with the next.
func (f *Logs) saturatedTimings(ctx context.Context) (timings []timing) {
	chunk := float64(f.Deployment.ChunkTokens())
	slots := f.Deployment.UsualSlots()
	if stated := f.Deployment.MaxRunningRequests; stated > 0 {
		slots = []int{stated}
	}
	waitsForPrefill := func(b *schedlog.Batch) bool {
		const mostOf = 0.95 // some requests may have ended since the slots were filled
		atLimit := func(n int) bool { return b.Running <= n && b.Running >= int(mostOf*float64(n)) }
		return b.Queued > 0 && b.Running > 0 && b.Usage < fullPool && !slices.ContainsFunc(slots, atLimit)
	}

	var unfinished float64 // seconds
	var at *schedlog.Batch // where those end
	eachPair(ctx, f.log.Main.Queues, func(last, next *schedlog.Batch) {
		if last != at {
			unfinished = 0
		}
		if !waitsForPrefill(last) || !waitsForPrefill(next) || f.passesHadRoom(last, next) {
			return
		}
		seconds := secondsBetween(last, next)
		tokens := f.computedRate(next) * seconds
		if tokens < 1 {
			unfinished, at = unfinished+seconds, next
			return
		}
		passes := max(tokens/chunk, 1)
		work := engine.Work{NewTokens: tokens / passes}
		timings = append(timings, timing{Seconds: unfinished + seconds, Passes: passes, Work: work})
	})
	return timings
}

// passesHadRoom reports whether the steps between two summaries were too many to have been even
// half full of prefill, so that the queue waited for something else.
func (f *Logs) passesHadRoom(last, next *schedlog.Batch) bool {
	const (
		leastChunk    = 512       // of any default
		longestPrompt = 128 << 10 // that is likely to be under way while none is finished
	)
	seconds := secondsBetween(last, next)
	tokensInStep := float64(last.Running+next.Running) / 2 * max(next.AcceptLength, 1)
	steps := next.Throughput * seconds / tokensInStep
	prefilled := cmp.Or(f.computedRate(next)*seconds, longestPrompt)
	return prefilled < steps*float64(cmp.Or(f.Deployment.Prefill.ChunkTokens, leastChunk))/2
}

// secondsBetween is the length of the interval that next sums up.
func secondsBetween(last, next *schedlog.Batch) float64 {
	const usual, longest = 10 * time.Second, 10 * time.Minute
	if span := next.At.Sub(last.At); span > 0 && span <= longest {
		return span.Seconds()
	}
	return usual.Seconds()
}

// warnOfUnknownRelease does so where it matters whether the logged rate counts cached tokens.
func (f *Logs) warnOfUnknownRelease(ctx context.Context) {
	const fewHits = 0.1
	var hit bool
	eachBatch(ctx, f.log.Main.Queues, func(b *schedlog.Batch) { hit = hit || b.Queued > 0 && b.MissRate < 1-fewHits })
	if hit && f.Deployment.EngineVersion == "" {
		f.Doubt = clockDoubt
		f.Warn(warn.AveragesOnly, "the log does not name its release, and older ones count cached tokens "+
			"in their throughput, which would make this rate too high: set engine_version")
	}
}
