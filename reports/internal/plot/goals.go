package plot

import (
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
	"github.com/spillway-llm/spillway/scenarios"
)

// Goals are the limits of a scenario that charts mark and key figures quote. They judge nothing.
type Goals struct {
	ttft         float64 // in seconds; 0 for none
	statistic    string  // what ttft bounds, such as "p99"
	rejected     float64
	capsRejected bool
}

// GoalsOf takes, of several TTFT targets, the one furthest into the tail. A nil scenario has no goals.
func GoalsOf(s *scenarios.Scenario) (g Goals) {
	if s == nil {
		return g
	}
	for target := range slo.All() {
		statistic, isTTFT := strings.CutPrefix(target.Key, "ttft_")
		if limit, set := target.Limit(&s.SLO); isTTFT && set {
			g.ttft, g.statistic = limit, statistic
		}
	}
	if s.SLO.MaxRejected != nil {
		g.rejected, g.capsRejected = *s.SLO.MaxRejected, true
	}
	return g
}

// For returns the goal of a metric, if it has one.
func (g Goals) For(m *metric.Metric) (limit float64, set bool) {
	if m == metric.Rejected {
		return g.rejected, g.capsRejected
	}
	return g.ttft, m.Name == "TTFT "+g.statistic
}

// TTFT is the target in seconds, or 0.
func (g Goals) TTFT() float64 { return g.ttft }

// ttftMarks leaves out a target so far above the slowest value that it would flatten the chart.
func (g Goals) ttftMarks(slowest float64) []chart.Mark {
	const farAbove = 4
	if g.ttft == 0 || g.ttft > farAbove*slowest {
		return nil
	}
	return []chart.Mark{{Label: g.statistic + " target: " + text.Seconds(g.ttft), At: g.ttft, Colour: chart.Red}}
}

func (g Goals) rejectedMarks() []chart.Mark {
	if !g.capsRejected {
		return nil
	}
	return []chart.Mark{{Label: "rejected target: " + units.Share(g.rejected), At: 100 * g.rejected, Colour: chart.Red}}
}
