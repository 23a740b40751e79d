package record

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestStatsAreThoseOfTheSortedValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, shape := range map[string]func(i, n int) int{
		"random":        func(int, int) int { return random.IntN(1e12) },
		"few values":    func(int, int) int { return random.IntN(3) },
		"equal":         func(int, int) int { return 7 },
		"rising":        func(i, _ int) int { return i },
		"falling":       func(i, _ int) int { return -i },
		"rise and fall": func(i, n int) int { return min(i, n-i) },
	} {
		for range 50 {
			n := 100 * (1 + random.IntN(30))
			values, sum := make([]time.Duration, n), 0
			for i := range values {
				values[i] = time.Duration(shape(i, n))
				sum += int(values[i])
			}
			sorted := slices.Sorted(slices.Values(values))
			at := func(percent int) float64 { return float64(sorted[n*percent/100-1]) / 1e9 }
			want := Stats{n, float64(sum) / float64(n) / 1e9, at(50), at(90), at(95), at(99), at(100)}
			if got := NewStats(values); got != want {
				t.Fatalf("%s: got %+v, want %+v", name, got, want)
			}
			if slices.Sort(values); !slices.Equal(values, sorted) {
				t.Fatalf("%s: values were lost", name)
			}
		}
	}
}
