package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// DefaultBudget is about how long Calibrate loads a server, unless told otherwise.
const DefaultBudget = time.Minute

const (
	minBudget      = 2 * time.Second
	defaultLongest = 16384 // tokens, where no scenario says what matters
	shortPrompt    = 32
	// shortOutput is more than one token because a reasoning parser may swallow the first.
	shortOutput = 4
)

// Budget bounds a calibration and says what it should cover.
type Budget struct {
	Time     time.Duration       // zero means DefaultBudget
	Scenario *scenarios.Scenario // optional: its lengths are covered, as far as Time allows
}

// calibration plans each step from what the earlier ones measured. Times are in seconds.
type calibration struct {
	*client
	ctx      context.Context
	began    time.Time
	deadline time.Time
	random   *rand.Rand
	runs     []*record.Run

	wantPrompt, wantOutput int
	longest                int   // the longest prompt that was served
	prefill                curve // TTFT by prompt tokens, when idle
	step                   curve // time for one token each, by requests decoding at once
}

// Calibrate puts a bounded load on a server and returns what a fit needs: small
// runs, with the server idle between them. The first carries the warnings.
// On an error, the runs that were finished are returned with it.
func Calibrate(ctx context.Context, cfg Config, budget Budget) ([]*record.Run, error) {
	total := cmp.Or(budget.Time, DefaultBudget)
	if total < minBudget {
		return nil, inputErrorf("--budget %v is too short to measure anything: give %v or more", total, minBudget)
	}
	cfg.RunID, cfg.StartAt, cfg.Shard, cfg.Shards = "", time.Time{}, 0, 0
	c, err := newClient(cfg)
	if err != nil {
		return nil, err
	}
	defer c.transport.CloseIdleConnections()
	began := time.Now()
	if err := c.prepare(ctx, rand.Uint64()); err != nil {
		return nil, err
	}
	k := &calibration{
		client: c, ctx: ctx, began: began, deadline: time.Now().Add(total), random: rand.New(rand.NewPCG(1, 2)),
		wantPrompt: defaultLongest, wantOutput: 16,
		prefill: curve{least: 1, most: 2}, step: curve{least: 0.3, most: 1},
	}
	if budget.Scenario != nil {
		sizes := sample(budget.Scenario)
		k.wantPrompt, k.wantOutput = max(sizes.longPrompt, 1024), max(sizes.meanOutput, shortOutput)
	}
	err = k.steps()
	if len(k.runs) > 0 {
		k.runs[0].Warnings = append(c.warnings, k.runs[0].Warnings...)
	}
	return k.runs, err
}

func (k *calibration) steps() error {
	steps := []struct {
		name  string
		share float64
		run   func(seconds float64) error
	}{
		{"length sweep", 27, k.sweep},
		{"decode", 15, k.decode},
		{"burst", 13, k.burst},
		{"limit", 12, k.limit},
		{"overload", 14, k.overload},
		{"prefixes", 19, k.prefixes},
	}
	// Each step takes its share of what is left, so that one's slack or overrun goes to the rest.
	shares := 100.0
	for _, s := range steps {
		left := time.Until(k.deadline).Seconds()
		if left <= 0 {
			k.warn(warnShortBudget, "the time ran out before the %s step; raise --budget", s.name)
			break
		}
		if err := s.run(left * s.share / shares); err != nil {
			return err
		}
		shares -= s.share
	}
	return nil
}

// measure runs entries as one run, which it cuts off after limit seconds.
func (k *calibration) measure(name string, entries []scenarios.Entry, concurrency int, limit float64) (*record.Run, error) {
	s := (&scenarios.Scenario{Name: name}).Replay([]scenarios.Replayed{{Name: "calibration", Entries: entries, Concurrency: concurrency}})
	c := *k.client
	c.warnings = nil
	if len(entries) == 1 {
		c.ScrapeEvery = -1 // a scrape would delay the one request being timed
	}
	if k.Progress != nil {
		c.Progress = func(p Progress) {
			p.Phase, p.Elapsed = "calibrating: "+name, time.Since(k.began)
			k.Progress(p)
		}
	}
	ctx, cancel := context.WithTimeoutCause(k.ctx, duration(limit), errOutOfTime)
	defer cancel()
	var kept memory
	meta, err := c.load(ctx, s, freshSalts(), &kept)
	meta.Name, meta.Concurrency, meta.Scenario, meta.Fingerprint = "calibration: "+name, concurrency, nil, ""
	// Misses are what the prefix step looks for.
	meta.Warnings = slices.DeleteFunc(meta.Warnings, func(w record.Warning) bool { return w.Code == warnCacheMissed })
	run := kept.run(meta)
	if err == nil && !meta.Complete && ctx.Err() == nil {
		err = errors.New("the calibration was stopped: " + meta.Stopped)
	}
	return run, err
}

var errOutOfTime = limitReached("its share of the budget ran out")

// keep measures a run that was planned to last at most planned seconds, and
// leaves the server idle. A run may overstay, as one that is cut tells less.
func (k *calibration) keep(name string, entries []scenarios.Entry, concurrency int, planned float64) (*record.Run, error) {
	run, err := k.measure(name, entries, concurrency, min(2*planned, time.Until(k.deadline).Seconds()+planned/2)+1)
	if err != nil {
		return nil, fmt.Errorf("calibrating (%s): %w", name, err)
	}
	k.runs = append(k.runs, run)
	if !run.Complete {
		// The server may still hold what was abandoned. A new request ends after it.
		if _, err := k.measure("waiting for the queue to empty", distinct(1, shortPrompt, shortOutput), 1, planned+5); err != nil {
			return nil, err
		}
	}
	return run, sleep(k.ctx, duration(min(planned/20, 0.25)))
}

func distinct(n, prompt, output int) []scenarios.Entry {
	entries := make([]scenarios.Entry, n)
	for i := range entries {
		entries[i] = scenarios.Entry{PromptTokens: prompt, OutputTokens: output}
	}
	return entries
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// clamp rounds x down into [low, high]. Where they cross, high wins.
func clamp(x float64, low, high int) int { return int(min(max(x, float64(low)), float64(high))) }
