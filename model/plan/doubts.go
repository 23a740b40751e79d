package plan

import (
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

const (
	// wideError is an uncertainty of a cost at which a fit is as good as poor. It is where a poor one begins.
	wideError = 0.25

	// An unknown cost decides the advice if a usual value of it moves goodput by decidingShare, or takes a latency
	// in overload to decidingRatio times its target.
	decidingShare = 0.05
	decidingRatio = 1.1

	// Usual values: a large model's decode step, the slots that engines give themselves at least, and how many times
	// faster than prefill a slow link loads KV from the host.
	usualStep       = 20 * time.Millisecond
	usualPerRequest = 100 * time.Microsecond
	usualSlots      = 256
	slowLoadFactor  = 5
)

const measureIt = "Measure the server with spillway plan --url, or fit a run of this load."

// doubt is a reason not to rely on a plan, and the measurement that would settle it. Both are sentences.
type doubt struct {
	code        warn.Code
	why, settle string
}

// describeDoubts gives each reason, and each measurement after the last reason that it would settle.
func describeDoubts(doubts []doubt) (texts []string) {
	for i, d := range doubts {
		texts = append(texts, d.why)
		if i == len(doubts)-1 || d.settle != doubts[i+1].settle {
			texts = append(texts, d.settle)
		}
	}
	return texts
}

func (f *findings) doubts(measured *record.Summary) (doubts []doubt) {
	for _, find := range []func() (doubt, bool){
		f.doubtFit, f.doubtHardware,
		func() (doubt, bool) { return f.doubtReplay(measured) },
		f.doubtDecode, f.doubtRoom, f.doubtHostLoad, f.doubtTierSize,
	} {
		if d, found := find(); found {
			doubts = append(doubts, d)
		}
	}
	return doubts
}

func (f *findings) doubtFit() (doubt, bool) {
	fit := &f.given.Fit
	d := doubt{code: warn.PoorFit, settle: "Run this scenario on the server, at its own load and at twice that, " +
		"and fit those runs, giving the settings that you know."}
	switch {
	case fit.Quality == deploy.PoorFit:
		d.why = "The deployment comes from a poor fit."
	case fit.PrefillError > wideError:
		d.why = "The fit knows the cost of prefill only to within " + units.Share(fit.PrefillError) + "."
	}
	return d, d.why != ""
}

func (f *findings) doubtHardware() (doubt, bool) {
	from := f.given.Fit.EstimatedFrom
	return doubt{
		warn.EstimatedHardware, "The costs are an estimate from those on " + from + ".",
		"Start one such server, and measure it with " + f.given.MeasuringCommand() + ".",
	}, from != ""
}

func (f *findings) doubtReplay(measured *record.Summary) (doubt, bool) {
	if measured == nil {
		return doubt{}, false
	}
	miss := slo.Mismatch(measured, &f.current.Summary, f.Targets.Waits().Tightest())
	return doubt{
		warn.ReplayMisses, miss,
		"Check that the deployment has the settings of that run, with --launch, or measure it with spillway fit --url.",
	}, miss != ""
}

func (f *findings) doubtDecode() (doubt, bool) {
	if lever.HasDecodeCost(f.given) || f.OutputTokens <= 1 {
		return doubt{}, false
	}
	const unknown = "The cost of decoding is unknown"
	d := doubt{code: warn.CostUnknown, settle: "Set decode.step and decode.per_request. " + measureIt}
	switch {
	case f.withholdsLimit() && f.searches():
		d.why = unknown + ", and a limit on requests in flight rests on it, so none is advised."
	case f.Targets.OnDecode():
		d.why = unknown + ", and the SLO has a target on it."
	default:
		if effect := f.effectOf(func(d *deploy.Deployment) {
			d.Decode.Step, d.Decode.PerRequest = usualStep, usualPerRequest
		}); effect != "" {
			d.why = fmt.Sprintf("%s, and with a usual step of %s %s.", unknown, units.Duration(usualStep), effect)
		}
	}
	return d, d.why != ""
}

// doubtRoom is for a server on which nothing is known to bound a batch.
func (f *findings) doubtRoom() (doubt, bool) {
	d := f.winner.Deployment
	if !lever.HasDecodeCost(d) || lever.SlotsOf(d) > 0 || d.KV.DeviceTokens+d.Decode.DeviceTokens > 0 {
		return doubt{}, false
	}
	effect := f.effectOf(func(d *deploy.Deployment) { d.MaxRunningRequests = usualSlots })
	return doubt{
		warn.CostUnknown,
		fmt.Sprintf("Neither the slots nor the KV pool are known, and with a usual %d slots %s.", usualSlots, effect),
		"Set max_running_requests and kv.device_tokens from the server's start-up log.",
	}, effect != ""
}

func (f *findings) doubtHostLoad() (doubt, bool) {
	if !f.changes(lever.HostCache) || f.given.HiCache.LoadTokensPerS > 0 {
		return doubt{}, false
	}
	effect := f.effectOf(func(d *deploy.Deployment) {
		d.HiCache.LoadTokensPerS = slowLoadFactor * d.Prefill.TokensPerS
	})
	return doubt{
		warn.CostUnknown, "The cost of loading KV from the host is unknown, and over a slow link " + effect + ".",
		"Turn the cache on, run this scenario, and fit that run.",
	}, effect != ""
}

func (f *findings) doubtTierSize() (doubt, bool) {
	return doubt{
		warn.CostUnknown, "The size of the server's host cache in tokens is unknown, so it is simulated without one.",
		"Set kv.device_tokens, and model or kv.bytes_per_token.",
	}, f.cache.Reason == hosttier.SizeUnknown
}

// effectOf says how the advice fails if an unknown has a usual value. It is empty if the advice still stands.
func (f *findings) effectOf(assume func(*deploy.Deployment)) string {
	assumed := func(c *choose.Candidate) *choose.Candidate {
		d := c.Clone()
		assume(d)
		return f.Of(d)
	}
	advised, present := assumed(f.winner), assumed(f.Now)
	goodput := advised.Goodput(ownDraws)
	switch {
	case goodput < present.Goodput(ownDraws)-choose.GoodputNoise:
		return fmt.Sprintf("these settings would serve %s of requests in time, against %s now",
			units.Share(goodput), units.Share(present.Goodput(ownDraws)))
	case goodput < f.winner.Goodput(ownDraws)-decidingShare:
		return "goodput would be " + units.Share(goodput)
	case f.Meets(f.winner) && !f.Meets(advised):
		return "the SLO would be missed"
	}
	if bound := advised.Bound(ownDraws); f.keeps() && bound.Ratio > decidingRatio {
		return fmt.Sprintf("%s would reach %s in overload",
			evaluate.NameOf(bound.Target.Statistic), seconds(bound.Seconds()))
	}
	return ""
}
