package logfit

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

// These doubts are judgements, not measurements. The first keeps a fit from being
// called good, and the second makes it poor.
const looseDoubt, clockDoubt = 0.1, 0.3

// timePrefill takes the best timings of prefill that a log of single passes allows.
func (f *Logs) timePrefill(ctx context.Context) {
	by := clockOf(ctx, f.log.Main.Queues)
	chains, loose := f.chains(ctx, by)
	var contextsKnown, coarse bool
	var lead int
	contextsKnown, f.longest = contexts(ctx, chains)
	f.Prefill, lead = alignedTimings(ctx, chains, by.leads(f.Deployment.Overlap))
	switch {
	case len(f.Prefill) == 0:
		f.Prefill, coarse = stampTimings(ctx, chains), true
	case !clocksAgree(ctx, chains):
		f.Warn(warn.ClocksDisagree, "the logged throughput does not match the time stamps, so the stamps were used: "+
			"lines may be missing, or several servers may share this file; fit one server's whole log")
		f.Prefill, coarse, f.Doubt = stampTimings(ctx, chains), true, clockDoubt
	case lead == late:
		f.Note("This server writes each line one batch late, so each time was paired with the next line's tokens.")
	}
	if loose && len(f.Prefill) > 0 {
		f.Warn(warn.BatchesNotFull, "the batches were not full, so decode steps or pauses may lie between them "+
			"and prefill may be faster than this: a burst of long prompts would show it")
		f.Doubt = max(f.Doubt, looseDoubt)
	}
	f.Hidden = cost.Set{cost.Pass: coarse, cost.Floor: coarse, cost.Attention: coarse || !contextsKnown}

	if coarse {
		f.Doubt += stats.Inverse(f.prefillTotal().seconds) // the stamps are rounded to a second
	}
}

// chains returns those that surely ran back to back. If these give next to no
// timings, it makes do with likely ones.
func (f *Logs) chains(ctx context.Context, by clock) (chains []chain, loose bool) {
	rule, queues := f.linking(ctx), f.log.Main.Queues
	if d := f.Deployment; d.DPAttention && d.DP > 1 {
		rule.paces = pacesOf(ctx, queues)
	}
	sure := rule.chains(ctx, queues, by)
	if len(gapTimings(ctx, sure, ended)) >= leastTimings || len(stampTimings(ctx, sure)) > 0 {
		return sure, false
	}
	rule.loose = true
	if likely := rule.chains(ctx, queues, by); slices.ContainsFunc(likely, chain.long) {
		return likely, true
	}

	// Prompts may also come together to an idle server, but then the gaps do not follow the sizes.
	const mostMisfit = 0.2
	rule.loose, rule.gathered = false, f.log.PD
	likely := rule.chains(ctx, queues, by)
	timings, _ := alignedTimings(ctx, likely, by.leads(f.Deployment.Overlap))
	if len(timings) >= estimate.EnoughSamples && misfit(timings) <= mostMisfit {
		return likely, true
	}
	return sure, false
}

func (f *Logs) prefillTotal() (total tally) {
	for i := range f.Prefill {
		t := &f.Prefill[i]
		total.add(tally{t.Seconds, t.Passes, t.Passes * t.Work.NewTokens})
	}
	return total
}

// rate is the tok/s of one rank while it prefilled, or 0 if the log does not show it.
func (f *Logs) rate() float64 {
	total := f.prefillTotal()
	return total.tokens * stats.Inverse(total.seconds)
}

// timed counts what the rate rests on, and names it.
func (f *Logs) timed() (n int, things string) {
	if f.summarised() {
		return len(f.Prefill), "saturated intervals"
	}
	return int(f.prefillTotal().passes), "back-to-back batches"
}

func (f *Logs) describePrefill() {
	if len(f.Prefill) == 0 {
		return
	}
	info, total := &f.Deployment.Fit, f.prefillTotal()
	info.MaxPromptTokens = max(info.MaxPromptTokens, f.longest)
	n, things := f.timed()
	rate := int64(math.Round(stats.Significant(f.rate(), estimate.Digits)))
	f.Note("In the log, %s %s prefilled %s tok/s on a rank over %s.",
		units.Count(n), things, units.Count(rate), spanOf(total.seconds))
}

// spanOf words a time, which a garbled log may make too long for a Duration.
func spanOf(seconds float64) string {
	const most = 1e9
	return units.Duration(time.Duration(min(seconds, most) * float64(time.Second)))
}
