package loadgen

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen/internal/audit"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// lateStart is how long after the common start time a shard may still join.
	// Everything that it missed goes out at once.
	lateStart = 2 * time.Second
	// notice before the start keeps the sink's set-up from making the first requests late.
	notice = 20 * time.Millisecond
)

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
	defer c.server.CloseIdle()
	if late := time.Since(c.StartAt); !c.StartAt.IsZero() && late > lateStart {
		return record.Meta{}, inputErrorf("--start-at passed %v ago: give a time by which every shard will be ready",
			late.Round(time.Second))
	}
	c.prioritized = s.Prioritized()
	if err := c.assignLanes(s); err != nil {
		return record.Meta{}, err
	}
	text := c.chooseSalts(s)
	if err := c.prepare(ctx, text.shared); err != nil {
		return record.Meta{}, err
	}
	if err := c.checkScenario(ctx, s); err != nil {
		return record.Meta{}, err
	}
	return c.load(ctx, s, text, sink)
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

// load sends a scenario to a server that has been prepared for.
func (c *client) load(ctx context.Context, s *scenarios.Scenario, text salts, sink Sink) (record.Meta, error) {
	meta, err := c.describe(s)
	if err != nil {
		return record.Meta{}, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	books := audit.New(c.setting(s))
	d := newDispatcher(ctx, stop, c, s, text, books)
	if d.start, err = c.begin(sink, &meta); err != nil {
		return record.Meta{}, err
	}

	out := &sinkGuard{stop: stop}
	endScraping := c.startScraping(ctx, d.start, func(sample record.Sample) {
		out.do(func() error {
			books.Sampled(sample)
			return sink.Sample(sample)
		})
	})
	dog := newWatchdog(c.Config, longestTimeout(s), d.start, stop)
	landed := func(f *flight) {
		books.Landed(&f.record, f.intent, f.counted)
		dog.landed(&f.record)
		out.do(func() error { return sink.Write(&f.record) })
	}
	tick := func() {
		progress := d.progress(books.Outcomes())
		dog.tick(d.moved.Swap(false), progress.InFlight)
		books.Tick(int(d.waiting.Load()))
		if c.Progress != nil {
			c.Progress(progress)
		}
	}
	d.attack(landed, tick)

	cause := cmp.Or(out.failure(), context.Cause(ctx))
	meta.Warnings = slices.Concat(meta.Warnings, endScraping(), books.Warnings())
	if cause == nil {
		cause = dog.ended(func() bool { return c.isDown(ctx) })
	}
	c.server.CloseIdle() // the sink may need a descriptor to finish
	return conclude(meta, cause, books)
}

func (c *client) setting(s *scenarios.Scenario) audit.Setting {
	setting := audit.Setting{Server: c.facts.Server, Sharded: c.Shards > 1}
	for i := range s.Streams {
		l := c.laneOf(i)
		setting.TemplateTokens = max(setting.TemplateTokens, l.templateTokens)
		setting.Unstreamed = setting.Unstreamed || !l.sender.Form.Streams
		setting.Datasets = setting.Datasets || s.Streams[i].Dataset.Path != ""
	}
	return setting
}

func longestTimeout(s *scenarios.Scenario) (longest time.Duration) {
	for i := range s.Streams {
		longest = max(longest, s.ClientOf(i).Timeout)
	}
	return longest
}

// isDown asks for a page. A server that is only slow to give it is not down.
func (c *client) isDown(ctx context.Context) bool {
	status, _, err := c.server.Get(ctx, c.server.URL(probe.ModelsPath))
	unreachable := status == 0 && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded)
	// A model server's own router says the same while its breaker is open.
	noUpstream := status == http.StatusServiceUnavailable && !c.facts.Server.Router
	return unreachable || noUpstream || status == http.StatusBadGateway
}

// describe returns what is known of a run before it starts.
func (c *client) describe(s *scenarios.Scenario) (record.Meta, error) {
	scenario, err := json.Marshal(s)
	if err != nil {
		return record.Meta{}, fmt.Errorf("recording the scenario: %w", err)
	}
	meta := record.Meta{
		Version: record.FormatVersion, Kind: record.Measured, Name: s.Name, API: string(c.API),
		Scenario: scenario, Fingerprint: s.Fingerprint(), Seed: s.Seed,
		Shard: c.Shard, Shards: c.Shards, Server: c.facts.Server, Warnings: c.warnings,
	}
	onePlainStream := len(s.Streams) == 1 && s.Streams[0].Turns <= 1
	asWritten := c.Shards <= 1 && cmp.Or(s.Load, 1) == 1 && cmp.Or(s.Growth, 1) == 1
	if onePlainStream && asWritten {
		meta.Concurrency = s.Streams[0].Arrivals.Concurrency
	}
	return meta, nil
}

// begin opens the sink. It returns the run's start on the monotonic clock, and notes it in meta.
func (c *client) begin(sink Sink, meta *record.Meta) (time.Time, error) {
	if !c.StartAt.IsZero() {
		meta.Start = c.StartAt.UTC()
		return time.Now().Add(time.Until(c.StartAt)), sink.Begin(*meta)
	}
	start := time.Now().Add(notice)
	meta.Start = start.UTC()
	err := sink.Begin(*meta)
	if now := time.Now(); now.After(start) {
		start, meta.Start = now, now.UTC()
	}
	return start, err
}

// conclude says how a run ended, where cause is what stopped it early.
func conclude(meta record.Meta, cause error, books *audit.Audit) (record.Meta, error) {
	if cause == nil {
		meta.Complete = true
		if lastError, none := books.Unanswered(); none {
			return meta, errors.New("the server answered no request: " + lastError)
		}
		return meta, nil
	}
	meta.Stopped = cause.Error()
	if errors.Is(cause, context.Canceled) {
		meta.Stopped = "interrupted"
	}
	meta.Warnings = append(meta.Warnings, warn.Incomplete.Newf("the run was stopped early: %s", meta.Stopped))
	if errors.As(cause, new(limitReached)) {
		return meta, nil
	}
	return meta, cause
}
