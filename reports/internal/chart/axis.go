package chart

import (
	"math"

	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Axis is numeric and starts at zero, unless it has labels or is logarithmic.
type Axis struct {
	Name   string   // with its unit
	Labels []string // categories, at positions 0, 1, 2…
	Log    bool
	Whole  bool    // it counts things, so ticks are whole numbers
	Reach  float64 // it extends at least this far

	// Set by fit.
	min, max float64
	ticks    []float64
}

const (
	mostSteps     = 7 // between ticks; more would crowd a phone
	mostLaneSteps = 3
	longestLabel  = 16 // characters
	// rounding keeps 0.3, which is a hair over three steps of 0.1, from taking a fourth.
	rounding = 1e-9
	// placeDigits of a position are finer than any zoom shows, and drop what floating point adds.
	placeDigits = 6
)

// extent is the range of the positive values seen.
type extent struct{ low, high float64 }

func newExtent() extent { return extent{low: math.Inf(1)} }

func (e *extent) include(v float64) {
	if v > 0 && !math.IsInf(v, 0) {
		e.low, e.high = min(e.low, v), max(e.high, v)
	}
}

func (a *Axis) fit(e extent, steps float64) {
	e.include(a.Reach)
	if e.high == 0 {
		e = extent{1, 1}
	}
	switch {
	case a.Labels != nil:
		a.ticks = make([]float64, len(a.Labels))
		for i := range a.ticks {
			a.ticks[i] = float64(i)
		}
		a.min, a.max = -0.5, float64(len(a.Labels))-0.5
		return
	case a.Log:
		a.ticks = powersOfTen(e)
	default:
		a.ticks = roundTicks(e.high, steps, a.Whole)
	}
	a.min, a.max = a.ticks[0], a.ticks[len(a.ticks)-1]
}

// powersOfTen returns at least two, from below e to above it.
func powersOfTen(e extent) (ticks []float64) {
	first := math.Floor(math.Log10(e.low))
	last := max(first+1, math.Ceil(math.Log10(e.high)))
	for power := first; power <= last; power++ {
		ticks = append(ticks, math.Pow(10, power))
	}
	return ticks
}

// roundTicks go in round steps from zero until they reach high.
func roundTicks(high, steps float64, whole bool) (ticks []float64) {
	step := RoundStep(high / steps)
	if whole {
		step = max(step, 1)
	}
	for i := 0.0; i <= math.Ceil(high/step-rounding); i++ {
		ticks = append(ticks, text.Significant(i*step, placeDigits))
	}
	return ticks
}

// RoundStep returns the smallest of 1, 2, 5, 10, 20… (or a tenth of these, and so on) that is at least v.
func RoundStep(v float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(v)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*unit >= v*(1-rounding) {
			return multiple * unit
		}
	}
	return 10 * unit
}

// position is how far along the axis v lies, from 0 to 1.
func (a *Axis) position(v float64) float64 {
	if a.Log {
		return math.Log(max(v, a.min)/a.min) / math.Log(a.max/a.min)
	}
	return (v - a.min) / (a.max - a.min)
}

// label is the text of a tick. The page's charts.js shortens large numbers in the same way.
func (a *Axis) label(tick float64) string {
	switch {
	case a.Labels != nil:
		return text.Shorten(a.Labels[int(tick)], longestLabel)
	case tick >= 1e6:
		return text.Figure(tick/1e6) + "M"
	case tick >= 1e3 && a.max >= 1e4:
		return text.Figure(tick/1e3) + "K"
	}
	return text.Figure(tick)
}

// widestLabel is in pixels.
func (a *Axis) widestLabel() int {
	widest := 0
	for _, tick := range a.ticks {
		widest = max(widest, text.Columns(a.label(tick)))
	}
	return widest * charWidth
}
