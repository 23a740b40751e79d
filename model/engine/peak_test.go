package engine

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestThePeakIsExactlyThatOfEveryStep(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		futures, longest := make([]future, 1+r.IntN(60)), 1+r.IntN(700)
		for i := range futures {
			futures[i] = future{left: r.IntN(longest), frees: r.IntN(400)}
		}
		peak := 0
		for step := range longest {
			rise := 0
			for _, f := range futures {
				if f.left >= step {
					rise += step + 1
				} else {
					rise -= f.frees
				}
			}
			peak = max(peak, rise)
		}
		if peakIsBelow(slices.Clone(futures), float64(peak)) || !peakIsBelow(slices.Clone(futures), float64(peak+1)) {
			t.Fatalf("the peak of %v is %d", futures, peak)
		}
	}
}
