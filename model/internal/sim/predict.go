package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// The 5th and 95th percentiles of 39 draws are the 2nd and 38th exactly, and
	// 19 is the fewest that have such percentiles.
	defaultReplications = 39
	fewestReplications  = 19
	replicationBudget   = 4_000_000 // requests, a few seconds' work, before the default is cut
	maxReplications     = 10_000
)

// PredictOptions tunes Predict.
type PredictOptions struct {
	// Replications is the number of draws behind the intervals. Zero chooses 39,
	// or fewer for a large scenario.
	Replications int
	Keep         bool // fill in Prediction.Run
	Packed       bool // with Keep, put its attempts in Run.Packed
}

// Prediction summarises the draw that `run` would send, with intervals.
type Prediction struct {
	record.Summary
	Interval Interval    `json:"interval"`
	Work     Work        `json:"work"`
	Run      *record.Run `json:"-"`
}

// Predict simulates s on d, using all cores.
func Predict(ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, o PredictOptions) (*Prediction, error) {
	if o.Replications < 0 || o.Replications > maxReplications {
		return nil, fmt.Errorf("%d replications: choose from 1 to %d", o.Replications, maxReplications)
	}
	var requests record.Packed
	own := Setup{Trial: Trial{Seed: s.Seed}}
	if o.Keep {
		own.Record = func(r *record.Request) { requests.Put(r.Seq, r) }
		own.watch = &watch{every: finestLook}
	}
	main, others, err := drawAll(ctx, s, d, own, o.Replications)
	if err != nil {
		return nil, err
	}
	p := &Prediction{Summary: main.Summary, Work: main.Work}
	p.Interval = intervals(main, others, &d.Fit)
	doubts := append(Caveats(d, main), absentTenants(s, d)...)
	if slices.ContainsFunc(s.Streams, func(st scenarios.Stream) bool { return st.Dataset.Path != "" }) {
		doubts = append(doubts, warn.LengthsAssumed.Newf("a dataset's lengths are estimated from its characters; "+
			"for the server's own counts, predict a RUN of it"))
	}
	p.Warnings = append(p.Warnings, doubts...)
	if len(others) < fewestReplications {
		p.Warnings = append(p.Warnings, warn.FewReplications.Newf(
			"the intervals rest on %d of the %d replications that 90%% needs, so they are too narrow: "+
				"raise --replications", p.Interval.Replications, fewestReplications))
	}
	if o.Keep {
		p.Run = predictedRun(s, d, &requests, doubts)
		p.Run.Samples = own.watch.samples()
	}
	if o.Keep && !o.Packed {
		p.Run, err = p.Run.Unpacked(ctx)
	}
	return p, err
}

// drawAll simulates the scenario's own draw, and the replications on uncertain servers.
func drawAll(
	ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, own Setup, replications int,
) (main *Result, others []*Result, err error) {
	size, uncertain := s.Size(), d
	// Only a draw shows how much a closed loop sends, and how far a load goes beyond the fit's.
	if replications == 0 && s.ClosedLoop() || d.Fit.MaxPromptTokens > 0 {
		if main, err = Run(ctx, s, d, own); err != nil {
			return nil, nil, err
		}
		size = max(size, main.Summary.Requests+main.Summary.Warmup)
		uncertain = FarFromEvidence(d, main)
	}
	if replications == 0 {
		replications = min(defaultReplications, replicationBudget/max(size, 1))
	}
	if replications == 1 { // the draw itself is the one replication
		replications = 0
	}
	results, errs := make([]*Result, replications+1), make([]error, replications+1)
	results[0] = main
	parallel.For(len(results), func(i int) {
		switch {
		case i > 0:
			results[i], errs[i] = Simulate(ctx, s, uncertain, Trial{Seed: s.Seed + uint64(i), Uncertain: true})
		case main == nil:
			results[i], errs[i] = Run(ctx, s, d, own)
		}
	})
	return results[0], results[1:], cmp.Or(errs...)
}

func predictedRun(
	s *scenarios.Scenario, d *deploy.Deployment, requests *record.Packed, warnings []record.Warning,
) *record.Run {
	deployment, _ := d.MarshalJSON()
	return &record.Run{Packed: requests, Meta: record.Meta{
		Kind: record.Predicted, Name: s.Name, Complete: true, Seed: s.Seed, Fingerprint: s.Fingerprint(),
		Start:    time.Unix(0, 0).UTC(), // fixed, so that the same seed gives the same bytes
		Scenario: config.JSON(s), Deployment: deployment, Warnings: warnings,
		Server: record.Server{Engine: d.Scheduler(), Mode: d.Mode},
	}}
}
