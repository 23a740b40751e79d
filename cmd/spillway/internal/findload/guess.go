package findload

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

const (
	// mostJump bounds how far a step may go beyond all that was measured.
	mostJump = 8
	// mostDrop is less, since a scenario with a count takes that many times as long.
	mostDrop = 4
	// A step aims a little under the limit, so that it is likely to pass and to be near enough.
	aim = 0.98
	// After so many steps the model has had its chance, and the search bisects.
	modelSteps = 6
	// mostCorrection bounds the factor by which a measured step corrects the model's strain.
	mostCorrection = 2
	// shareSlack gives a limit of 0 a scale: a loss of this share doubles the strain.
	shareSlack = 0.02
	// slight is the strain of a target that shows no sign of the load.
	slight = 0.01
)

// guess is a load to try, and what chose it.
type guess struct {
	load float64
	by   string
}

// guess picks the next load, or reports that the limit has been found.
func (f *search) guess(ctx context.Context) (_ guess, found bool) {
	if f.high <= f.low*precision {
		return guess{}, true
	}
	last := &f.Steps[len(f.Steps)-1]
	limit, known := 0.0, false
	if isNew := last.Load == f.low || last.Load == f.high; isNew && len(f.Steps) < modelSteps {
		limit, known = f.modelledLimit(ctx)
	}
	if !known {
		return guess{rounded(f.middle()), "search"}, false
	}
	if f.Load == f.low && limit <= f.low*precision && f.high <= f.low*nearMiss {
		return guess{}, true
	}
	// Whatever the model says, a step must tell something new.
	// Just inside the precision, its verdict may end the search.
	const inside = 0.99
	load := min(max(limit*aim, f.low*precision*inside), f.high/precision/inside)
	if limit <= f.low*precision { // all that is lacking is a miss
		load = min(f.low*math.Sqrt(precision*nearMiss), f.middle())
	}
	return guess{rounded(load), "model"}, false
}

// middle is the load that bisection would try.
func (f *search) middle() float64 {
	switch {
	case f.low == 0:
		return f.high / 2
	case math.IsInf(f.high, 1):
		return f.low * 2
	}
	return math.Sqrt(f.low * f.high)
}

// rounded keeps three digits, so that the load can be typed.
func rounded(load float64) float64 {
	load, _ = strconv.ParseFloat(strconv.FormatFloat(load, 'g', 3, 64), 64) // it was a number
	return load
}

// modelledLimit fits the steps, and bisects the loads that are still open on that model.
// It is not known if the fit fails, or the model cannot show a target.
func (f *search) modelledLimit(ctx context.Context) (limit float64, known bool) {
	var runs []*record.Run
	for _, step := range f.Steps {
		runs = append(runs, step.Run)
	}
	fitted, err := model.FitContext(ctx, runs, nil)
	if err != nil {
		return 0, false
	}
	known = true
	strainAt := func(load float64) float64 {
		strain, ok := f.predict(ctx, fitted.Deployment, load)
		known = known && ok
		return strain
	}

	// What the model gets wrong at the step nearest to the limit, it is taken to get wrong at the limit.
	nearest := slices.MinFunc(f.Steps, func(a, b Step) int {
		return cmp.Compare(math.Abs(math.Log(a.strain)), math.Abs(math.Log(b.strain)))
	})
	correction := min(max(nearest.strain/strainAt(nearest.Load), 1.0/mostCorrection), mostCorrection)
	if nearest.strain <= slight {
		correction = 1
	}

	low, high := f.low, f.high
	if low == 0 {
		low = high / mostDrop
	} else if math.IsInf(high, 1) {
		high = low * mostJump
	}
	const finest = 1.005
	for known && high > low*finest {
		if middle := math.Sqrt(low * high); strainAt(middle)*correction > 1 {
			high = middle
		} else {
			low = middle
		}
	}
	return low, known
}

// predict returns the strain of the very draw that a step at that load would send.
func (f *search) predict(ctx context.Context, d *model.Deployment, load float64) (strain float64, ok bool) {
	s, err := atLoad(ctx, f.scenario, load)
	if err != nil {
		return 0, false
	}
	result, err := model.SimulateContext(ctx, s, d, model.Trial{Seed: s.Seed})
	if err != nil {
		return 0, false
	}
	verdict := slo.Judge(s, &result.Summary)
	strain, _ = strainOf(verdict)
	unmodelled := func(f slo.Finding) bool { return f.Lack == slo.TooFewTimed }
	return strain, strain > 0 && !slices.ContainsFunc(verdict, unmodelled)
}

// strainOf is the greatest ratio of a figure to its limit, with words for it. A share that is kept counts as
// next to none, as none lost says nothing of how near the limit is.
func strainOf(verdict slo.Verdict) (strain float64, finding string) {
	for _, f := range verdict {
		ratio := ratioOf(f)
		if ratio <= strain {
			continue
		}
		strain = ratio
		switch finding = f.Need(); {
		case f.Key == slo.Served && finding == "":
			finding = "nothing was served"
		case f.Missed || finding == "":
			finding = fmt.Sprintf("%s is %s against %s", f.Label, format(f, f.Value), format(f, f.Limit))
		}
	}
	return strain, finding
}

func ratioOf(f slo.Finding) float64 {
	switch {
	case f.Key == slo.Served:
		return 1 / shareSlack
	case f.Unit == slo.Seconds:
		return max(f.Value/f.Limit, slight)
	case !f.Missed:
		return slight / 2
	case f.Floor:
		return (1 - f.Value + shareSlack) / (1 - f.Limit + shareSlack)
	}
	return (f.Value + shareSlack) / (f.Limit + shareSlack)
}

func format(f slo.Finding, v float64) string {
	if f.Unit == slo.Seconds {
		return units.Seconds(v)
	}
	return units.Share(v)
}
