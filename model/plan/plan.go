package plan

import (
	"context"
	"errors"
	"fmt"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// maxPlanRequests bounds the scenario, which is simulated one or two hundred times.
	maxPlanRequests = 1_000_000
	// A bound needs a deviation, and so two draws. More than the most would take hours.
	fewestReplications = 2
	mostReplications   = 1000
)

// Options adjust [Advise]. The zero value is ready to use.
type Options struct {
	// Replications is the number of draws on which the best candidates are compared. Zero picks up to 20, fewer for
	// a large scenario.
	Replications int
	// Measured is what a run of the scenario gave on the deployment. A model that misses it is not trusted.
	Measured *record.Summary
	// Gateway asks for [Advice.Gateway].
	Gateway bool
	// Bounds asks for what a report draws: [LimitPoint.BoundS] at every limit, and [Advice.OtherLimits].
	Bounds bool
	// Progress, if set, is told each step as it starts.
	Progress func(step string)
}

func (o Options) begin(step string) {
	if o.Progress != nil {
		o.Progress(step)
	}
}

// Advise chooses the settings of d that serve the most requests of s in time, and predicts the result. An SLO that
// cannot be met is not an error: see [Advice.Feasible]. Errors are faults in s or d, or the context's.
func Advise(ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, opt Options) (*Advice, error) {
	if d.Prefill.TokensPerS <= 0 {
		return nil, errors.New(
			"plan needs the prefill rate: give --deployment or --url, or --set prefill.tokens_per_s=N")
	}
	opt.begin("sizing the host cache")
	p, err := newPlanner(ctx, s, d, opt)
	if err != nil {
		return nil, err
	}
	opt.begin("searching the settings")
	finalists := p.explore()
	opt.begin("confirming the best")
	f := p.examine(p.confirm(finalists), opt.Bounds)
	a := f.advice()

	opt.begin("finding the headroom")
	a.Headroom, a.CurrentHeadroom = f.headrooms()
	if f.winner.Own().Verdict.Missed() {
		opt.begin("finding what would meet the SLO")
		a.Remedies = f.remedies(a)
	}
	if opt.Gateway {
		opt.begin("finding a gateway's cap")
		a.Gateway = f.gateway()
	}
	f.explain(a, f.doubts(opt.Measured))
	if err := p.Err(); err != nil {
		return nil, err
	}
	return a, nil
}

// Check reports what [Advise] would refuse however d's costs turn out, so that a server need not be measured in vain.
func Check(s *scenarios.Scenario, d *deploy.Deployment, opt Options) error {
	if n := opt.Replications; n != 0 && (n < fewestReplications || n > mostReplications) {
		return fmt.Errorf("%d replications: choose from %d to %d", n, fewestReplications, mostReplications)
	}
	if size := s.Size(); size > maxPlanRequests {
		return fmt.Errorf("the scenario has about %s requests, and plan takes at most %s: "+
			"shorten its durations, which keeps the mix and the rate", units.Count(size), units.Count(maxPlanRequests))
	}
	_, err := hosttier.New(d)
	return err
}
