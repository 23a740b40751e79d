package plan

import (
	"math"
	"strconv"
	"sync/atomic"

	"github.com/spillway-llm/spillway/internal/parallel"
)

// span is a range of whole numbers to search, with a place to start.
type span struct {
	low, high   int
	guess, step int
	// tolerance ends the search once the answer is known to within this share of itself.
	tolerance float64
}

// largest returns the largest n in the span for which ok holds, or low-1 if it
// holds for none. It assumes that ok turns false once, but returns only a value
// that it has tried. It gallops from the guess, so a good one costs two calls.
func (s span) largest(ok func(n int) bool) int {
	good, bad := s.low-1, s.high+1
	n, step := min(max(s.guess, s.low), s.high), max(s.step, 1)
	for good+1 < bad {
		if ok(n) {
			good = n
		} else {
			bad = n
		}
		switch {
		case bad > s.high:
			n = min(n+step, s.high)
		case good < s.low:
			n = max(n-step, s.low)
		case float64(bad-good) <= s.tolerance*float64(good):
			return good
		default:
			n = (good + bad) / 2
		}
		step *= 2
	}
	return good
}

// smallest is the mirror of largest. It returns high+1 if ok holds for none.
func (s span) smallest(ok func(n int) bool) int {
	s.tolerance = 0
	return s.largest(func(n int) bool { return !ok(n) }) + 1
}

// The numbers with two significant figures, 90 to a decade, are indexed from
// 0.0001 up, so that a search over whole numbers yields values worth printing.
const (
	perDecade   = 90
	firstDecade = -5
)

func roundValue(index int) float64 {
	v, _ := strconv.ParseFloat(strconv.Itoa(10+index%perDecade)+"e"+strconv.Itoa(index/perDecade+firstDecade), 64)
	return v
}

// roundIndex is the index of the first such number that is at least v.
func roundIndex(v float64) int {
	if !(v > roundValue(0)) {
		return 0
	}
	decade := math.Floor(math.Log10(v)) - 1
	lead := math.Ceil(v/math.Pow(10, decade) - 1e-9)
	return (int(decade)-firstDecade)*perDecade + int(lead) - 10
}

// each calls do(0) to do(n-1) on all cores. Once a call returns false no new
// one starts, and each returns false.
func each(n int, do func(i int) bool) bool {
	var stopped atomic.Bool
	parallel.For(n, func(i int) {
		if !stopped.Load() && !do(i) {
			stopped.Store(true)
		}
	})
	return !stopped.Load()
}
