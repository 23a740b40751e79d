package trend

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestASlideIsNotTakenForNoise(t *testing.T) {
	level, steps := BeforeSlide([]float64{1, 1, 1, 1.04, 1.08, 1.12})
	if steps != 3 || math.Abs(level.Mean-1) > 1e-9 || level.Margin(0.01, 0.01) > 0.03 {
		t.Errorf("%d steps from %+v", steps, level)
	}
}

func TestChanges(t *testing.T) {
	for _, c := range []struct {
		values []float64
		want   []int
	}{
		{[]float64{0, 0.01, 0.3}, []int{2}},
		{[]float64{0, 0.01, -0.01, 0.15, 0.16, 0.14}, []int{3}},
		{[]float64{0, 0.01, 0, 0.3, 0.31, 0.3, 0, 0.01, 0}, []int{3, 6}},
		{[]float64{0, 0, 0, 0.03, 0.03, 0.03}, nil},
		{[]float64{0, 0.2, -0.1, 0.1, -0.2, 0.15}, nil},
	} {
		var got []int
		for _, change := range Changes(c.values, 0.05) {
			got = append(got, change.At)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%v changes at %v, want %v", c.values, got, c.want)
		}
	}
}

func TestNoiseIsSeldomMarked(t *testing.T) {
	const trials = 300
	random := rand.New(rand.NewPCG(1, 1))
	for _, runs := range []int{4, 8, 20} {
		for _, noise := range []float64{0.01, 0.05} {
			marked := 0
			for range trials {
				values := make([]float64, runs)
				for i := range values {
					values[i] = noise * random.NormFloat64()
				}
				marked += min(len(Changes(values, 0.05)), 1)
			}
			if t.Logf("%d runs with noise %v: %d of %d", runs, noise, marked, trials); marked > trials/10 {
				t.Error("want under a tenth")
			}
		}
	}
}
