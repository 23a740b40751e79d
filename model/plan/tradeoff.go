package plan

import (
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

// LimitCurve is a trade-off for a time-out or a limit on tokens.
type LimitCurve struct {
	Key string
	// Values are for people to read, one for each of Points, whose own limits are not set.
	Values []string
	Points []LimitPoint
}

// tradeOff runs the winner with other values of its limit on requests.
func (f *findings) tradeOff() []LimitPoint {
	values := f.around(f.limit)
	if f.withholdsLimit() && f.limit.Get(f.winner.Deployment) == 0 {
		values = []float64{0} // others would be as wrong as advice
	}
	points := f.pointsAt(f.limit, values)
	for i, value := range values {
		points[i].Limit = int(value)
	}
	return points
}

// otherLimits does the same for each further limit that the advice sets in the engine.
func (f *findings) otherLimits() (curves []LimitCurve) {
	if !f.allBounds {
		return nil
	}
	d := f.winner.Deployment
	for _, l := range f.Limits(d, &f.Overload.Reference) {
		if l.Key == f.limit.Key || l.InFront() || l.Get(d) == 0 || !f.changes(l.Key) {
			continue
		}
		values := f.around(l)
		curve := LimitCurve{Key: l.Key, Points: f.pointsAt(l, values)}
		for _, value := range values {
			curve.Values = append(curve.Values, f.describeSetting(l.Key, l.With(d, value)))
		}
		curves = append(curves, curve)
	}
	return curves
}

// around lists values of a limit from a quarter of the advised one to four times it, the present one, and 0 last.
func (f *findings) around(l lever.Limit) []float64 {
	const rounding = 1e-9
	grains := func(value float64) float64 { return math.Floor(value/l.Grain+rounding) * l.Grain }
	centre := l.Get(f.winner.Deployment)
	if centre == 0 {
		centre = max(l.Grain, grains(l.Guess))
	}
	justAbove := centre + max(l.Grain, grains(centre/4))
	values := []float64{grains(centre / 4), grains(centre / 2), centre, justAbove, centre * 2, centre * 4}
	values = slices.DeleteFunc(append(values, l.Get(f.Present)), func(value float64) bool { return value == 0 })
	slices.Sort(values)
	return append(slices.Compact(values), 0)
}

func (f *findings) pointsAt(l lever.Limit, values []float64) []LimitPoint {
	advised, present := l.Get(f.winner.Deployment), l.Get(f.Present)
	points := make([]LimitPoint, len(values))
	parallel.For(len(values), func(i int) {
		value, c := values[i], f.winner
		if value != advised {
			c = f.Of(l.With(f.winner.Deployment, value))
		}
		s, stress := &c.Own().Summary, c.Stress()
		points[i] = LimitPoint{
			TTFTP50S: s.TTFT.P50, TTFTP99S: s.TTFT.P99,
			RejectedRate: s.RejectedRate, AbandonedRate: s.AbandonedRate, Goodput: s.Final.Goodput,
			OverloadGoodput: stress.Summary.Final.Goodput, Current: value == present, Advised: value == advised,
		}
		if !stress.Sheds() {
			return
		}
		points[i].OverloadTTFTP99S = stress.Summary.TTFT.P99
		if f.searches() && (f.allBounds || value == advised) {
			if bound := c.Bound(f.Full); bound.Target == f.winner.Bound(f.Full).Target {
				points[i].BoundS = bound.Seconds()
			}
		}
	})
	return points
}
