package chart

import (
	"slices"
	"testing"
)

func TestAxisTicks(t *testing.T) {
	for _, test := range []struct {
		axis   Axis
		values extent
		want   []float64
	}{
		{Axis{}, extent{1, 146}, []float64{0, 50, 100, 150}},
		{Axis{}, extent{0.1, 0.3}, []float64{0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3}},
		{Axis{Whole: true}, extent{1, 2}, []float64{0, 1, 2}},
		{Axis{Whole: true}, newExtent(), []float64{0, 1}},
		{Axis{Log: true}, extent{0.5, 146}, []float64{0.1, 1, 10, 100, 1000}},
	} {
		if test.axis.fit(test.values, mostSteps); !slices.Equal(test.axis.ticks, test.want) {
			t.Errorf("ticks for %v = %v, want %v", test.values, test.axis.ticks, test.want)
		}
	}
}

func TestThinningKeepsSpikes(t *testing.T) {
	points := make([]Point, 100_000)
	for i := range points {
		points[i] = Point{float64(i), float64(10 + i%7)}
	}
	points[123].Y, points[50_000].Y, points[77_777].Y = 90, 0, 60
	for name, kept := range map[string][]Point{"cloud": Thin(points, 400), "line": ThinLine(points, 400)} {
		if len(kept) > 400 {
			t.Errorf("the %s keeps %d points", name, len(kept))
		}
		for _, i := range []int{123, 50_000, 77_777} {
			if !slices.Contains(kept, points[i]) {
				t.Errorf("the %s has lost %v", name, points[i])
			}
		}
	}
}

func TestLongRunsAreSummarisedByColumn(t *testing.T) {
	var points []Point
	for i := range 200 {
		points = append(points, Point{0, float64(i + 1)}, Point{4, float64(i%2 + 1)})
	}
	points = append(points, Point{2, 1000}) // too few for a p99
	if got, want := ByColumn(points, 4, 99), []Point{{0.5, 198}, {3.5, 2}}; !slices.Equal(got, want) {
		t.Errorf("p99 by column = %v, want %v", got, want)
	}
}
