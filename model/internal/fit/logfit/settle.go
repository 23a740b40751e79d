package logfit

import (
	"context"
	"math"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// settle takes what the start-up lines state, and what the batches show of the
// settings that those lines lack.
func (f *Logs) settle(ctx context.Context, known *deploy.Deployment) {
	main, decoder := &f.log.Main, &f.log.Decoder
	if largest, isChunk := largestBatch(ctx, main); isChunk {
		fill(main, "prefill.chunk_tokens", largest)
	}
	if known.KV.DeviceTokens == 0 {
		f.fillPool(ctx, main)
	}
	if main.Replicas > 1 {
		main.Set("replicas", main.Replicas)
	}
	if f.log.PD {
		main.Role = servers.Prefill
	}

	var others []servers.Settings
	if decoder.Seen() {
		f.shapeDecoder(ctx, known)
		others = append(others, decoder.Settings)
	}
	f.Settle(f.withTokenSize(known, others), main.Settings, others...)

	d := f.Deployment
	if decoder.Replicas > 0 && f.Open("decode.replicas") {
		d.Decode.Replicas = decoder.Replicas
	}
	if f.Open("abort_poll") {
		d.AbortPoll = f.log.Engine.Defaults.AbortPoll
	}
}

// fill gives a side a key that its start-up lines did not.
func fill(side *schedlog.Side, key string, value any) {
	if !side.Has(key) {
		side.Set(key, value)
	}
}

// shapeDecoder states what the decode side left unsaid, since a deployment would
// take that from the prefill side.
func (f *Logs) shapeDecoder(ctx context.Context, known *deploy.Deployment) {
	main, decoder := &f.log.Main, &f.log.Decoder
	decoder.Role = servers.Decode
	fill(decoder, "dp", 1)
	fill(decoder, "dp_attention", false)
	if decoder.SawArguments {
		fill(decoder, "tp", 1)
	}
	if main.Has("max_running_requests") {
		fill(decoder, "max_running_requests", f.log.Engine.Defaults.LeastSlots)
	}
	if known.Decode.DeviceTokens == 0 {
		f.fillPool(ctx, decoder)
	}
	if dtype := decoder.Text("kv.dtype"); dtype != "" && !main.SawArguments {
		main.Set("kv.dtype", dtype) // KV moves between the two as it is
	}
}

// fillPool works out a pool that was not stated from the decode line on which it was
// fullest, which has both the tokens in use and their share.
func (f *Logs) fillPool(ctx context.Context, side *schedlog.Side) {
	const key = "kv.device_tokens"
	const leastUsage, digits = 0.25, 3 // a share has two decimals, which is then within 2%
	if side.Has(key) {
		return
	}
	fullest := &schedlog.Batch{}
	eachBatch(ctx, side.Queues, func(b *schedlog.Batch) {
		if b.Decode && b.Tokens > 0 && b.Usage > fullest.Usage && b.Usage <= 1 {
			fullest = b
		}
	})
	if fullest.Usage < leastUsage {
		return
	}
	pool := int(math.Round(stats.Significant(float64(fullest.Tokens)/float64(fullest.Usage), digits)))
	side.Set(key, pool)
	f.Note("The log does not state its KV pool. By the share that %s tokens took, it holds about %s.",
		units.Count(fullest.Tokens), units.Count(pool))
}

// largestBatch returns the most tokens that a side prefilled in a pass, and whether
// several passes reached that size as if they had been cut there.
func largestBatch(ctx context.Context, side *schedlog.Side) (tokens int, isChunk bool) {
	times := 0
	eachBatch(ctx, side.Queues, func(b *schedlog.Batch) {
		switch {
		case b.Decode || b.Tokens < max(tokens, 1):
		case b.Tokens == tokens:
			times++
		default:
			tokens, times = b.Tokens, 1
		}
	})
	const grain = 256 // chunk sizes are round, and a repeated prompt's length is not
	return tokens, times > 1 && tokens%grain == 0
}
