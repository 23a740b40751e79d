package reports

import (
	"slices"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

func TestBacklogCountsThoseWaiting(t *testing.T) {
	const s = time.Second
	b := newBacklog([]record.Request{
		{Sent: 0, TTFT: 4 * s, E2E: 5 * s},
		{Sent: 1 * s, Outcome: record.Abandoned, E2E: 6 * s},
		{Sent: 2 * s, Outcome: record.Rejected, E2E: s}, // turned away, so it never waits
		{Sent: 4 * s, TTFT: s, E2E: s},                  // arrives just as the first is answered
		{Sent: 9 * s, TTFT: s, E2E: 3 * s},
		{Sent: 11 * s, TTFT: s, E2E: s}, // the one before is still decoding
	})
	if want := []int{0, 2, 0, 0, 0, 0}; !slices.Equal(b.position, want) {
		t.Errorf("position = %v, want %v", b.position, want)
	}
	for at, want := range []float64{1, 2, 2, 2, 2, 1, 1, 0} {
		if got := b.depthAt(time.Duration(at) * s); got != want {
			t.Errorf("%v wait at %d s, want %v", got, at, want)
		}
	}
	if want := []bool{false, false, false, false, true, false}; !slices.Equal(b.alone, want) {
		t.Errorf("alone = %v, want %v", b.alone, want)
	}
	if last := b.depth[len(b.depth)-1]; last != (point{12, 0}) {
		t.Errorf("the queue ends at %v", last)
	}
}

func TestAxisTicks(t *testing.T) {
	for _, test := range []struct {
		axis   axis
		values extent
		want   []float64
	}{
		{axis{}, extent{1, 146}, []float64{0, 50, 100, 150}},
		{axis{}, extent{0.1, 0.3}, []float64{0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3}},
		{axis{whole: true}, extent{1, 2}, []float64{0, 1, 2}},
		{axis{whole: true}, newExtent(), []float64{0, 1}},
		{axis{log: true}, extent{0.5, 146}, []float64{0.1, 1, 10, 100, 1000}},
	} {
		if test.axis.fit(test.values); !slices.Equal(test.axis.ticks, test.want) {
			t.Errorf("ticks for %v = %v, want %v", test.values, test.axis.ticks, test.want)
		}
	}
}

func TestThinningKeepsSpikes(t *testing.T) {
	points := make([]point, 100_000)
	for i := range points {
		points[i] = point{float64(i), float64(10 + i%7)}
	}
	points[123].y, points[50_000].y, points[77_777].y = 90, 0, 60
	for name, kept := range map[string][]point{"cloud": thin(points, 400), "line": thinLine(points, 400)} {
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
	var points []point
	for i := range 200 {
		points = append(points, point{0, float64(i + 1)}, point{4, float64(i%2 + 1)})
	}
	points = append(points, point{2, 1000}) // too few for a p99
	if got, want := byColumn(points, 4, 99), []point{{0.5, 198}, {3.5, 2}}; !slices.Equal(got, want) {
		t.Errorf("p99 by column = %v, want %v", got, want)
	}
	b := newBacklog([]record.Request{{TTFT: 8 * time.Second}, {Sent: 2500 * time.Millisecond, TTFT: time.Millisecond}})
	if got, want := b.peaks(4), []point{{1, 1}, {3, 2}, {5, 1}, {7, 1}}; !slices.Equal(got, want) {
		t.Errorf("peaks = %v, want %v", got, want)
	}
}

func TestDistributionAgreesWithTheSummary(t *testing.T) {
	v := newRunView(&Page{Runs: []RunResult{{Run: noisyRun(5000)}}}, 0)
	c := v.distributionChart()
	stats := v.summary.TTFT
	for label, want := range map[string]float64{"p50": stats.P50, "p90": stats.P90, "p99": stats.P99, "max": stats.Max} {
		if got := c.series[0].points[slices.Index(c.x.labels, label)].y; got != want {
			t.Errorf("%s is drawn at %v, and summarised as %v", label, got, want)
		}
	}
}
