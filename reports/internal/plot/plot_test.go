package plot

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/fixture"
	"github.com/spillway-llm/spillway/reports/internal/metric"
)

func TestBacklogCountsThoseWaiting(t *testing.T) {
	const s = time.Second
	b := backlogOf([]record.Request{
		{Sent: 0, TTFT: 4 * s, E2E: 5 * s},
		{Sent: 1 * s, Outcome: record.Abandoned, E2E: 6 * s},
		{Sent: 2 * s, Outcome: record.Rejected, E2E: s}, // turned away, so it never waits
		{Sent: 4 * s, TTFT: s, E2E: s},                  // arrives just as the first is answered
		{Sent: 9 * s, TTFT: s, E2E: 3 * s},
		{Sent: 11 * s, TTFT: s, E2E: s}, // the one before is still decoding
	})
	if want := []int32{0, 2, 0, 0, 0, 0}; !slices.Equal(b.position, want) {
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
	if last := b.depth[len(b.depth)-1]; last != chart.At(12, 0) {
		t.Errorf("the queue ends at %v", last)
	}
}

func TestPeaksKeepABriefRise(t *testing.T) {
	b := backlogOf([]record.Request{{TTFT: 8 * time.Second}, {Sent: 2500 * time.Millisecond, TTFT: time.Millisecond}})
	want := []chart.Point{chart.At(1, 1), chart.At(3, 2), chart.At(5, 1), chart.At(7, 1)}
	if got := b.peaks(4); !slices.Equal(got, want) {
		t.Errorf("peaks = %v, want %v", got, want)
	}
}

func TestDistributionAgreesWithTheSummary(t *testing.T) {
	run := &Run{Run: fixture.NoisyRun(5000)}
	run.Summary = run.Run.Summary(record.Targets{})
	c, stats := run.distribution(), run.Summary.TTFT
	wants := map[string]float64{"p50": stats.P50, "p90": stats.P90, "p99": stats.P99, "max": stats.Max}
	for label, want := range wants {
		if got := c.Series[0].Points[slices.Index(c.X.Labels, label)].Y; got != want {
			t.Errorf("%s is drawn at %v, and summarised as %v", label, got, want)
		}
	}
}

func TestHeatMapIsCutThroughTheCheapestPoint(t *testing.T) {
	sweep := fixture.GridSweep(
		plan.Axis{Key: "a", Values: []string{"1", "2", "3", "4"}},
		plan.Axis{Key: "b", Values: []string{"1", "2", "3"}},
		plan.Axis{Key: "c", Values: []string{"1", "2"}},
	)
	c := NewGrid(sweep, Goals{}).heatMap(metric.TTFTP99, 0, 1)
	var labels []string
	for _, square := range c.Cells[:5] {
		labels = append(labels, square.Label)
	}
	want := []string{"2", "8", "14", "20", "4"}
	if !slices.Equal(labels, want) || !c.Cells[0].Outlined || !strings.Contains(c.Caption, "At c=2.") {
		t.Errorf("labels %q under %q, want %q at c=2", labels, c.Caption, want)
	}
}

func TestDarkerIsWorseOnEveryHeatMap(t *testing.T) {
	sweep := fixture.GridSweep(
		plan.Axis{Key: "a", Values: []string{"1", "2"}}, plan.Axis{Key: "b", Values: []string{"1", "2"}})
	for i := range sweep.Points {
		sweep.Points[i].MeetsSLO, sweep.Points[i].Goodput = false, 1-float64(i)/4
	}
	for _, m := range []*metric.Metric{metric.TTFTP99, metric.Goodput} {
		cells := NewGrid(sweep, Goals{}).heatMap(m, 0, 1).Cells
		if best, worst := cells[0].Shade, cells[3].Shade; best != chart.LightestShade || worst != chart.DarkestShade {
			t.Errorf("%s: the best has shade %d and the worst %d", m.Name, best, worst)
		}
	}
}

func backlogOf(requests []record.Request) backlog { return newBacklog(&record.Run{Requests: requests}) }
