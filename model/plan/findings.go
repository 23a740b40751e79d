package plan

import (
	"slices"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

// findings gathers what the searches found, for the advice and its wording.
type findings struct {
	*planner
	given   *model.Deployment
	tier    hostTier
	current *model.Result
	cache   cacheChoice
	outcome
	uncached *outcome // without the host tier, if one is advised

	overlapLimit  int         // the limit if the scheduler overlaps, when that is lower and was not stated
	capBurstTTFT  float64     // p99 when a router's cap fills at one instant, if that breaks a target
	routedHitRate float64     // under cache-aware routing, when that is not in use and might help
	looser        *LimitPoint // a higher limit that meets the SLO, but only on the scenario itself
}

// settle chooses the limit for the advised cache, and enlarges the cache if only that meets the SLO.
func (f *findings) settle() {
	at := func(steps int) outcome { return f.outcomeOf(f.tier.with(f.given, steps)) }
	f.outcome = at(f.cache.steps)
	if len(f.missed) == 0 || f.cache.steps == f.cache.top {
		return
	}
	larger := at(f.cache.top)
	if len(larger.missed) > 0 {
		return
	}
	steps := span{low: f.cache.steps + 1, high: f.cache.top - 1, guess: f.cache.steps + 1, step: (f.cache.top - f.cache.steps) / 8}.
		smallest(func(steps int) bool {
			o := at(steps)
			if len(o.missed) == 0 {
				larger = o // each success is smaller than the one before
			}
			return len(o.missed) == 0
		})
	f.outcome = larger
	f.cache.steps, f.cache.saving, f.cache.enlarged = steps, f.cache.savingAt(steps), true
}

func (f *findings) advice() *Advice {
	a := &Advice{
		Feasible: len(f.missed) == 0, Missed: f.missed, Remedies: []Remedy{},
		Predicted: f.predicted.Summary, Current: f.current.Summary, Overload: f.saturated.Summary,
		Queue: f.queue(), HiCache: f.tier.describe(f.cache.steps), Flags: f.flags(), Set: f.sets(),
		TradeOff: f.tradeOff(), Curve: f.cache.curve.points(f.tier, nil),
	}
	a.HiCache.Saving = f.cache.saving
	if f.uncached != nil {
		a.HiCache.Without, a.HiCache.With = f.uncached.effect(), f.effect()
	}
	a.Interval, a.Warnings = f.uncertainty()
	if limiterOf(f.given) == routerCap && f.requests.met {
		burst := f.simulate(burstOf(f.patient, f.requests.limit), f.deployment, f.trial(0, nil)).Summary
		if worst(f.targets, burst).ratio > 1 {
			f.capBurstTTFT = burst.TTFT.P99
		}
	}
	if d := *f.deployment; schedulers(&d) > 1 && d.Router.Policy != cacheAware && f.cache.curve.maxHitRate() >= minSaving {
		d.Router.Policy = cacheAware
		f.routedHitRate = f.simulate(f.scenario, &d, f.trial(0, nil)).Summary.HitRate
	}
	if d := f.deployment; f.requests.met && d.Scheduler() == model.SGLang && !d.Overlap && !d.Given("overlap") {
		overlapped := unlimited(d)
		overlapped.Overlap = true
		search := limitSearch{f.planner, overlapped, limiterOf(d), f.overload}
		if n := search.lower(f.requests); n < f.requests.limit {
			f.overlapLimit = max(n, 1)
		}
	}
	return a
}

// uncertainty gives the prediction's intervals, if the scenario is small enough
// to repeat as often as they need, and the model's reasons to doubt it.
func (f *findings) uncertainty() (*model.Interval, []record.Warning) {
	const forInterval = 19
	n := forInterval
	if f.size*forInterval > 2*requestBudget {
		n = 1
	}
	prediction, err := model.Predict(f.scenario, f.deployment, model.PredictOptions{Replications: n})
	if err != nil {
		f.fail(err)
		return nil, nil
	}
	// The review has its own words for an ignored limit.
	warnings := slices.DeleteFunc(append([]record.Warning{}, prediction.Warnings...), func(w record.Warning) bool {
		return w.Code == "few_replications" || w.Code == "limit_ignored"
	})
	if n == 1 {
		return nil, warnings
	}
	return &prediction.Interval, warnings
}

func (f *findings) queue() Queue {
	d, c := f.deployment, f.requests
	q := Queue{Key: string(limiterOf(d)), Met: c.met}
	if c.limit == 0 {
		return q
	}
	q.Target, q.TargetS = c.bound.target.key(), c.bound.target.seconds
	q.BoundS, q.Replications = c.bound.ratio*q.TargetS, c.replications
	q.MaxQueuedRequests = c.limit
	switch {
	case limiterOf(d) == routerCap:
		// One of those without a first token is in prefill, not in the queue.
		q.MaxInFlight, q.MaxQueuedRequests = c.limit, max(1, f.saturated.waiting/schedulers(d)-1)
		if slots := d.MaxRunningRequests; d.Scheduler() == model.LlamaCpp && slots > 0 {
			q.MaxQueuedRequests = max(1, min(q.MaxQueuedRequests, c.limit/schedulers(d)-slots))
		}
	case hasTokenLimit(d):
		q.MaxInFlight, q.MaxQueuedTokens, q.Met = c.limit, f.tokens.limit, c.met && f.tokens.met
		return q
	}
	q.MaxQueuedTokens = int(float64(q.MaxQueuedRequests) * f.mix.promptTokens)
	return q
}

func (o outcome) effect() *Effect {
	s := o.predicted.Summary
	return &Effect{
		Limit: o.requests.limit, HitRate: s.HitRate, TTFTP99S: s.TTFT.P99,
		RejectedRate: s.RejectedRate, CapacityPerS: o.saturated.capacity,
	}
}
