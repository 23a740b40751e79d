package reports

import (
	"fmt"
	"io"
	"strings"

	"github.com/spillway-llm/spillway/model"
)

// WriteFit writes a fit's estimates, and each run beside its replay.
func WriteFit(w io.Writer, f *model.Fitted) error {
	var parts []string
	if len(f.Estimates) > 0 {
		t := newTable("key", "estimate", "90% interval")
		for _, e := range f.Estimates {
			interval := ""
			if e.Interval != nil {
				interval = estimate(e.Key, e.Interval[0]) + " to " + estimate(e.Key, e.Interval[1])
			}
			t.add(e.Key, estimate(e.Key, e.Value), interval)
		}
		parts = append(parts, t.text())
	}
	if len(f.Runs) > 0 {
		t := newTable("measured / fitted", "requests", ttftMean.name, ttftP99.name, rejectedRate.name)
		for _, r := range f.Runs {
			pair := func(m metric) string { return m.text(r.Measured) + " / " + m.text(r.Fitted) }
			t.add(r.Name, count(r.Measured.Requests), pair(ttftMean), pair(ttftP99), pair(rejectedRate))
		}
		parts = append(parts, t.text()+"These runs were fitted. To test the model, predict another.\n")
	}
	for _, note := range f.Notes {
		parts = append(parts, wrap("", Plain(note)))
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}

// estimate writes a key's value in the unit that its name implies.
func estimate(key string, v float64) string {
	const unbounded = 1e9
	switch {
	case v >= unbounded:
		return "any"
	case strings.HasSuffix(key, "_reserve"):
		return share(v)
	case strings.HasSuffix(key, "_per_s"):
		return figure(v)
	case strings.HasSuffix(key, "_requests") || strings.HasSuffix(key, "tokens") && !strings.HasPrefix(key, "decode.per_"):
		return count(int(v))
	case strings.HasSuffix(key, "bytes_per_token"):
		return figure(v)
	}
	return seconds(v)
}

// WritePrediction writes what a prediction adds to its summary: the intervals, and what the
// server did.
func WritePrediction(w io.Writer, p *model.Prediction) error {
	t := newTable(fmt.Sprintf("90%% interval, %s", countOf(p.Interval.Replications, "replication")), "low", "high")
	for _, row := range []struct {
		metric
		bounds [2]float64
	}{{ttftMean, p.Interval.TTFTMean}, {ttftP99, p.Interval.TTFTP99}, {rejectedRate, p.Interval.RejectedRate}, {hitRate, p.Interval.HitRate}} {
		if row.bounds[1] > 0 || row.name == rejectedRate.name {
			t.add(row.name, row.format(row.bounds[0]), row.format(row.bounds[1]))
		}
	}
	work := p.Work
	text := fmt.Sprintf("The server prefills %s tokens, and its queue peaks at %s.", count(int(work.PrefillTokens)), countOf(work.PeakWaiting, "request"))
	if work.WastedTokens > 0 {
		text += fmt.Sprintf(" It wastes %s of those tokens (%s) on attempts that fail or whose clients have gone.",
			count(int(work.WastedTokens)), share(float64(work.WastedTokens)/float64(work.PrefillTokens)))
	}
	if work.Recovery > 0 {
		text += fmt.Sprintf(" Once clients are turned away or give up, the queue takes up to %s to clear.", seconds(work.Recovery))
	}
	_, err := io.WriteString(w, t.text()+"\n"+wrap("", text))
	return err
}
