package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/hitrate"
	"github.com/spillway-llm/spillway/model/internal/variant"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// mostRequests bounds the scenario, which is simulated whole about ten times.
	mostRequests = 10_000_000
	mostSurvive  = 100

	// mostOptions are shown. Each is simulated whole about wholeRuns times, within optionBudget requests for all.
	mostOptions  = 5
	wholeRuns    = 8
	optionBudget = 4_000_000
	// A fleet that costs over tooDear times the best is no option, and one over farBehind is not simulated whole.
	tooDear, farBehind = 2, 1.5
)

// Options adjust [Size]. The zero value is ready to use.
type Options struct {
	// Survive is how many replicas of each pool may be lost at the peak.
	Survive int
	// Vary gives deployment keys to try each value of, which the search then leaves alone. The key growth gives the
	// sizes of [Sizing.Growth] instead.
	Vary []plan.Axis
	// Prices are for a GPU-hour, by the name of the GPU. Others have the deployment's price.
	Prices map[string]float64
	// Autoscale asks for [Sizing.Autoscaler]. Match holds the labels that choose the fleet's series in its query.
	Autoscale bool
	Match     map[string]string
	// Progress, if set, is told each step as it starts.
	Progress func(step string)
}

// sizer holds what all the searches of one sizing share. Its evaluator keeps the first error, so only Size looks.
type sizer struct {
	*evaluate.Evaluator
	Options
	maker variant.Maker
	given *deploy.Deployment // with its price
	// cost is for an hour or, unless all have a price, in GPUs.
	cost    func(*deploy.Deployment) float64
	traffic *traffic
	// Kinds of fleet are compared on sample, which is whole unless the scenario is large.
	whole, sample *bench
	curve         hitrate.Curve // of the sample
	ruledOut      []RuledOut
	passedOver    []Choice
}

// Size finds the cheapest fleets that meet the SLO of s, starting from what d says of one server. An SLO that no
// fleet can meet is not an error: see [Sizing.Feasible]. Errors are faults in the arguments, or the context's.
func Size(ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, opt Options) (*Sizing, error) {
	if err := check(s, d, opt); err != nil {
		return nil, err
	}
	z := &sizer{Evaluator: evaluate.New(ctx), Options: opt, ruledOut: []RuledOut{}}
	z.begin("measuring the traffic")
	layouts, err := z.prepare(s, d)
	if err != nil {
		return nil, err
	}
	var fleets []*fleet
	if len(layouts) > 0 {
		if fleets = z.find(layouts); len(fleets) == 0 && z.dropMargin() {
			fleets = z.find(layouts)
		}
	}
	result := z.conclude(fleets)
	if err := z.Err(); err != nil {
		return nil, err
	}
	return result, nil
}

func (z *sizer) begin(step string) {
	if z.Progress != nil {
		z.Progress(step)
	}
}

func check(s *scenarios.Scenario, d *deploy.Deployment, opt Options) error {
	switch {
	case d.Prefill.TokensPerS <= 0:
		return errors.New("size needs the prefill rate: give --deployment, or --set prefill.tokens_per_s=N")
	case !slo.Any(s):
		return errors.New("the scenario has no SLO to size a fleet for: add one, such as --set slo.ttft_p99=5s")
	case s.Size() > mostRequests:
		return errTooLarge
	case opt.Survive < 0 || opt.Survive > mostSurvive:
		return fmt.Errorf("--survive %d: choose from 0 to %d", opt.Survive, mostSurvive)
	case opt.Autoscale:
		return checkAutoscale(d, opt.Match)
	}
	return nil
}

var errTooLarge = fmt.Errorf("the scenario has over %s requests, the most that size takes: "+
	"keep to its busiest hours, or lower growth and multiply the answer", units.Count(mostRequests))

// prepare measures the traffic, and returns the kinds of fleet that are worth a search.
func (z *sizer) prepare(s *scenarios.Scenario, d *deploy.Deployment) (layouts []*layout, err error) {
	z.maker, z.given = variant.Maker{Given: d, Prices: z.Prices}, d.Clone()
	z.given.PricePerGPUHour = cmp.Or(z.Prices[d.GPU], d.PricePerGPUHour)
	variants, err := z.variants(s, d)
	if err = cmp.Or(err, z.maker.Check()); err != nil {
		return nil, err
	}
	if z.traffic, err = measureTraffic(z.Evaluator, s, d); err != nil {
		return nil, err
	}
	z.whole = z.newBench(s, z.traffic.requests)
	z.sample = z.sampleOf(z.whole, d)
	if layouts = z.layouts(variants); len(layouts) > 0 {
		z.curve, err = hitrate.Replay(z.Context(), z.sample.Scenario)
	}
	var bases []*deploy.Deployment
	for _, l := range layouts {
		bases = append(bases, l.base)
	}
	z.cost = variant.Costs(bases)
	return layouts, cmp.Or(z.Err(), err)
}

// dropMargin asks from now on only that the scenario's own draw passes. It reports whether that is less than before.
func (z *sizer) dropMargin() bool {
	z.whole, z.sample = z.whole.withoutMargin(), z.sample.withoutMargin()
	if z.sample.Scenario == z.whole.Scenario {
		z.sample = z.whole
	}
	return z.Err() == nil
}

// find returns the best few fleets, the cheapest first.
func (z *sizer) find(layouts []*layout) []*fleet {
	z.begin("comparing " + countOf(len(layouts), "kind") + " of fleet")
	found := make([][]*fleet, len(layouts))
	parallel.For(len(layouts), func(i int) { found[i] = z.search(layouts[i]) })
	fleets := z.ranked(slices.Concat(found...))

	z.begin("confirming the best")
	// One that rests on what was measured stays, for those who will not rely on the rest.
	measured := slices.IndexFunc(fleets, func(f *fleet) bool {
		return f.d.Fit.EstimatedFrom == "" && z.inPresentMode(f.layout)
	})
	fleets = z.shortlist(fleets, mostOptions, tooDear, measured)
	parallel.For(len(fleets), func(i int) { z.settle(fleets[i]) })
	fleets = z.ranked(fleets)
	if z.sample != z.whole {
		fleets = z.shortlist(fleets, max(1, int(optionBudget/wholeRuns/z.whole.Size)), farBehind, 0)
		for _, f := range fleets { // one at a time, as each takes much memory
			z.begin("confirming " + z.describe(f.layout, f.d) + " on the whole scenario")
			z.confirmWhole(f)
		}
		fleets = z.ranked(fleets)
	}
	for i, l := range layouts {
		l.served = slices.ContainsFunc(found[i], func(f *fleet) bool { return f.d != nil })
	}
	z.explainFailures(layouts, len(fleets) > 0)
	return fleets
}

// ranked drops the fleets that failed or are alike, and puts the cheapest first. Of equals the plainest wins.
func (z *sizer) ranked(fleets []*fleet) []*fleet {
	fleets = slices.DeleteFunc(slices.Clone(fleets), func(f *fleet) bool { return f.d == nil })
	slices.SortStableFunc(fleets, func(a, b *fleet) int {
		return cmp.Or(cmp.Compare(z.costOf(a), z.costOf(b)), cmp.Compare(a.novelty(), b.novelty()))
	})
	var kept []*fleet
	for _, f := range fleets {
		outdone := func(better *fleet) bool { return better.layout == f.layout && z.costOf(better) == z.costOf(f) }
		if !slices.ContainsFunc(kept, outdone) {
			kept = append(kept, f)
		}
	}
	return kept
}

// shortlist keeps the first so many that cost at most so many times the best, the one at the index also, and the
// first that an autoscaler could scale. It says why the rest go.
func (z *sizer) shortlist(fleets []*fleet, most int, within float64, also int) (kept []*fleet) {
	scalable := slices.IndexFunc(fleets, (*fleet).scalable)
	for i, f := range fleets {
		times := z.costOf(f) / z.costOf(fleets[0])
		if i < most && times <= within || i == also || i == scalable && z.Autoscale {
			kept = append(kept, f)
			continue
		}
		where := ""
		if z.sample != z.whole {
			where = "on a sample of the scenario "
		}
		z.ruleOutFleet(f, "%sit costs %.3g times as much as the best", where, times)
	}
	return kept
}

func (z *sizer) costOf(f *fleet) float64 { return z.cost(f.bench.withSpares(f.d)) }
