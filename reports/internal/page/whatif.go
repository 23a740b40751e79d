package page

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

const (
	// mostPoints keep a page under 5 MB. They are the best, and mostStillRows of them are shown without scripts.
	mostPoints    = 12_000
	mostStillRows = 25
)

// whatIf is the points among which a reader moves. assets/whatif.js reads it, and has no words of its own for a point.
type whatIf struct {
	Controls []control `json:"controls"`
	Columns  []column  `json:"columns"`
	Points   []point   `json:"points"` // the best first
	// Loose says that few combinations have a point, so that a chart shows the nearest for each.
	Loose  bool     `json:"loose"`
	Shades []string `json:"shades"`

	Note string `json:"-"`
}

type control struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

// column is a figure that each point may have.
type column struct {
	Name           string   `json:"name"`
	HigherIsBetter bool     `json:"higher"`
	IsShare        bool     `json:"share"`
	Target         *float64 `json:"target"`
	TargetText     string   `json:"targetText"`
}

type point struct {
	At     []int      `json:"at"` // on each control
	Met    bool       `json:"met"`
	Open   bool       `json:"open"` // it was not judged
	Result string     `json:"result"`
	Values []*float64 `json:"values"` // by column
	Texts  []string   `json:"texts"`
	Card   string     `json:"card"` // its verdict, as the template wrote and escaped it

	verdict verdict
}

// figures fills the columns of a what-if: the bill, and then the metrics.
type figures struct {
	priced  bool
	metrics metric.Set
}

func figuresFor(priced bool, summaries []*record.Summary) figures {
	all := metric.Set{
		metric.Goodput, metric.FinalGoodput, metric.TTFTP99, metric.TTFTP50,
		metric.Rejected, metric.Abandoned, metric.Failed, metric.HitRate,
	}
	return figures{priced, all.WorthShowing(summaries...)}
}

func (f figures) columns(goals plot.Goals) []column {
	columns := []column{{Name: "GPUs"}}
	if f.priced {
		columns = append(columns, column{Name: "cost an hour"})
	}
	for _, m := range f.metrics {
		c := column{Name: m.Name, HigherIsBetter: m.HigherIsBetter(), IsShare: m.IsShare}
		if limit, set := goals.For(m); set {
			c.Target, c.TargetText = &limit, m.Format(limit)
		}
		columns = append(columns, c)
	}
	return columns
}

func (f figures) fill(p *point, b bill, s *record.Summary) {
	const digits = 5
	add := func(v float64, known bool, write func(float64) string) {
		if known {
			p.Values, p.Texts = append(p.Values, new(text.Significant(v, digits))), append(p.Texts, write(v))
		} else {
			p.Values, p.Texts = append(p.Values, nil), append(p.Texts, "-")
		}
	}
	add(float64(b.gpus), b.gpus > 0, text.Figure)
	if f.priced {
		add(b.perHour, b.perHour > 0, units.Money)
	}
	for _, m := range f.metrics {
		v, known := m.Of(s)
		add(v, known, m.Format)
	}
}

// Table has the best points, for a page without scripts. What decides comes first.
func (w *whatIf) Table() *text.Table {
	t := text.NewTable("result")
	for _, c := range w.Controls {
		t.Header = append(t.Header, c.Key)
	}
	for _, c := range w.Columns {
		t.Header = append(t.Header, c.Name)
	}
	for _, p := range w.Points[:min(len(w.Points), mostStillRows)] {
		row := []string{p.Result}
		for i, at := range p.At {
			row = append(row, w.Controls[i].Values[at])
		}
		t.Add(append(row, p.Texts...)...)
	}
	return t
}

func newControl(key string, values []string) control {
	c := control{Key: text.Plain(key), Values: slices.Clone(values)}
	for i, value := range values {
		c.Values[i] = text.Plain(value)
	}
	return c
}

// packed writes each point's card with the page's own template, and all as JSON in gzip and base64. The cards are much
// alike, so they take a twentieth of their size.
func (w *whatIf) packed(ctx context.Context, layout *template.Template) (string, error) {
	w.Shades = chart.Shades[:]
	for i := range w.Points {
		var card strings.Builder
		if err := layout.ExecuteTemplate(&card, "verdict", w.Points[i].verdict); err != nil {
			return "", err
		}
		if w.Points[i].Card = card.String(); ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	encoder := json.NewEncoder(zip)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(w); err != nil {
		return "", err
	}
	err := zip.Close()
	return base64.StdEncoding.EncodeToString(zipped.Bytes()), err
}
