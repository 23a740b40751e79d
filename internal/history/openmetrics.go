package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/textfile"
)

var metricsStart = regexp.MustCompile(
	`(?m)^(?:# (?:HELP|TYPE) \S|[a-zA-Z]\w*[_:.][\w:.]+(?:\{.*\})? +[-+.\deE]+(?: +[.\deE+]+)?$)`)

// IsMetrics reports whether a text starts as OpenMetrics, or Prometheus's own text format, does.
func IsMetrics(head []byte) bool {
	return metricsStart.Match(head) && !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{"))
}

// Page reads lines of metrics. It remembers each series by its text, since a history repeats that for every sample.
type Page struct {
	into   *Collector
	labels Labels // that every series gets
	series map[string]*Series
	names  map[string]*Name // nil for one that is of no use

	// Known counts the samples of servers that we know.
	Known int
}

// NewPage adds labels, which may be nil, to every series.
func (c *Collector) NewPage(labels Labels) *Page {
	return &Page{into: c, labels: labels, series: map[string]*Series{}, names: map[string]*Name{}}
}

var errNoTime = errors.New("the sample has no timestamp")

// Line takes one line, as of now if that is above 0, and otherwise as of its own timestamp. It must lie within span.
func (p *Page) Line(line []byte, now time.Duration, span Span) error {
	line = bytes.TrimSpace(line)
	end := bytes.IndexAny(line, "{ \t")
	if end <= 0 || line[0] == '#' {
		if len(line) == 0 || line[0] == '#' {
			return nil
		}
		return errors.New("this is no sample")
	}
	name := p.nameOf(line[:end])
	if name == nil {
		return nil
	}
	p.Known++
	labelsEnd := end + labelsLength(line[end:])
	value, at, err := parseSample(line[labelsEnd:], now)
	if err != nil || !span.Holds(at) {
		return err
	}
	s, seen := p.series[string(line[:labelsEnd])]
	if !seen {
		labels, err := p.parseLabels(line[end:labelsEnd])
		if err != nil {
			return err
		}
		s = p.into.Series(*name, labels)
		p.series[string(line[:labelsEnd])] = s
	}
	if s != nil {
		s.Add(at, value)
	}
	return nil
}

func (p *Page) nameOf(text []byte) *Name {
	name, seen := p.names[string(text)]
	if !seen {
		if n, ok := Recognise(string(text)); ok {
			name = &n
		}
		if len(p.names) < maxSeries {
			p.names[string(text)] = name
		}
	}
	return name
}

// labelsLength finds the brace that closes the labels with which text starts, if it does.
func labelsLength(text []byte) int {
	if text[0] != '{' {
		return 0
	}
	quoted := false
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == '}' && !quoted:
			return i + 1
		}
	}
	return len(text)
}

func (p *Page) parseLabels(text []byte) (Labels, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader("m" + string(text) + " 0\n"))
	if err != nil || len(families["m"].GetMetric()) != 1 {
		return nil, errors.New("its labels cannot be read")
	}
	labels := Labels{}
	for _, pair := range families["m"].GetMetric()[0].GetLabel() {
		labels[pair.GetName()] = pair.GetValue()
	}
	for name, value := range p.labels {
		labels[name] = value
	}
	return labels, nil
}

// parseSample reads what follows a series' labels. OpenMetrics stamps it in seconds, and Prometheus in milliseconds.
func parseSample(text []byte, now time.Duration) (value float64, at time.Duration, err error) {
	const latestSeconds = 4e9                 // in 2096
	text, _, _ = bytes.Cut(text, []byte("#")) // an exemplar
	number, stamp, _ := bytes.Cut(bytes.TrimSpace(text), []byte(" "))
	if value, err = strconv.ParseFloat(string(number), 64); err != nil {
		return 0, 0, errors.New("its value is no number")
	}
	if now > 0 {
		return value, now, nil
	}
	if len(stamp) == 0 {
		return 0, 0, errNoTime
	}
	seconds, err := strconv.ParseFloat(string(bytes.TrimSpace(stamp)), 64)
	if seconds > latestSeconds {
		seconds /= 1000
	}
	if err != nil || !(seconds >= 0 && seconds <= latestSeconds) {
		return 0, 0, errors.New("its timestamp is neither seconds nor milliseconds since 1970")
	}
	return value, time.Duration(math.Round(seconds*1000)) * time.Millisecond, nil
}

// ReadFile collects the samples of a saved history that lie in a span. Lines that it
// cannot read go to damage. It tells progress how many lines it has read.
func (c *Collector) ReadFile(
	ctx context.Context, text io.Reader, span Span, damage *textfile.Problems, progress func(lines int),
) error {
	const lookEvery = 1 << 14
	page, lines, unstamped := c.NewPage(nil), textfile.NewLines(text), 0
	for lines.Next() {
		if err := page.Line(lines.Bytes(), 0, span); errors.Is(err, errNoTime) {
			unstamped++
			damage.Add(lines.Number, 0, "%v", err)
		} else if err != nil {
			damage.Add(lines.Number, 0, "%v", err)
		}
		if lines.Number%lookEvery == 0 {
			if err := errors.Join(ctx.Err(), c.Err()); err != nil {
				return err
			}
			progress(lines.Number)
		}
	}
	switch {
	case lines.Err() != nil:
		return fmt.Errorf("%s:%d: %w", damage.Path, lines.Number, lines.Err())
	case page.Known == 0:
		return fmt.Errorf("%s has no metric of an engine that Spillway knows: %s", damage.Path, servers.MetricsHint())
	case page.Known == unstamped:
		return fmt.Errorf("%s is one scrape, with no timestamps, and shows no change over time: "+
			"give the server's URL with --for 10m, or the URL of a Prometheus", damage.Path)
	}
	return nil
}
