package logfit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// warnOfGaps says what the log cannot show, and where to get it.
func (f *Logs) warnOfGaps() {
	f.warnOfUntimedPrefill()
	if decodes := !f.log.PD || f.log.Decoder.Seen(); decodes && len(f.Decode) == 0 && f.Open(cost.Step.Key()) {
		f.Warn(warn.NoDecode, "decode seldom ran steadily from one of its lines to the next with no prefill between, "+
			"so its costs are unknown: add a log of a quieter spell, or set decode.step")
	} else if !decodes && f.Open(cost.Step.Key()) {
		f.Warn(warn.NoDecode, "a prefill server does not decode, so those costs are unknown: "+
			"add the decode server's log, or set decode.step")
	}
	if len(f.Prefill) > 0 && f.Deployment.Prefill.AttentionTokens == 0 {
		f.Warn(warn.OnePromptLength, "the log does not show how the rate falls with length, "+
			"so it holds only near these prompts' length: fit --url varies it")
	}
	f.Warn(warn.LogOnly, "a log shows no TTFT, rejection, router limit, host memory or transfer time, "+
		"so this fit is unchecked against them: set host.memory_gb for cache advice, "+
		"and compare with a run when you can")
}

func (f *Logs) warnOfUntimedPrefill() {
	const remedy = "give a log of a busy spell, send a burst of long prompts, or use fit --url"
	switch timed, things := f.timed(); {
	case timed >= estimate.EnoughSamples:
	case timed > 0:
		f.Warn(warn.FewBatches, "only %d %s could be timed: "+
			"a log with at least %d, from a busy spell, gives a surer rate", timed, things, estimate.EnoughSamples)
	case !f.Open(cost.Token.Key()):
	case !f.log.Main.Seen():
		f.Warn(warn.NoPrefillRate, "a decode server does not prefill, so prefill.tokens_per_s is unknown: "+
			"add the prefill server's log")
	case f.summarised():
		f.Warn(warn.NoPrefillRate, "requests never waited for prefill alone from one line to the next, "+
			"so the logged throughput is only the demand, and prefill.tokens_per_s is unknown: %s", remedy)
	default:
		f.Warn(warn.NoPrefillRate, "too few prefill batches ran back to back to time them, "+
			"and logged throughput counts idle time, so prefill.tokens_per_s is unknown: %s", remedy)
	}
}

func (f *Logs) warnOfMissingLines() {
	log := f.log
	if log.Damaged > 0 {
		f.Warn(warn.DamagedLines, "%s batch lines were cut or garbled and were left out; the first is at %s",
			units.Count(log.Damaged), log.FirstDamaged)
	}
	if unlike := log.Main.Unlike + log.Decoder.Unlike; unlike > 0 {
		f.Warn(warn.DifferentServers, "the logs hold servers with different models, tp or dp; "+
			"those like the last to run were fitted, and %d left out: fit each kind alone", unlike)
	}
	d := f.Deployment
	if !log.PD {
		f.warnOfMissingStart(&log.Main, "the log", "kv.device_tokens", d.KV.DeviceTokens)
		return
	}
	f.warnOfMissingStart(&log.Main, "the prefill log", "kv.device_tokens", d.KV.DeviceTokens)
	f.warnOfMissingStart(&log.Decoder, "the decode log", "decode.device_tokens", d.Decode.DeviceTokens)
	switch {
	case !log.Main.Seen():
		f.Warn(warn.OneSideLogged, "this is only the decode side of a PD pair, so the shape, pool and slots of "+
			"the prefill side are unknown: give the prefill log too, as in fit prefill.log decode.log")
	case !log.Decoder.Seen() && d.Decode.MaxRunningRequests == 0:
		f.Warn(warn.OneSideLogged, "this is only the prefill side of a PD pair, and predictions give decode "+
			"the same shape, pool and slots: give the decode log too, as in fit prefill.log decode.log")
	}
}

// warnOfMissingStart takes a side of that name, with the key and the value of its pool.
func (f *Logs) warnOfMissingStart(side *schedlog.Side, name, poolKey string, pool int) {
	if !side.Seen() {
		return
	}
	words := &f.log.Engine.Log
	if !side.SawArguments {
		line, _, _ := strings.Cut(words.Arguments[0], "=")
		f.Warn(warn.NoServerArgs, "%s lacks the %q line, so the model, tp, queue limit and host cache are "+
			"unknown unless given: include the server's start-up, or give them with --deployment",
			name, strings.TrimRight(line, ": {"))
	}
	if pool == 0 {
		f.Warn(warn.NoPoolSize, "%s lacks the %q line, so the size of its KV pool is unknown: set %s",
			name, strings.TrimRight(cmp.Or(words.Sizes, words.Capacity), "=:"), poolKey)
	}
}

// warnOfSettings names the server's settings under which predictions are less sure.
func (f *Logs) warnOfSettings() {
	d := f.Deployment
	names := slices.Sorted(slices.Values(slices.Concat(f.log.Main.NotSimulated, f.log.Decoder.NotSimulated)))
	if names = slices.Compact(names); len(names) > 0 {
		f.Warn(warn.NotModelled, "the server runs with %s, which predictions leave out", strings.Join(names, " and "))
	}
	if f.unchunked() && d.Prefill.ChunkTokens == 0 {
		f.Warn(warn.NotChunked, "chunked prefill is off, and predictions assume chunks of %d: "+
			"set prefill.chunk_tokens to the longest prompt", d.ChunkTokens())
	}
	if d.DPAttention && d.DP > 1 || d.Decode.DPAttention && d.Decode.DP > 1 {
		f.Warn(warn.DPLockstep, "with DP attention each rank waits for the slowest, and the log's times include "+
			"some of that wait: unless the ranks' loads were even, a rank is faster than this")
	}
}
