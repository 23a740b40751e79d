// Package search finds where a costly test turns from true to false, in few calls.
package search

import (
	"math"
	"strconv"
)

// Span is a range of whole numbers to search, with a place to start.
type Span struct {
	Low, High int
	// Guess is tried first, and Step is the first stride away from it.
	Guess, Step int
	// Tolerance ends Largest once the answer is known to within this share of itself.
	Tolerance float64
}

// Largest returns the largest n in the span for which ok holds, or Low-1 if it holds for none. It assumes that ok
// turns false once, but returns only a value that it has tried.
//
// It moves from the guess in strides that double until it has seen both answers, and then bisects. A good guess so
// costs two calls, and a bad one twice the calls of plain bisection.
func (s Span) Largest(ok func(n int) bool) int {
	good, bad := s.Low-1, s.High+1
	n := min(max(s.Guess, s.Low), s.High)
	for stride := max(s.Step, 1); good+1 < bad; stride *= 2 {
		if ok(n) {
			good = n
		} else {
			bad = n
		}
		switch {
		case bad > s.High: // none has failed yet
			n = min(n+stride, s.High)
		case good < s.Low: // none has held yet
			n = max(n-stride, s.Low)
		case float64(bad-good) <= s.Tolerance*float64(good):
			return good
		default:
			n = (good + bad) / 2
		}
	}
	return good
}

// Smallest is the mirror of Largest, and exact. It returns High+1 if ok holds for none.
func (s Span) Smallest(ok func(n int) bool) int {
	s.Tolerance = 0
	return s.Largest(func(n int) bool { return !ok(n) }) + 1
}

// The round numbers are those with two significant figures. They are indexed from 0.0001 up, so that a search over
// whole numbers yields values that are worth printing.
const (
	firstLead     = 10 // of the figures 10 to 99
	perDecade     = 90
	firstExponent = -5
)

// RoundValue returns the round number with that index.
func RoundValue(index int) float64 {
	lead := firstLead + index%perDecade
	exponent := firstExponent + index/perDecade
	// Parsing gives the float that prints as these figures, which multiplying may not.
	v, _ := strconv.ParseFloat(strconv.Itoa(lead)+"e"+strconv.Itoa(exponent), 64)
	return v
}

// RoundIndex returns the index of the first round number that is at least v.
func RoundIndex(v float64) int {
	if math.IsNaN(v) || v <= RoundValue(0) {
		return 0
	}
	const slack = 1e-9 // so that a round number is its own answer
	exponent := math.Floor(math.Log10(v)) - 1
	lead := math.Ceil(v/math.Pow(10, exponent) - slack)
	return (int(exponent)-firstExponent)*perDecade + int(lead) - firstLead
}
