package record

import (
	"math/bits"
	"slices"
	"time"
)

// Stats describes Count durations, in seconds. Quantiles are exact, by nearest
// rank. With no durations, all are 0.
type Stats struct {
	Count int     `json:"count"`
	Mean  float64 `json:"mean"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
}

// NewStats describes values, which it reorders.
func NewStats(values []time.Duration) Stats {
	n := len(values)
	if n == 0 {
		return Stats{}
	}
	// Whole numbers give the same sum in any order.
	var seconds, rest time.Duration
	for _, v := range values {
		seconds, rest = seconds+v/time.Second, rest+v%time.Second
	}
	mean := (float64(seconds)*1e9 + float64(rest)) / float64(n) / 1e9

	// Each rank is sought among the values from the last one up.
	from := 0
	rank := func(percent int) float64 {
		at := (n*percent+99)/100 - 1 // 0.95 * 20 is not 19 in floating point
		place(values[from:], at-from)
		from = at
		return float64(values[at]) / 1e9
	}
	return Stats{n, mean, rank(50), rank(90), rank(95), rank(99), rank(100)}
}

// place puts at v[k] what sorting would, with nothing larger before it and nothing
// smaller after. It takes linear time, and sorts if its pivots keep turning out badly.
func place(v []time.Duration, k int) {
	for tries := 2 * bits.Len(uint(len(v))); tries > 0 && len(v) > 12; tries-- {
		a, b, c := v[0], v[len(v)/2], v[len(v)-1]
		pivot := max(min(a, b), min(max(a, b), c))
		i, j := 0, len(v)-1
		for i <= j {
			for v[i] < pivot {
				i++
			}
			for v[j] > pivot {
				j--
			}
			if i <= j {
				v[i], v[j] = v[j], v[i]
				i, j = i+1, j-1
			}
		}
		switch {
		case k <= j:
			v = v[:j+1]
		case k >= i:
			v, k = v[i:], k-i
		default:
			return
		}
	}
	slices.Sort(v)
}
