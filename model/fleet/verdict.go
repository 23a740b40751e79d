package fleet

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/record"
)

// conclude gathers the figures of the fleets that were found, and puts the answer into words.
func (z *sizer) conclude(fleets []*fleet) *Sizing {
	r := &Sizing{
		Trusted: true, Options: make([]Option, len(fleets)), RuledOut: z.ruledOut, Growth: []GrowthPoint{},
		Warnings: []record.Warning{},
	}
	if len(fleets) == 0 {
		r.Present, r.Warnings = z.present(0), append(r.Warnings, z.given.Warnings()...)
		r.Verdict = z.whyNone()
		return r
	}
	z.begin("sizing for growth")
	best, clauses := fleets[0], make([]string, len(fleets))
	var grown []Choice
	jobs := []func(){func() { r.Growth, grown = z.growth(best) }, func() { r.Present = z.present(total(best.d)) }}
	for i, f := range fleets {
		jobs = append(jobs, func() { r.Options[i], clauses[i] = z.option(f) })
	}
	parallel.For(len(jobs), func(i int) { jobs[i]() })
	r.Best, r.Choices = &r.Options[0], z.choices(fleets, r.Options, grown)
	r.Best.Interval = z.interval(best)

	own := best.bench.of(best.bench.withSpares(best.d)).own()
	r.Feasible, r.Warnings = own.Verdict.Passed(), slices.Concat(r.Best.Warnings, z.warnings(fleets, own))
	doubts := z.doubts(best, own)
	if z.Autoscale {
		doubts = append(doubts, z.addAutoscaler(r, fleets)...)
	}
	for _, doubt := range doubts {
		r.Trusted, r.Doubts = false, append(r.Doubts, doubt.Message)
		if !slices.ContainsFunc(r.Warnings, func(w record.Warning) bool { return w.Code == doubt.Code }) {
			r.Warnings = append(r.Warnings, doubt)
		}
	}
	r.Verdict = strings.Join(slices.Concat(r.Doubts, z.answer(r, clauses[0]), z.againstPresent(r)), " ")
	return r
}

// doubts are the reasons not to rely on the best fleet, each with what would settle it.
func (z *sizer) doubts(f *fleet, own evaluate.Score) (doubts []record.Warning) {
	// The slots that engines give themselves at least.
	const usualSlots = 256
	d, p := f.d, f.panel()
	add := func(applies bool, code warn.Code, format string, args ...any) {
		if applies {
			doubts = append(doubts, code.Newf(format, args...))
		}
	}
	add(d.Fit.Quality == deploy.PoorFit, warn.PoorFit,
		"The deployment comes from a poor fit, so this may be far off: run this scenario on one replica, and fit that.")
	add(d.Fit.EstimatedFrom != "", warn.EstimatedHardware,
		"The best fleet is on hardware that was not measured, so its size is an estimate from %s. "+
			"Before you order it, start one such server and fit it.", d.Fit.EstimatedFrom)
	add(p.DecodeIsUnknown() || !lever.HasDecodeCost(d) && p.Targets.OnDecode(), warn.CostUnknown,
		"The cost of decoding is unknown, so the fleet may be far too small: measure it with spillway fit --url.")
	unbounded := d.KV.DeviceTokens == 0
	add(unbounded && lever.SlotsOf(d) == 0 && own.PeakRunning > usualSlots, warn.CostUnknown,
		"This fleet runs up to %s requests on one replica, and neither its slots nor its KV pool are known: "+
			"set max_running_requests and kv.device_tokens.", units.Count(own.PeakRunning))
	add(unbounded && own.Summary.HitRate >= 2*lever.SomeReuse, warn.DeviceTokensUnknown,
		"The size of the KV pool is unknown, so this counts on a hit rate of %s from a cache without end: "+
			"set kv.device_tokens.", units.Share(own.Summary.HitRate))
	add(d.Mode == deploy.PD && z.given.Mode != deploy.PD, warn.TransferAssumed,
		"The best fleet is in PD mode, which was not measured: test one pair of servers before you rely on it.")
	return doubts
}

func (z *sizer) warnings(fleets []*fleet, own evaluate.Score) (w []record.Warning) {
	if unmeasured, lacking := evaluate.Unmeasured(own.Verdict); lacking {
		w = append(w, warn.TargetUnmeasured.Newf("a gate cannot pass this run, as %s", evaluate.Need(unmeasured)))
	}
	if z.whole.careless {
		w = append(w, warn.Marginal.Newf("no fleet meets the SLO on nine draws in ten with the fit's uncertainty, so "+
			"this one has no margin. The targets are about what an idle replica takes: raise them a little"))
	}
	var deployments []*deploy.Deployment
	for _, f := range fleets {
		deployments = append(deployments, f.d)
		// Scripts look for this code at the top, whichever option has it.
		if f.d.Fit.EstimatedFrom != "" && f != fleets[0] {
			if estimate := f.d.Warnings()[0]; !slices.Contains(w, estimate) {
				w = append(w, estimate)
			}
		}
	}
	w = append(w, z.warnOfPeak(fleets[0])...)
	return append(w, z.maker.Unpriced(deployments)...)
}

func (z *sizer) answer(r *Sizing, smallerMisses string) (sentences []string) {
	o := r.Best
	size := countOf(o.Replicas, "replica")
	if o.DecodeReplicas > 0 {
		size = fmt.Sprintf("%s prefill and %s decode servers", units.Count(o.Replicas), units.Count(o.DecodeReplicas))
	}
	meets := "meets the SLO"
	if !r.Feasible {
		meets = "misses no target"
	}
	if z.Survive > 0 {
		meets += fmt.Sprintf(", even if it loses %s at the peak,", countOf(z.Survive, "replica"))
	}
	sentences = append(sentences, fmt.Sprintf("The cheapest fleet that %s has %s on %s (%s).",
		meets, size, countOf(o.GPUs, "GPU"), o.Name))
	if z.Survive > 0 {
		sentences = append(sentences, "That leaves out the requests that a replica holds as it fails.")
	}
	if o.CostPerHour != nil {
		sentences = append(sentences, fmt.Sprintf("It costs %s an hour, %s a month, and %s a million tokens.",
			units.Money(*o.CostPerHour), units.Money(*o.CostPerMonth), units.Money(*o.CostPerMillionTokens)))
	}
	if smallerMisses != "" {
		sentences = append(sentences, "With fewer, "+smallerMisses+".")
	}
	return sentences
}

func (z *sizer) againstPresent(r *Sizing) []string {
	p, saving := &r.Present, r.Best.Saving
	against := "the same as"
	if saving != 0 {
		against = units.Share(math.Abs(saving)) + map[bool]string{true: " less than", false: " more than"}[saving > 0]
	}
	if times := 1 - saving; times >= 2 {
		against = fmt.Sprintf("%.3g times", times)
	}
	standing := "which misses the SLO"
	if p.MeetsSLO {
		standing = "which meets the SLO"
	} else if p.Predicted != nil && z.whole.passes(z.whole.of(z.given).own()) {
		standing = "which meets the SLO with less margin than that"
	}
	sentence := fmt.Sprintf("It takes %s the present fleet of %s, %s", against, countOf(p.GPUs, "GPU"), standing)
	if p.MaxGrowth > 0 {
		atLeast := map[bool]string{true: "at least "}[p.GrowthOpen]
		sentence += fmt.Sprintf(", and holds up to a growth of %s%g", atLeast, p.MaxGrowth)
	}
	return []string{sentence + "."}
}

// explainFailures rules out the layouts of which no size meets the SLO. If none does, it waits for the search that
// has no margin.
func (z *sizer) explainFailures(layouts []*layout, anyFound bool) {
	if !anyFound && !z.whole.careless {
		return
	}
	for _, l := range layouts {
		if l.served {
			continue
		}
		f := &fleet{layout: l, bench: z.sample}
		start := z.promising(f)
		largest := withTotal(start, min(8*total(start), start.MostReplicas()))
		score := z.sample.Undergo(largest, evaluate.Ordeal{Whole: true})
		why := "no size meets it with margin"
		if misses := evaluate.Missed(score.Verdict); len(misses) > 0 {
			why = fmt.Sprintf("with %s, %s", countOf(total(largest), "replica"),
				evaluate.DescribeMiss(misses[0], &score.Summary))
		}
		z.ruleOutLayout(l, "more replicas do not meet the SLO: %s", why)
	}
}

func (z *sizer) whyNone() string {
	if len(z.ruledOut) == 0 {
		return "No fleet of up to " + countOf(z.given.MostReplicas(), "replica") + " meets the SLO."
	}
	i := slices.IndexFunc(z.ruledOut, func(r RuledOut) bool { return r.Name != "PD" })
	first := z.ruledOut[max(i, 0)]
	return fmt.Sprintf("No fleet meets the SLO. On %s, %s. Relax that target, or compare other servers with "+
		"--vary tp=A,B or --vary gpu=A,B.", first.Name, first.Reason)
}
