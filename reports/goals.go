package reports

import (
	"time"

	"github.com/spillway-llm/spillway/scenarios"
)

// goals are the targets of a scenario that charts mark and sentences quote.
type goals struct {
	ttft         float64 // in seconds; 0 for none
	statistic    string  // what ttft bounds, such as "p99"
	rejected     float64
	capsRejected bool
}

// newGoals takes, of several TTFT targets, the one furthest into the tail.
func newGoals(s *scenarios.Scenario) goals {
	var g goals
	if s == nil {
		return g
	}
	for _, target := range []struct {
		statistic string
		limit     time.Duration
	}{
		{"mean", s.SLO.TTFTMean}, {"p50", s.SLO.TTFTP50}, {"p90", s.SLO.TTFTP90}, {"p95", s.SLO.TTFTP95}, {"p99", s.SLO.TTFTP99},
	} {
		if target.limit > 0 {
			g.ttft, g.statistic = target.limit.Seconds(), target.statistic
		}
	}
	if s.SLO.MaxRejected != nil {
		g.rejected, g.capsRejected = *s.SLO.MaxRejected, true
	}
	return g
}

// ttftMarks leaves out a target so far above the slowest value that it would flatten the chart.
func (g goals) ttftMarks(slowest float64) []chartMark {
	if g.ttft == 0 || g.ttft > 4*slowest {
		return nil
	}
	return []chartMark{{label: g.statistic + " target: " + seconds(g.ttft), at: g.ttft, colour: red}}
}

func (g goals) rejectedMarks() []chartMark {
	if !g.capsRejected {
		return nil
	}
	return []chartMark{{label: "rejected target: " + share(g.rejected), at: 100 * g.rejected, colour: red}}
}
