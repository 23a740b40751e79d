package plan

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	overloadFactor = 3 // demand over capacity

	// An overload has at least overloadRequests, and overloadFills times as
	// many as the deployment holds, so that most of it meets a full queue.
	overloadRequests = 2400
	overloadFills    = 15
	overloadRetries  = 2

	// saturatedShare is the least share of rejections that counts as overload.
	// It is well under two thirds, since a rejection ends a conversation.
	saturatedShare = 0.25

	floodRate = 1e6 // conversations a second: all at once
)

// overload is the scenario's mix, arriving faster than one deployment can serve it.
type overload struct {
	rate     float64 // conversations a second
	capacity float64 // requests a second that were served when it was measured
}

// overloadOf measures what d can serve and picks a rate well above it.
func (p *planner) overloadOf(d *model.Deployment) overload {
	const floodSize = 100 // for each scheduler
	d = unlimited(d)
	var served int
	var last time.Duration
	flood := p.scenario.Sustained(floodRate, min(floodSize*schedulers(d), maxHeld))
	p.simulate(flood, d, p.trial(0, func(r *record.Request) {
		if r.Turn == 0 && r.Outcome == record.OK {
			served++
			last = max(last, r.Sent+r.TTFT)
		}
	}))
	o := overload{capacity: float64(max(served, 1)) / max(last.Seconds(), 1e-6)}
	o.rate = overloadFactor * o.capacity / p.mix.turns

	// A flood sees only first turns and a cold cache, so correct it under a plausible limit.
	l := limiterOf(d)
	limit := p.guess(d, l, o)
	for range 8 {
		run := p.saturate(l.with(d, limit), o, float64(limit*l.copies(d)))
		o.capacity = max(run.capacity, 1e-6)
		needed := overloadFactor * o.capacity / p.mix.turns
		if run.Summary.RejectedRate >= saturatedShare {
			o.rate = max(o.rate, needed)
			break
		}
		o.rate = max(2*o.rate, needed)
	}
	return o
}

// guess is the limit, in steps of its grain, whose queue takes the tightest target to drain.
func (p *planner) guess(d *model.Deployment, l limiter, o overload) int {
	held := 16 * float64(schedulers(d))
	if len(p.targets) > 0 {
		held = o.capacity * p.tightest().seconds
	}
	_, requests := l.grain(p.mix)
	return int(max(1, min(held, maxHeld)/float64(l.copies(d))/requests))
}

// sustained builds the overload for a deployment that queues so many requests in all.
func (p *planner) sustained(d *model.Deployment, o overload, queued float64) *scenarios.Scenario {
	held, requests := p.overloadSize(d, queued)
	// Rejections cut conversations short, to about half.
	s := *p.scenario.Sustained(o.rate, int(math.Ceil(requests/max(1, p.mix.turns/2))))
	// Retries keep the queue fuller and conversations alive; more than a few add only cost.
	s.Warmup, s.Client = 0, p.patient.Client
	s.Client.Retries = min(s.Client.Retries, overloadRetries)
	if slices.ContainsFunc(p.targets, target.isCentral) {
		// The short waits of a queue still filling would flatter a mean, though not a tail.
		fill := held * overloadFactor / (overloadFactor - 1) / (o.rate * p.mix.turns)
		s.Warmup = time.Duration(fill * float64(time.Second))
	}
	return &s
}

func (p *planner) overloadSize(d *model.Deployment, queued float64) (held, requests float64) {
	held = queued + p.running(d)
	return held, max(overloadRequests, overloadFills*held)
}

// loads lists what a limit must withstand, the scenario itself last. Sustained
// overload may leave out its cold start, and keeps conversations going, whose
// later turns are cached. If so a second overload covers the other extreme: a
// crowd of newcomers, counted from the first.
func (p *planner) loads(d *model.Deployment, o overload, queued float64) []*scenarios.Scenario {
	steady := p.sustained(d, o, queued)
	if steady.Warmup == 0 && p.mix.turns < 1.5 {
		return []*scenarios.Scenario{steady, p.patient}
	}
	_, requests := p.overloadSize(d, queued)
	crowd := *p.scenario.Sustained(max(o.rate, overloadFactor*o.capacity), int(requests))
	crowd.Warmup = 0
	return []*scenarios.Scenario{steady, &crowd, p.patient}
}

// running estimates the requests that d takes in before any has to queue.
func (p *planner) running(d *model.Deployment) float64 {
	if d.Decode.Step+d.Decode.PerRequest+d.Decode.Per1KTokens == 0 {
		return 0
	}
	most := math.Inf(1)
	if d.MaxRunningRequests > 0 {
		most = float64(d.MaxRunningRequests)
	}
	if d.KV.DeviceTokens > 0 {
		most = min(most, float64(d.KV.DeviceTokens)/p.mix.newTokens)
	}
	if math.IsInf(most, 1) {
		return 0
	}
	return min(most*float64(schedulers(d)), maxHeld)
}

// saturation is one draw of an overload, looked at closely.
type saturation struct {
	*model.Result
	capacity float64 // first tokens a second, once under way
	waiting  int     // most requests at once that had no first token yet

	work, deviation float64 // new tokens in an admitted request: mean and standard deviation
}

func (p *planner) saturate(d *model.Deployment, o overload, queued float64) saturation {
	var sent, first []time.Duration
	var work []float64
	var end time.Duration // of the arrivals; later turns trail on at a lower rate
	result := p.simulate(p.sustained(d, o, queued), d, p.trial(0, func(r *record.Request) {
		if r.Turn == 0 && r.Try == 0 {
			end = max(end, r.Sent)
		}
		if r.Outcome == record.OK {
			sent, first = append(sent, r.Sent), append(first, r.Sent+r.TTFT)
			work = append(work, newTokens(r))
		}
	}))
	slices.Sort(sent)
	slices.Sort(first)
	run := saturation{Result: result, capacity: result.Summary.Throughput.Requests}
	if len(work) > 1 {
		run.work, run.deviation = stat.MeanStdDev(work, nil)
	}
	from, _ := slices.BinarySearch(first, end/4)
	if to, _ := slices.BinarySearch(first, end); to > from {
		run.capacity = float64(to-from) / (end - end/4).Seconds()
	}
	for i, at := range sent {
		done, _ := slices.BinarySearch(first, at)
		run.waiting = max(run.waiting, i+1-done)
	}
	return run
}
