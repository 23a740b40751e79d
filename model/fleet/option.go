package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/flags"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/internal/variant"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	million = 1e6

	// intervalDraws is the fewest that have a 5th and a 95th percentile. They may cost up to intervalBudget requests.
	intervalDraws  = 19
	intervalBudget = 120_000
)

func billOf(d *deploy.Deployment) Bill {
	return Bill{
		GPUs: d.GPUs(), CostPerHour: variant.Money(d, d.CostPerHour()),
		CostPerMonth: variant.Money(d, units.HoursInMonth*d.CostPerHour()),
	}
}

// sketch describes d, a fleet of the kind of f with its spares. Unless it is to be spared that, it has the prediction
// for the bench of f.
func (z *sizer) sketch(f *fleet, d *deploy.Deployment, unpredicted bool) Option {
	o := Option{
		Name: z.describe(f.layout, d), Set: z.overrides(f, d), Replicas: total(d), Bill: billOf(d),
		Saving: 1 - float64(d.GPUs())/float64(z.given.GPUs()), Flags: z.flags(f, d), Steps: z.steps(d),
		EstimatedHardware: d.Fit.EstimatedFrom != "",
	}
	if d.Mode == deploy.PD {
		o.Replicas, o.DecodeReplicas = d.Replicas, d.Decode.Replicas
	}
	if now := z.given.CostPerHour(); now > 0 {
		o.Saving = 1 - d.CostPerHour()/now
	}
	if o.EstimatedHardware {
		o.Measure = d.MeasuringCommand()
	}
	if unpredicted {
		return o
	}
	o.Predicted = f.bench.of(d).own().Summary
	spent := d.CostPerHour() * o.Predicted.Duration / 3600
	perMillion := func(tokens int) *float64 { return variant.Money(d, million*spent/float64(max(tokens, 1))) }
	o.CostPerMillionTokens = perMillion(o.Predicted.PromptTokens + o.Predicted.OutputTokens)
	o.CostPerMillionOutputTokens = perMillion(o.Predicted.OutputTokens)
	return o
}

// option describes a fleet that has been confirmed. The clause says what the next smaller one would miss.
func (z *sizer) option(f *fleet) (o Option, clause string) {
	d := f.bench.withSpares(f.d)
	o = z.sketch(f, d, false)
	o.Confirmed, o.Warnings = f.bench.of(f.d).proof().Confirmation, z.warningsOf(f, d, f.bench.of(d).own().Result)
	o.Decided, clause = f.decided()
	return o, clause
}

// overrides always states the replicas, so that the list says what the fleet is.
func (z *sizer) overrides(f *fleet, d *deploy.Deployment) []string {
	replicas := fmt.Sprintf("replicas=%d", d.Replicas)
	changes := slices.DeleteFunc(deploy.Diff(f.base, d), func(set string) bool { return set == replicas })
	keyOf := func(set string) string { return strings.ToLower(set[:strings.IndexByte(set, '=')]) }
	kept := slices.DeleteFunc(slices.Clone(f.sets), func(set string) bool {
		return slices.ContainsFunc(changes, func(change string) bool { return keyOf(change) == keyOf(set) })
	})
	return slices.Concat(kept, []string{replicas}, changes)
}

func (z *sizer) flags(f *fleet, d *deploy.Deployment) plan.Flags {
	change := flags.Change{
		Scenario: f.bench.Scenario, Given: z.given, Advised: d, Tier: f.tier, TierSteps: f.cacheSteps(),
	}
	return flags.Write(change.WithVariedTier()).Flags
}

// steps says what no flag does.
func (z *sizer) steps(d *deploy.Deployment) []string {
	on := ""
	if d.GPU != "" {
		on = " on " + d.GPU
	}
	start := fmt.Sprintf("Run %s of %s%s", countOf(d.Replicas, "replica"), countOf(d.ServerGPUs(), "GPU"), on)
	if d.Mode != deploy.PD {
		if total(d) > d.Replicas {
			start += ", for the streams that have none of their own"
		}
		return []string{start + "."}
	}
	steps := []string{fmt.Sprintf("Run %s and %s%s.",
		countOf(d.Replicas, "prefill server"), countOf(d.Decode.Replicas, "decode server"), on)}
	if z.given.Mode != deploy.PD {
		steps = append(steps, "Give the router the address of each with --prefill or --decode. "+
			"The server flags are for the prefill servers, and decode servers take no host cache.")
	}
	return steps
}

func (z *sizer) warningsOf(f *fleet, d *deploy.Deployment, own *sim.Result) []record.Warning {
	w := append([]record.Warning{}, sim.Caveats(d, own)...)
	if steps := f.cacheSteps(); steps > 0 {
		w = append(w, f.tier.Warnings(steps)...)
	}
	w = append(w, f.assumed...)
	if lever.IsOpen(d) && len(f.bench.Targets.Waits()) > 0 {
		w = append(w, warn.NoLimit.Newf("nothing bounds this fleet's queues, so beyond its load TTFT grows until "+
			"clients give up: plan, with the same overrides, weighs the limits that would cost some of this scenario"))
	}
	return w
}

func (z *sizer) interval(f *fleet) *sim.Interval {
	if f.bench.Size*intervalDraws > intervalBudget {
		return nil
	}
	options := sim.PredictOptions{Replications: intervalDraws}
	prediction, err := sim.Predict(z.Context(), f.bench.Scenario, f.bench.withSpares(f.d), options)
	if err != nil {
		z.Fail(err)
		return nil
	}
	return &prediction.Interval
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return units.Count(n) + " " + noun + "s"
}
