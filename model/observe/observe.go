// Package observe turns what production recorded into a deployment and a scenario, with no load test.
// It opens no connection.
//
// sources.go reads, and observe.go has the stages in order. A source is a request log (log.go) or a
// history of metrics (metrics.go), and each has a file for the evidence that it gives the fit.
// server.go fits the deployment, check.go replays the scenario on it, drift.go compares both with
// earlier ones, and files.go writes them down.
//
// The packages below this one:
//
//	calls    the formats of request logs
//	demand   what clients wanted, from what happened to them
//	traffic  rates and lengths, as a scenario states them
package observe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/observe/internal/traffic"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// Options say what is known beside the sources. The zero value knows nothing.
type Options struct {
	// Known holds keys to keep. If it was itself fitted, its costs, and the settings that the sources
	// show, are estimated again and compared, apart from the keys in Keep.
	Known *deploy.Deployment
	Keep  []string
	// EarlierTraffic, if set, is compared with the traffic that is found.
	EarlierTraffic *scenarios.Scenario
}

// Observation is what the sources showed.
type Observation struct {
	Deployment *deploy.Deployment  `json:"deployment"`
	Estimates  []estimate.Estimate `json:"estimates"`
	// Traffic is that of the whole Range or, where that would be too much to plan with, of its Busiest stretch.
	Traffic *scenarios.Scenario `json:"traffic"`

	Range    Stretch  `json:"range"`
	Busiest  Stretch  `json:"busiest"`
	Measured Measured `json:"measured"` // over the whole Range
	Timeline []Moment `json:"timeline"` // of the whole Range

	Check Check    `json:"check"`
	Drift []Change `json:"drift,omitempty"`

	// TrafficNotes and ServerNotes say in sentences what each file rests on, and what is unknown.
	TrafficNotes []string         `json:"traffic_notes"`
	ServerNotes  []string         `json:"server_notes"`
	Warnings     []record.Warning `json:"warnings"`
}

// Stretch is a part of the observed time.
type Stretch struct {
	// From and To are zero if the source has no dates.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Offset from the start of the Range, and Duration, are in seconds.
	Offset   float64 `json:"offset_s"`
	Duration float64 `json:"duration_s"`
	Requests int     `json:"requests"` // attempts
	Name     string  `json:"name"`
}

// source is a log or a history, as far as it shows the traffic.
type source interface {
	// span is what it covers.
	span() history.Span
	// measure summarises a span, and timeline equal parts of one.
	measure(history.Span) Measured
	timeline(history.Span) []Moment
	// busiest finds a stretch of the whole that holds about so many attempts, or else lasts so long.
	busiest(attempts int, length time.Duration) history.Span
	// describe gives the traffic of a span, with its totals.
	describe(history.Span, *Observation) (*scenarios.Scenario, traffic.Totals, error)
}

const (
	// mostRequests in a scenario keep plan quick.
	mostRequests = 100_000
	// shortestStretch lets a queue build up, however many requests that takes.
	shortestStretch = 2 * time.Minute
	// busyShare is how much of a range its busiest stretch is, where the scenario holds it all.
	busyShare = 10
)

// Observe estimates the deployment and the traffic from what s has read.
func (s *Sources) Observe(ctx context.Context, opts Options) (*Observation, error) {
	o := &Observation{Warnings: []record.Warning{}}
	opts.Known = cmp.Or(opts.Known, &deploy.Deployment{})
	logged, metered, err := s.open(o)
	if err != nil {
		return nil, err
	}
	var src source = metered
	if logged != nil { // it knows each request
		src = logged
	}

	s.progress("describing the traffic")
	stretch := o.survey(src)
	totals, err := o.describeTraffic(ctx, src, stretch)
	if err != nil {
		return nil, err
	}
	server := serverFit{
		Observation: o, opts: opts, progress: s.progress,
		logged: logged, metered: metered, asked: s.Server, stretch: stretch,
	}
	if err := server.run(ctx); err != nil {
		return nil, err
	}
	s.progress("replaying the traffic")
	if err := o.check(ctx, src, stretch); err != nil {
		return nil, err
	}
	server.describe()
	o.compareServer(opts.Known, server.fresh, totals)
	o.compareTraffic(ctx, opts.EarlierTraffic)
	return o, ctx.Err()
}

func (o *Observation) warn(code warn.Code, format string, args ...any) {
	o.Warnings = append(o.Warnings, code.Newf(format, args...))
}

func (o *Observation) noteTraffic(format string, args ...any) {
	o.TrafficNotes = append(o.TrafficNotes, fmt.Sprintf(format, args...))
}

// survey measures the whole range, and returns the stretch that the scenario is to hold.
func (o *Observation) survey(src source) history.Span {
	whole := src.span()
	o.Measured, o.Timeline = src.measure(whole), src.timeline(whole)
	o.Range = stretchOf(whole, whole, o.Measured.Requests)
	nameBusiest := func(attempts int, length time.Duration) history.Span {
		busiest := src.busiest(attempts, length)
		o.Busiest = stretchOf(busiest, whole, src.measure(busiest).Requests)
		return busiest
	}
	if o.Measured.Requests > mostRequests {
		return nameBusiest(mostRequests, shortestStretch)
	}
	nameBusiest(0, whole.Length()/busyShare)
	return whole
}

func stretchOf(span, whole history.Span, attempts int) Stretch {
	s := Stretch{
		Offset: (span.From - whole.From).Seconds(), Duration: span.Length().Seconds(), Requests: attempts,
		Name: span.String(),
	}
	if span.Dated() {
		s.From, s.To = history.Time(span.From), history.Time(span.To)
	}
	return s
}

func (o *Observation) describeTraffic(ctx context.Context, src source, stretch history.Span) (traffic.Totals, error) {
	s, totals, err := src.describe(stretch, o)
	if err != nil {
		return totals, err
	}
	s.Version, s.Name = 1, "observed"
	// It is read back as its file will be, which also checks it.
	if o.Traffic, err = scenarios.Parse("traffic.yaml", config.YAML(s)); err != nil {
		return totals, fmt.Errorf("the traffic of %s makes no scenario; choose less with --from and --to:\n%w",
			stretch, err)
	}
	o.Traffic.Seed = traffic.PickSeed(ctx, o.Traffic, totals)
	return totals, ctx.Err()
}
