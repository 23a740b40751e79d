package terminal

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Sweep has one row for each point, and says which is the cheapest that meets the SLO.
func Sweep(s *plan.Sweep) string {
	goodputs := metric.Goodputs(metric.PointsOf(s)...)
	header := []string{"GPUs", "an hour", "requests", "rejected", "gave up", "TTFT p50", "TTFT p99"}
	t := text.NewTable(slices.Concat(sweepKeys(s), header, goodputs.Names(), []string{"hit rate", ""})...)
	for i := range s.Points {
		p := &s.Points[i]
		row := append(sweepValues(s, p), units.Count(p.GPUs), metric.Money(p.CostPerHour))
		if p.RuledOut == "" {
			row = append(row, units.Count(p.Requests), units.Share(p.RejectedRate), units.Share(p.AbandonedRate))
			row = append(row, text.Seconds(p.TTFT.P50), text.Seconds(p.TTFT.P99))
			row = append(append(row, goodputs.Texts(&p.Summary)...), units.Share(p.HitRate))
		}
		row = append(row, make([]string, len(t.Header)-1-len(row))...)
		t.Add(append(row, metric.Standing(p))...)
	}
	t = metric.WithoutEmptyColumns(t)
	return "Predicted, with the same random draws at every point\n" + t.String() + "\n" +
		paragraph(sweepVerdict(s)+" "+goodputs.Note())
}

func sweepVerdict(s *plan.Sweep) string {
	met := metric.PointsMet(s)
	switch {
	case met > 0:
		return fmt.Sprintf("The SLO is met at %s of %s. The cheapest is %s, by %s. %s",
			units.Count(met), text.CountOf(len(s.Points), "point"), cheapestSettings(s), s.CostRule,
			metric.Confirmed(s))
	case metric.Unmeasured(s):
		return "No point is shown to meet the SLO."
	case s.HasSLO:
		return "No point meets the SLO."
	}
	return "The scenario sets no SLO, so no point is marked."
}

func cheapestSettings(s *plan.Sweep) string {
	cheapest := slices.IndexFunc(s.Points, func(p plan.Point) bool { return p.Cheapest })
	if cheapest < 0 {
		return "not marked"
	}
	settings := sweepValues(s, &s.Points[cheapest])
	for i, a := range s.Axes {
		settings[i] = a.Key + "=" + settings[i]
	}
	return strings.Join(settings, " ")
}

func sweepKeys(s *plan.Sweep) (keys []string) {
	for _, a := range s.Axes {
		keys = append(keys, a.Key)
	}
	return keys
}

func sweepValues(s *plan.Sweep, p *plan.Point) (values []string) {
	for i, a := range s.Axes {
		values = append(values, a.Values[p.Index[i]])
	}
	return values
}

// Curve is the hit rate at each cache size, and where more stops paying.
func Curve(c *plan.Curve) string {
	verdict := "No prompt repeats an earlier prefix, so no cache can help."
	if c.MaxHitRate > 0 {
		verdict = fmt.Sprintf("An unlimited cache would find %s of prompt tokens. "+
			"%s tokens gain 95%% of that, and %s all of it.",
			units.Share(c.MaxHitRate), units.Count(c.KneeTokens), units.Count(c.FullTokens))
	}
	return fmt.Sprintf("Hit rate of one LRU prefix cache over %s (%s prompt tokens)\n%s\n%s",
		text.CountOf(c.Requests, "request"), units.Count(c.PromptTokens), curveTable(c), paragraph(verdict))
}

func curveTable(c *plan.Curve) *text.Table {
	const fullBar = 40 // characters
	sized := len(c.Points) > 0 && c.Points[len(c.Points)-1].HostGB > 0
	t := text.NewTable("tokens", "hit rate", "")
	if sized {
		t = text.NewTable("tokens", "a rank", "a server", "hit rate", "")
	}
	for _, p := range c.Points {
		row := []string{units.Count(p.Tokens)}
		if sized {
			row = append(row, units.GB(p.SizeGB), units.GB(p.HostGB))
		}
		bar := strings.Repeat("#", int(math.Round(p.HitRate*fullBar)))
		t.Add(append(row, units.Share(p.HitRate), bar)...)
	}
	return t
}
