package trend

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

// Change is a step in a series.
type Change struct {
	At            int     // the first run of the new level
	Before, After float64 // the means on each side, as far as the next change
}

const (
	// changeRisk is the chance of finding a change in a series that has none.
	changeRisk = 0.02
	// The search takes time in the square of the runs for each change, and a chart could not show more.
	mostChanges = 8
)

// Changes cuts a series into steady stretches whose means differ by least or more.
//
// It adds the cut that leaves the smallest residuals, again and again, since a level that came and went shows
// only once both of its ends are cut. Then it takes away the weakest until each passes a t-test. A cut was picked
// from all the places, and so that test's risk is divided among them.
func Changes(values []float64, least float64) (changes []Change) {
	usual := least / 2 // a change worth marking is twice the usual spread
	cuts := []int{0, len(values)}
	// Each stretch uses up a degree of freedom, and at least half are kept for the noise.
	for range min(mostChanges, (len(values)-1)/2) {
		cuts = withBestCut(values, cuts)
	}
	for ; len(cuts) > 2; changes = nil {
		levels := levelsOf(values, cuts)
		freedom := float64(len(values)-len(levels)) + usualWeight
		spread := math.Sqrt((squaresOf(levels) + usualWeight*usual*usual) / freedom)
		risk := changeRisk / 2 / float64(len(values)-1) // for each direction
		if len(levels) > 2 {
			risk /= float64(len(values)) // cuts that were picked together
		}
		needed := distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(1-risk) * spread

		weakest, strength := 0, math.Inf(1)
		for i := 1; i < len(levels); i++ {
			before, after := levels[i-1], levels[i]
			changes = append(changes, Change{cuts[i], before.Mean, after.Mean})
			bar := max(least, needed*math.Sqrt(before.leverage+after.leverage))
			if ratio := math.Abs(after.Mean-before.Mean) / bar; ratio < strength {
				weakest, strength = i, ratio
			}
		}
		if strength >= 1 {
			return changes
		}
		cuts = slices.Delete(cuts, weakest, weakest+1)
	}
	return nil
}

func withBestCut(values []float64, cuts []int) (best []int) {
	least := math.Inf(1)
	for at := 1; at < len(values); at++ {
		if place, taken := slices.BinarySearch(cuts, at); !taken {
			tried := slices.Insert(slices.Clone(cuts), place, at)
			if squares := squaresOf(levelsOf(values, tried)); squares < least {
				best, least = tried, squares
			}
		}
	}
	return best
}

func levelsOf(values []float64, cuts []int) (levels []Level) {
	for i := 1; i < len(cuts); i++ {
		levels = append(levels, Steady(values[cuts[i-1]:cuts[i]]))
	}
	return levels
}

func squaresOf(levels []Level) (squares float64) {
	for _, l := range levels {
		squares += l.squares
	}
	return squares
}
