package evaluate

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// firstFresh is above every draw on which a search compares settings.
	firstFresh = 10_000
	// A further draw is as likely to fall in any gap between mostFresh of them. So if one at most misses, nine in ten
	// pass. A scenario that freshBudget requests cannot repeat so often may miss none.
	mostFresh   = 19
	freshBudget = 100_000

	// runaway is how many times the attempts that a scenario could need are rejected before a run is given up.
	runaway = 10
)

// Ordeal is one draw of a workload, and what befalls the fleet in it.
type Ordeal struct {
	// Setup needs no seed.
	sim.Setup
	Draw int
	// Whole runs it to its end, even after the SLO is lost.
	Whole bool
}

// Undergo runs an ordeal. Once a target is lost beyond recall it stops: the score then has an empty result, and a
// verdict of that one miss, with no value.
func (w *Workload) Undergo(d *deploy.Deployment, o Ordeal) Score {
	if o.Whole {
		return w.untilLost(w.Scenario, d, o, neverLost)
	}
	return w.untilLost(w.Scenario, d, o, w.lateBeyondRecall())
}

func neverLost(*record.Request) *slo.Finding { return nil }

// untilLost also stops a closed loop that runs away: it sends again at once when it is rejected, so a tight limit can
// make it send without end. That scores as a run that served nothing.
func (w *Workload) untilLost(
	s *scenarios.Scenario, d *deploy.Deployment, o Ordeal, lost func(*record.Request) *slo.Finding,
) Score {
	ctx, cut := context.WithCancel(w.ctx)
	defer cut()
	var miss *slo.Finding
	retries := 0
	for i := range s.Streams {
		retries = max(retries, s.ClientOf(i).Retries)
	}
	rejections, see := runaway*w.Size*float64(1+retries), o.Record
	o.Record = func(r *record.Request) {
		if see != nil {
			see(r)
		}
		if r.Outcome == record.Rejected {
			rejections--
		}
		if miss == nil {
			miss = lost(r)
		}
		if miss != nil || rejections < 0 {
			cut()
		}
	}
	inner := New(ctx)
	inner.err.Store(w.err.Load())
	result := inner.run(s, d, o.Draw, o.Setup)
	switch {
	case miss != nil:
		return Score{Result: &sim.Result{}, Verdict: slo.Verdict{*miss}}
	case rejections < 0:
		result.Summary = record.Summary{Requests: 1, Outcomes: record.Outcomes{Rejected: 1}, RejectedRate: 1}
	case inner.Err() != nil:
		w.Fail(inner.Err())
	}
	return Score{Result: result, Verdict: slo.Judge(s, &result.Summary)}
}

// lateBeyondRecall counts the requests that pass each limit on a quantile, and returns the miss once they are more
// than the whole run could make up for.
func (w *Workload) lateBeyondRecall() func(*record.Request) *slo.Finding {
	const largerDraw, few = 1.25, 20
	quantiles := slices.DeleteFunc(slices.Clone(w.Targets), func(t Target) bool {
		return t.Timeout || t.Statistic.Percent == 0 || w.HasClosedLoop()
	})
	late := make([]float64, len(quantiles))
	return func(r *record.Request) *slo.Finding {
		for i, t := range quantiles {
			seconds, _ := t.Statistic.Sample(r, record.Targets{})
			if seconds <= t.Seconds || r.Warmup || t.Stream != "" && t.Stream != r.Stream {
				continue
			}
			if late[i]++; late[i] > largerDraw*w.Size*float64(100-t.Statistic.Percent)/100+few {
				return &slo.Finding{Target: t.Statistic, Stream: t.Stream, Limit: t.Seconds, Missed: true}
			}
		}
		return nil
	}
}

// Confirmation counts fresh draws, and those of them that missed nothing.
type Confirmation struct {
	Draws  int `json:"draws"`
	Passed int `json:"passed"`
}

// Proof is how a deployment fared on fresh draws. If it does not hold, Failed is the first that missed.
type Proof struct {
	Holds bool
	Confirmation
	Failed Ordeal
}

// Confirm reports whether d meets the SLO nine times in ten, on draws that no search has seen, and on a server as
// slow as its fit allows. Setup gives what else befalls each.
func (w *Workload) Confirm(d *deploy.Deployment, setup func() sim.Setup) Proof {
	p := Proof{Confirmation: Confirmation{Draws: w.Draws(freshBudget, mostFresh)}}
	allowed := int32(p.Draws / mostFresh)
	ordeal := func(i int) Ordeal {
		o := Ordeal{Setup: setup(), Draw: firstFresh + i}
		o.Slow = true
		return o
	}
	var misses atomic.Int32
	missed := make([]bool, p.Draws)
	parallel.For(p.Draws, func(i int) {
		if misses.Load() > allowed {
			return
		}
		if missed[i] = w.Undergo(d, ordeal(i)).Verdict.Missed(); missed[i] {
			misses.Add(1)
		}
	})
	p.Holds, p.Passed = misses.Load() <= allowed, p.Draws-int(misses.Load())
	if !p.Holds {
		p.Passed, p.Failed = 0, ordeal(slices.Index(missed, true))
	}
	return p
}

// Undisturbed is the setup of a draw in which nothing befalls the fleet.
func Undisturbed() sim.Setup { return sim.Setup{} }
