package terminal

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// sweepColumns follow the axes. Scripts may count columns, so a new one goes last.
var sweepColumns = []struct {
	name string
	of   func(*plan.Point) string
}{
	{"requests", func(p *plan.Point) string { return strconv.Itoa(p.Requests) }},
	{"ok", func(p *plan.Point) string { return strconv.Itoa(p.Outcomes.OK) }},
	{"rejected", func(p *plan.Point) string { return strconv.Itoa(p.Outcomes.Rejected) }},
	{"abandoned", func(p *plan.Point) string { return strconv.Itoa(p.Outcomes.Abandoned) }},
	{"failed", func(p *plan.Point) string { return strconv.Itoa(p.Outcomes.Failed) }},
	{"rejected_rate", func(p *plan.Point) string { return text.Exact(p.RejectedRate) }},
	{"hit_rate", func(p *plan.Point) string { return text.Exact(p.HitRate) }},
	{"goodput", func(p *plan.Point) string { return text.Exact(p.Goodput) }},
	{"ttft_mean_s", func(p *plan.Point) string { return text.Exact(p.TTFT.Mean) }},
	{"ttft_p50_s", func(p *plan.Point) string { return text.Exact(p.TTFT.P50) }},
	{"ttft_p90_s", func(p *plan.Point) string { return text.Exact(p.TTFT.P90) }},
	{"ttft_p95_s", func(p *plan.Point) string { return text.Exact(p.TTFT.P95) }},
	{"ttft_p99_s", func(p *plan.Point) string { return text.Exact(p.TTFT.P99) }},
	{"ttft_max_s", func(p *plan.Point) string { return text.Exact(p.TTFT.Max) }},
	{"itl_p99_s", func(p *plan.Point) string { return text.Exact(p.ITL.P99) }},
	{"e2e_p99_s", func(p *plan.Point) string { return text.Exact(p.E2E.P99) }},
	{"ok_per_s", func(p *plan.Point) string { return text.Exact(p.Throughput.Requests) }},
	{"gpus", func(p *plan.Point) string { return strconv.Itoa(p.GPUs) }},
	{"host_gb", func(p *plan.Point) string { return text.Exact(p.HostGB) }},
	{"meets_slo", func(p *plan.Point) string { return strconv.FormatBool(p.MeetsSLO) }},
	{"cheapest", func(p *plan.Point) string { return strconv.FormatBool(p.Cheapest) }},
	{"cost_per_hour", func(p *plan.Point) string {
		if p.CostPerHour == nil {
			return ""
		}
		return text.Exact(*p.CostPerHour)
	}},
	{"missed", func(p *plan.Point) string { return text.Plain(cmp.Or(p.RuledOut, metric.MissedKeys(p.Missed))) }},
}

// SweepCSV has a header and one row for each point.
func SweepCSV(s *plan.Sweep) [][]string {
	header := inert(sweepKeys(s))
	for _, column := range sweepColumns {
		header = append(header, column.name)
	}
	rows := [][]string{header}
	for i := range s.Points {
		row := inert(sweepValues(s, &s.Points[i]))
		for _, column := range sweepColumns {
			row = append(row, column.of(&s.Points[i]))
		}
		rows = append(rows, row)
	}
	return rows
}

// inert keeps a spreadsheet from running a user's text as a formula.
func inert(cells []string) []string {
	for i, cell := range cells {
		cells[i] = text.Plain(cell)
		_, notNumber := strconv.ParseFloat(cell, 64)
		startsFormula := strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0
		if startsFormula && notNumber != nil {
			cells[i] = "'" + cells[i]
		}
	}
	return cells
}

// CurveCSV has a header and one row for each cache size.
func CurveCSV(c *plan.Curve) [][]string {
	rows := [][]string{{"tokens", "hit_rate", "size_gb", "host_gb"}}
	for _, p := range c.Points {
		row := []string{strconv.Itoa(p.Tokens), text.Exact(p.HitRate), text.Exact(p.SizeGB), text.Exact(p.HostGB)}
		rows = append(rows, row)
	}
	return rows
}
