package loadgen

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen/internal/calibrate"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// DefaultBudget is about how long Calibrate loads a server, unless told otherwise.
const DefaultBudget = time.Minute

// minBudget leaves each step a few passes of a fast server.
const minBudget = 2 * time.Second

var errOutOfTime = limitReached("its share of the budget ran out")

// Budget bounds a calibration and says what it should cover.
type Budget struct {
	Time     time.Duration       // zero means DefaultBudget
	Scenario *scenarios.Scenario // optional: its lengths are covered, as far as Time allows
}

// Unknown fits the runs so far, which it must not change, and names the deployment keys
// that they leave in doubt, such as prefill.tokens_per_s. It should end when ctx does.
type Unknown func(ctx context.Context, runs []*record.Run) (keys []string, err error)

// Calibration is what CalibrateAdaptively measured.
type Calibration struct {
	// Runs are to be fitted. The first carries the warnings.
	Runs []*record.Run
	// Check is a moderate load unlike any of them, to be predicted from that fit.
	Check *record.Run
}

// Calibrate puts a bounded load on a server and returns what a fit needs: small
// runs, with the server idle between them. The first carries the warnings.
// On an error, the runs that were finished are returned with it.
func Calibrate(ctx context.Context, cfg Config, budget Budget) ([]*record.Run, error) {
	made, err := CalibrateAdaptively(ctx, cfg, budget, nil)
	return made.Runs, err
}

// CalibrateAdaptively gives the steps of Calibrate only a part of the budget. It then asks a
// few times what is unknown, probes for that, and ends with the check. The time that unknown
// takes counts against the budget, and keys for which there is no probe are passed over.
// With a nil unknown it is Calibrate, and there is no check.
func CalibrateAdaptively(ctx context.Context, cfg Config, budget Budget, unknown Unknown) (Calibration, error) {
	total := cmp.Or(budget.Time, DefaultBudget)
	if total < minBudget {
		return Calibration{}, inputErrorf("--budget %v is too short to measure anything: give %v or more",
			total, minBudget)
	}
	cfg.RunID, cfg.StartAt, cfg.Shard, cfg.Shards = "", time.Time{}, 0, 0
	c, err := newClient(cfg)
	if err != nil {
		return Calibration{}, err
	}
	defer c.server.CloseIdle()
	began := time.Now()
	if err := c.prepare(ctx, rand.Uint64()); err != nil {
		return Calibration{}, err
	}

	plan := calibrate.Config{
		Budget: total, Server: c.facts.Server, InputTokens: c.facts.InputTokens, PD: probe.IsPD(c.facts.Server),
		Measure: func(ctx context.Context, job calibrate.Job) (*record.Run, error) {
			return c.forJob(job, began).measure(ctx, job)
		},
	}
	if budget.Scenario != nil {
		if plan.Lengths, err = lengthsOf(ctx, budget.Scenario); err != nil {
			return Calibration{}, err
		}
	}
	if unknown != nil {
		plan.Unknown = func(ctx context.Context, runs []*record.Run) ([]string, error) {
			if c.Progress != nil {
				c.Progress(Progress{Phase: "calibrating: fitting", Elapsed: time.Since(began)})
			}
			return unknown(ctx, runs)
		}
	}
	made, err := calibrate.Run(ctx, plan)
	if len(made.Runs) > 0 {
		first := made.Runs[0]
		first.Warnings = slices.Concat(c.warnings, made.Warnings, first.Warnings)
	}
	return Calibration{Runs: made.Runs, Check: made.Check}, err
}

// forJob returns a copy of c for one job of a calibration that began at that time.
func (c *client) forJob(job calibrate.Job, began time.Time) *client {
	own := *c
	own.warnings = nil
	if len(job.Entries) == 1 {
		own.ScrapeEvery = -1 // a scrape would delay the one request being timed
	}
	if c.Progress != nil {
		own.Progress = func(p Progress) {
			p.Phase, p.Elapsed = "calibrating: "+job.Name, time.Since(began)
			c.Progress(p)
		}
	}
	return &own
}

func (c *client) measure(ctx context.Context, job calibrate.Job) (*record.Run, error) {
	stream := scenarios.Replayed{Name: "calibration", Entries: job.Entries, Concurrency: job.Concurrency}
	s := (&scenarios.Scenario{Name: job.Name}).Replay([]scenarios.Replayed{stream})
	ctx, cancel := context.WithTimeoutCause(ctx, job.Limit, errOutOfTime)
	defer cancel()

	var kept memory
	meta, err := c.load(ctx, s, freshSalts(), &kept)
	if stoppedByLimit := err == nil && !meta.Complete && ctx.Err() == nil; stoppedByLimit {
		err = errors.New("the calibration was stopped: " + meta.Stopped)
	}
	meta.Name, meta.Concurrency = "calibration: "+job.Name, job.Concurrency
	meta.Scenario, meta.Fingerprint = nil, ""
	// Misses are what the prefix step looks for.
	meta.Warnings = slices.DeleteFunc(meta.Warnings, func(w record.Warning) bool {
		return w.Code == string(warn.CacheBelowIntended)
	})
	return kept.run(meta), err
}
