package reports

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
)

// WriteSweep writes one row for each point, and says which is the cheapest that meets the SLO.
func WriteSweep(w io.Writer, s *plan.Sweep) error {
	t := newTable(append(sweepKeys(s), "requests", "rejected", "gave up", "TTFT p50", "TTFT p99", "goodput", "hit rate", "")...)
	var met int
	var cheapest []string
	for _, p := range s.Points {
		values := sweepValues(s, p)
		if p.MeetsSLO {
			met++
		}
		for i := 0; p.Cheapest && i < len(values); i++ {
			cheapest = append(cheapest, s.Axes[i].Key+"="+values[i])
		}
		t.add(append(values, count(p.Requests), share(p.RejectedRate), share(p.AbandonedRate), seconds(p.TTFT.P50), seconds(p.TTFT.P99),
			share(p.Goodput), share(p.HitRate), rowNotes(rowNote{p.MeetsSLO, "meets SLO"}, rowNote{p.Cheapest, "cheapest"}))...)
	}
	verdict := "The scenario sets no SLO, so no point is marked."
	switch {
	case met > 0:
		verdict = fmt.Sprintf("The SLO is met at %s of %s. The cheapest is %s, by %s.",
			count(met), countOf(len(s.Points), "point"), strings.Join(cheapest, " "), s.CostRule)
	case s.HasSLO:
		verdict = "No point meets the SLO."
	}
	_, err := io.WriteString(w, "Predicted, with the same random draws at every point\n"+t.text()+"\n"+wrap("", verdict))
	return err
}

// WriteSweepCSV writes one row for each point, with times in seconds and rates from 0 to 1.
func WriteSweepCSV(w io.Writer, s *plan.Sweep) error {
	rows := [][]string{append(inertCells(sweepKeys(s)),
		"requests", "ok", "rejected", "abandoned", "failed", "rejected_rate", "hit_rate", "goodput",
		"ttft_mean_s", "ttft_p50_s", "ttft_p90_s", "ttft_p95_s", "ttft_p99_s", "ttft_max_s", "itl_p99_s", "e2e_p99_s",
		"ok_per_s", "gpus", "host_gb", "meets_slo", "cheapest")}
	for _, p := range s.Points {
		row := inertCells(sweepValues(s, p))
		for _, n := range []int{p.Requests, p.Outcomes.OK, p.Outcomes.Rejected, p.Outcomes.Abandoned, p.Outcomes.Failed} {
			row = append(row, strconv.Itoa(n))
		}
		for _, v := range []float64{
			p.RejectedRate, p.HitRate, p.Goodput, p.TTFT.Mean, p.TTFT.P50, p.TTFT.P90, p.TTFT.P95, p.TTFT.P99, p.TTFT.Max,
			p.ITL.P99, p.E2E.P99, p.Throughput.Requests, float64(p.GPUs), p.HostGB,
		} {
			row = append(row, exactNumber(v))
		}
		rows = append(rows, append(row, strconv.FormatBool(p.MeetsSLO), strconv.FormatBool(p.Cheapest)))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func sweepKeys(s *plan.Sweep) (keys []string) {
	for _, a := range s.Axes {
		keys = append(keys, a.Key)
	}
	return keys
}

func sweepValues(s *plan.Sweep, p plan.Point) (values []string) {
	for i, a := range s.Axes {
		values = append(values, a.Values[p.Index[i]])
	}
	return values
}

// inertCells keeps a spreadsheet from running a user's text as a formula.
func inertCells(cells []string) []string {
	for i, cell := range cells {
		cells[i] = Plain(cell)
		if _, err := strconv.ParseFloat(cell, 64); err != nil && strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
			cells[i] = "'" + cells[i]
		}
	}
	return cells
}

func exactNumber(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// WriteCurve writes the hit rate at each cache size, and where more stops paying.
func WriteCurve(w io.Writer, c *plan.Curve) error {
	const barWidth = 40
	sized := len(c.Points) > 0 && c.Points[len(c.Points)-1].HostGB > 0
	t := newTable("tokens", "hit rate", "")
	if sized {
		t = newTable("tokens", "a rank", "a server", "hit rate", "")
	}
	for _, p := range c.Points {
		row := []string{count(p.Tokens)}
		if sized {
			row = append(row, units.GB(p.SizeGB), units.GB(p.HostGB))
		}
		t.add(append(row, share(p.HitRate), strings.Repeat("#", int(p.HitRate*barWidth+0.5)))...)
	}
	verdict := "No prompt repeats an earlier prefix, so no cache can help."
	if c.MaxHitRate > 0 {
		verdict = fmt.Sprintf("An unlimited cache would find %s of prompt tokens. %s tokens gain 95%% of that, and %s all of it.",
			share(c.MaxHitRate), count(c.KneeTokens), count(c.FullTokens))
	}
	_, err := fmt.Fprintf(w, "Hit rate of one LRU prefix cache over %s (%s prompt tokens)\n%s\n%s",
		countOf(c.Requests, "request"), units.Count(c.PromptTokens), t.text(), wrap("", verdict))
	return err
}

// WriteCurveCSV writes one row for each cache size. The GB columns are 0 without a model.
func WriteCurveCSV(w io.Writer, c *plan.Curve) error {
	rows := [][]string{{"tokens", "hit_rate", "size_gb", "host_gb"}}
	for _, p := range c.Points {
		rows = append(rows, []string{strconv.Itoa(p.Tokens), exactNumber(p.HitRate), exactNumber(p.SizeGB), exactNumber(p.HostGB)})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
