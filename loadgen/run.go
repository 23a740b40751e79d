package loadgen

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// lateStart is how long after the common start time a shard may still join.
// Everything that it missed goes out at once.
const lateStart = 2 * time.Second

// Sink receives a run as it happens, from one goroutine at a time. An error stops the run.
type Sink interface {
	// Begin comes first, once the server has been checked and before any load.
	Begin(record.Meta) error
	// Write receives each attempt as it ends, which is not in the order of Seq.
	Write(*record.Request) error
	Sample(record.Sample) error
}

// Run checks the server, sends it the scenario and returns the run's final Meta.
//
// Once the sink has begun, every attempt that was started is written to it and
// the Meta is valid, even with an error. Cancelling ctx abandons the attempts
// in flight. Reaching a stop limit is no error, but leaves the run incomplete.
func Run(ctx context.Context, s *scenarios.Scenario, cfg Config, sink Sink) (record.Meta, error) {
	c, err := newClient(cfg)
	if err != nil {
		return record.Meta{}, err
	}
	defer c.transport.CloseIdleConnections()
	if late := time.Since(c.StartAt); !c.StartAt.IsZero() && late > lateStart {
		return record.Meta{}, inputErrorf("--start-at passed %v ago: give a time by which every shard will be ready", late.Round(time.Second))
	}
	salts := c.chooseSalts(s)
	if err := c.prepare(ctx, salts.shared); err != nil {
		return record.Meta{}, err
	}
	if err := c.checkContext(s); err != nil {
		return record.Meta{}, err
	}
	return c.load(ctx, s, salts, sink)
}

// Collect is Run into memory. The run is nil if no load was sent.
func Collect(ctx context.Context, s *scenarios.Scenario, cfg Config) (*record.Run, error) {
	var kept memory
	meta, err := Run(ctx, s, cfg, &kept)
	if meta.Kind == "" {
		return nil, err
	}
	return kept.run(meta), err
}

func (c *client) load(parent context.Context, s *scenarios.Scenario, salts salts, sink Sink) (record.Meta, error) {
	meta, err := c.describe(s)
	if err != nil {
		return record.Meta{}, err
	}
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	d := newDispatcher(ctx, stop, c, s, salts)

	// A moment's notice keeps the sink's set-up from making the first requests late.
	d.start = time.Now().Add(20 * time.Millisecond)
	if !c.StartAt.IsZero() {
		d.start = time.Now().Add(time.Until(c.StartAt)) // on the monotonic clock
	}
	meta.Start = cmp.Or(c.StartAt, d.start).UTC()
	if err := sink.Begin(meta); err != nil {
		return record.Meta{}, err
	}
	if now := time.Now(); c.StartAt.IsZero() && now.After(d.start) {
		d.start, meta.Start = now, now.UTC()
	}

	out := &guardedSink{stop: stop}
	endScraping := c.startScraping(ctx, d.start, func(s record.Sample) {
		out.do(func() error {
			d.audit.sampled(s)
			return sink.Sample(s)
		})
	})
	watch := watchdog{d: d, lastMove: d.start}
	d.attack(func(f *flight) {
		d.audit.landed(f)
		watch.landed(&f.record)
		out.do(func() error { return sink.Write(&f.record) })
	}, func() {
		p := d.progress()
		watch.tick(p.InFlight)
		d.audit.tick(int(d.waiting.Load()))
		if c.Progress != nil {
			c.Progress(p)
		}
	})
	cause := cmp.Or(out.failure(), context.Cause(ctx))
	meta.Warnings = slices.Concat(meta.Warnings, endScraping(), d.audit.warnings(c))
	c.transport.CloseIdleConnections() // the sink may need a descriptor to finish
	return conclude(meta, cause, d.audit)
}

func (c *client) describe(s *scenarios.Scenario) (record.Meta, error) {
	scenario, err := json.Marshal(s)
	if err != nil {
		return record.Meta{}, fmt.Errorf("recording the scenario: %w", err)
	}
	concurrency := 0
	if len(s.Streams) == 1 && s.Streams[0].Turns <= 1 && c.Shards <= 1 && cmp.Or(s.Load, 1) == 1 {
		concurrency = s.Streams[0].Arrivals.Concurrency
	}
	return record.Meta{
		Concurrency: concurrency, Version: record.FormatVersion, Kind: record.Measured, Name: s.Name, API: string(c.API),
		Scenario: scenario, Fingerprint: s.Fingerprint(), Seed: s.Seed,
		Shard: c.Shard, Shards: c.Shards, Server: c.server, Warnings: c.warnings,
	}, nil
}

// conclude says how a run ended, where cause is what stopped it early.
func conclude(meta record.Meta, cause error, a *audit) (record.Meta, error) {
	if meta.Complete = cause == nil; meta.Complete {
		if a.attempts > 0 && a.answered == 0 {
			return meta, errors.New("the server answered no request: " + a.lastError)
		}
		return meta, nil
	}
	if meta.Stopped = cause.Error(); errors.Is(cause, context.Canceled) {
		meta.Stopped = "interrupted"
	}
	meta.Warnings = append(meta.Warnings, warning(record.WarnIncomplete, "the run was stopped early: %s", meta.Stopped))
	if errors.As(cause, new(limitReached)) {
		return meta, nil
	}
	return meta, cause
}

// startScraping returns what ends the scraping and gives its warnings.
func (c *client) startScraping(ctx context.Context, start time.Time, keep func(record.Sample)) (end func() []record.Warning) {
	ctx, cancel := context.WithCancel(ctx)
	targets := c.scrapeTargets()
	warnings := make([][]record.Warning, len(targets))
	var wg sync.WaitGroup
	for i, u := range targets {
		wg.Go(func() {
			if sleep(ctx, time.Until(start)) == nil {
				warnings[i] = c.watchMetrics(ctx, u, start, keep)
			}
		})
	}
	return func() []record.Warning {
		cancel()
		wg.Wait()
		return slices.Concat(warnings...)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// guardedSink takes turns at a sink, and stops the run at its first error.
type guardedSink struct {
	stop context.CancelCauseFunc
	mu   sync.Mutex
	err  error
}

func (g *guardedSink) do(write func() error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err != nil {
		return
	}
	if g.err = write(); g.err != nil {
		g.stop(g.err)
	}
}

func (g *guardedSink) failure() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}

// memory is the Sink behind Collect.
type memory struct {
	requests []record.Request
	samples  []record.Sample
}

func (m *memory) Begin(record.Meta) error { return nil }

func (m *memory) Write(r *record.Request) error {
	m.requests = append(m.requests, *r)
	return nil
}

func (m *memory) Sample(s record.Sample) error {
	m.samples = append(m.samples, s)
	return nil
}

func (m *memory) run(meta record.Meta) *record.Run {
	slices.SortFunc(m.requests, func(a, b record.Request) int { return cmp.Compare(a.Seq, b.Seq) })
	slices.SortStableFunc(m.samples, func(a, b record.Sample) int { return cmp.Compare(a.At, b.At) })
	return &record.Run{Meta: meta, Requests: m.requests, Samples: m.samples}
}
