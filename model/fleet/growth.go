package fleet

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/search"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/plan"
)

const (
	// A size of growth is simulated if it has up to so many requests; one that was asked for, ten times that.
	mostGrownRequests = 50_000
	mostGrowths       = 20
	// fewestRequests can still show a miss.
	fewestRequests = 30
)

// usualGrowths are multiples of the scenario's own.
var usualGrowths = []float64{1, 1.5, 2, 4}

func growthsOf(axis plan.Axis) (growths []float64, err error) {
	const most = 100_000
	for _, value := range axis.Values {
		growth, err := units.ParseNumber(value)
		if err != nil || growth <= 0 || growth > most || len(axis.Values) > mostGrowths {
			return nil, errors.New("give up to 20 numbers above 0 and up to 100,000, such as 2,5,10")
		}
		growths = append(growths, growth)
	}
	return growths, nil
}

// growth sizes the kind of the best fleet for other numbers of users.
func (z *sizer) growth(best *fleet) (points []GrowthPoint, choices []Choice) {
	own, budget := growthOf(z.whole.Scenario), float64(mostGrownRequests)
	var growths []float64
	for _, times := range usualGrowths {
		growths = append(growths, own*times)
	}
	if i := slices.IndexFunc(z.Vary, func(a plan.Axis) bool { return strings.EqualFold(a.Key, growthKey) }); i >= 0 {
		growths, _ = growthsOf(z.Vary[i])
		growths, budget = slices.Compact(slices.Sorted(slices.Values(append(growths, own)))), 10*budget
	}

	fleets := make([]*deploy.Deployment, len(growths))
	sketches := make([]*Option, len(growths))
	simulated := func(i int) bool { return growths[i] == own || z.whole.Size*growths[i]/own <= budget }
	parallel.For(len(growths), func(i int) {
		i = len(growths) - 1 - i // the longest first
		switch times := growths[i] / own; {
		case times == 1:
			fleets[i] = best.d
		case simulated(i):
			f := &fleet{layout: best.layout, bench: z.grown(z.whole, times)}
			// A larger fleet pools its load better.
			const economy = 0.9
			guess := min(int(float64(total(best.d))*math.Pow(times, economy)), best.d.MostReplicas())
			fleets[i] = f.least(withTotal(best.ample, guess), f.bench.holds, closeGuess)
			if f.d = fleets[i]; f.d != nil {
				sketches[i] = new(z.sketch(f, f.bench.withSpares(f.d), false))
			}
		}
	})

	points = make([]GrowthPoint, len(growths))
	last := slices.Index(growths, own)
	for i, d := range fleets {
		points[i] = GrowthPoint{Growth: growths[i], Simulated: simulated(i)}
		switch {
		case d != nil && growths[i] > own:
			last = i
		case !simulated(i):
			d = withTotal(fleets[last], int(math.Ceil(float64(total(fleets[last]))*growths[i]/growths[last])))
		}
		if d != nil {
			d = z.whole.withSpares(d)
			points[i].Replicas, points[i].Bill = total(d), billOf(d)
		}
		c := z.choiceOf(best.layout, best.asItIs)
		if c.Growth, c.Fleet = growths[i], sketches[i]; d != nil && !simulated(i) {
			c.Fleet = new(z.sketch(best, d, true))
		}
		choices = append(choices, c)
	}
	return points, choices
}

// present judges the deployment as it was given, and finds how many users it serves. Needed is the replicas that the
// scenario takes, or 0.
func (z *sizer) present(needed int) Present {
	l := &layout{base: z.given}
	p := Present{Name: z.describe(l, z.given), Bill: billOf(z.given)}
	if _, err := z.given.EngineConfig(); err != nil {
		return p
	}
	b, core := z.whole, plus(z.given, -z.Survive)
	var own evaluate.Score
	switch hopeless := 4*total(z.given) < needed; {
	case b.Size <= wholeUpTo:
		own = b.Undergo(z.given, evaluate.Ordeal{Whole: true})
	case hopeless:
		own.Result = &sim.Result{}
	default:
		own = b.of(z.given).own()
	}
	if own.Summary.Requests > 0 {
		p.Predicted = &own.Summary
	}
	if slices.Min(pointedTo(pools(core))) < 1 || needed == 0 {
		return p
	}
	p.MeetsSLO = b.passes(own) && b.holds(core)
	p.MaxGrowth, p.GrowthOpen = z.maxGrowth(core, p.MeetsSLO, float64(total(core))/float64(needed))
	return p
}

func pointedTo(counts []*int) (values []int) {
	for _, n := range counts {
		values = append(values, *n)
	}
	return values
}

// maxGrowth searches on the sample's stretch of time. It agrees with the verdict on the scenario itself.
func (z *sizer) maxGrowth(d *deploy.Deployment, meets bool, likelyTimes float64) (growth float64, open bool) {
	const mostTimes, budget = 1000, 10 * sampleRequests
	own, sampled := growthOf(z.whole.Scenario), growthOf(z.sample.Scenario)
	span := search.Span{
		Low:   search.RoundIndex(sampled * fewestRequests / z.sample.Size),
		High:  search.RoundIndex(min(sampled*budget/z.sample.Size, own*mostTimes)),
		Guess: search.RoundIndex(own * likelyTimes), Step: 4,
	}
	if at := search.RoundIndex(own); meets {
		span.Low = at + 1
	} else {
		span.High = min(span.High, at-1)
	}
	best := span.Largest(func(i int) bool {
		b := z.grown(z.sample, search.RoundValue(i)/sampled)
		return b.likely(d) && (b.Size > sampleRequests || b.holds(d))
	})
	switch {
	case best >= span.Low:
		return search.RoundValue(best), best == span.High && (meets || search.RoundValue(best+1) < own)
	case meets:
		return own, span.Low > span.High
	}
	return 0, false
}
