package plan

import (
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/flags"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

// intervalDraws is the fewest that have a 5th and a 95th percentile. They may cost up to intervalBudget requests.
const (
	intervalDraws  = 19
	intervalBudget = 120_000
)

// ownDraws gives the figures that are printed, so that predict shows the same.
var ownDraws = choose.Effort{Scenario: 1, Overload: 1}

// findings are the figures behind an advice.
type findings struct {
	*planner
	winner *choose.Candidate
	lines  flags.Lines
	// allBounds asks for the bound in overload at each limit of the trade-off.
	allBounds bool

	current *sim.Result // of the settings as they are, even if the server does not start with them
	// limit is the winner's limit on requests, or else the usual one.
	limit lever.Limit

	interval *sim.Interval
	caveats  []record.Warning // about the prediction
}

func (p *planner) examine(winner *choose.Candidate, allBounds bool) *findings {
	f := &findings{planner: p, winner: winner, allBounds: allBounds}
	f.lines = flags.Write(flags.Change{
		Scenario: p.Scenario, Given: p.tier.Simulable(), Advised: winner.Deployment,
		Tier: p.tier, TierSteps: p.cache.Steps,
	})
	f.current = p.Simulate(p.Scenario, p.tier.Simulable(), evaluate.Own)
	f.limit = p.Counting(winner.Deployment, &p.Overload.Reference)
	f.predictIntervals()
	return f
}

func (f *findings) engine() *servers.Profile { return lever.Engine(f.given) }
func (f *findings) router() *servers.Profile { return lever.Router(f.winner.Deployment) }
func (f *findings) isPD() bool               { return f.given.Mode == deploy.PD }

func (f *findings) changes(key string) bool { return slices.Contains(f.winner.Changes, key) }

// keeps reports whether the winner holds the latency targets in overload.
func (f *findings) keeps() bool { return f.searches() && f.winner.Keeps(f.Full) }

// withholdsLimit reports whether the usual limit was left out of the search for want of the cost of decoding.
func (f *findings) withholdsLimit() bool {
	return f.DecodeIsUnknown() && lever.CountsDecoding(f.given, f.Usual(f.Present, &f.Overload.Reference).Key)
}

// predictIntervals finds the model's reasons to doubt the prediction and, if the scenario is small enough to repeat
// as often as they need, its intervals.
func (f *findings) predictIntervals() {
	draws := intervalDraws
	if f.Size*intervalDraws > intervalBudget {
		draws = 1
	}
	options := sim.PredictOptions{Replications: draws}
	prediction, err := sim.Predict(f.Context(), f.Scenario, f.winner.Deployment, options)
	if err != nil {
		f.Fail(err)
		return
	}
	f.caveats = prediction.Warnings
	if draws == intervalDraws {
		f.interval = &prediction.Interval
	}
}

// advice holds the figures. The headroom, the remedies and the words come later.
func (f *findings) advice() *Advice {
	predicted := f.winner.Own()
	return &Advice{
		Feasible:        predicted.Verdict.Passed(),
		Missed:          evaluate.Misses(predicted.Verdict),
		Remedies:        []Remedy{},
		Set:             deploy.Diff(f.given, f.winner.Deployment),
		Flags:           f.lines.Flags,
		Queue:           f.queue(),
		HiCache:         f.hiCache(),
		Predicted:       predicted.Summary,
		Current:         f.current.Summary,
		Overload:        f.winner.Stress().Summary,
		CurrentOverload: f.Now.Stress().Summary,
		Interval:        f.interval,
		TradeOff:        f.tradeOff(),
		OtherLimits:     f.otherLimits(),
		Curve:           curvePoints(f.curve, f.tier, nil),
	}
}

// explain adds the words.
func (f *findings) explain(a *Advice, doubts []doubt) {
	a.Trusted = len(doubts) == 0
	a.Changes = f.describeChanges()
	a.Queue.Reason, a.HiCache.Reason = f.whyThisLimit(a.Queue), f.whyCache(a.HiCache)
	a.Why = withoutEmpty([]string{
		a.Queue.Reason, f.whatItCounts(a.Queue), f.whatTimesOut(), a.HiCache.Reason, f.releasesNeeded(),
	})
	a.Story, a.Verdict = f.verdict(a)
	if a.Story.Doubts = describeDoubts(doubts); !a.Trusted {
		a.Verdict = sentences("This plan cannot be trusted.", sentences(a.Story.Doubts...),
			"What follows is only what the model gives.", a.Verdict)
	}
	a.Review, a.Warnings = f.review(a), f.warnings(a, doubts)
}

func (f *findings) queue() Queue {
	d := f.winner.Deployment
	q := Queue{
		Key: f.limit.Key, Limit: int(f.limit.Get(d)), MaxQueuedTokens: d.MaxQueuedTokens,
		WaitingTimeoutS: d.WaitingTimeout.Seconds(), Met: f.keeps(),
	}
	if f.searches() {
		bound := f.winner.Bound(f.Full)
		q.Target, q.TargetS = bound.Target.Key(), bound.Target.Seconds
		q.BoundS, q.Replications = bound.Seconds(), f.Full.Overload
	}
	if q.Limit == 0 {
		return q
	}
	q.MaxQueuedRequests = q.Limit
	switch {
	case lever.CountsDecoding(d, q.Key):
		q.MaxInFlight = q.Limit
	case f.limit.InFront() && f.searches() && !f.DecodeIsUnknown():
		q.MaxInFlight = f.bestAlone(f.Cap(d, &f.Overload.Reference)).Router.MaxConcurrentRequests
	}
	if f.limit.InFront() {
		q.MaxQueuedRequests = f.queueBehindRouter(q.Limit)
	}
	if q.MaxQueuedTokens == 0 {
		q.MaxQueuedTokens = int(float64(q.MaxQueuedRequests) * f.PromptTokens)
		if !f.limit.InFront() {
			q.MaxQueuedTokens /= f.engine().APIServers(d.APIServers, d.DP)
		}
	}
	return q
}

// bestAlone is the winner with the best value of one limit, in place of its own limits.
func (f *findings) bestAlone(l lever.Limit) *choose.Candidate {
	return f.Climb(f.Lift(f.winner.Deployment), l)
}

// queueBehindRouter is the queue for each rank that the router's limit amounts to.
func (f *findings) queueBehindRouter(limit int) int {
	ranks, slots, full := f.given.Ranks(), f.winner.MaxRunningRequests, f.winner.Stress()
	// By Little's law. One of those without a first token is in prefill.
	queue := int(math.Ceil(full.Capacity*full.Summary.TTFT.Mean/float64(ranks))) - 1
	if f.limit.Key == lever.RouterCap {
		queue = min(queue, limit/ranks-1)
		if f.engine().HasTrait(lever.FixedSlots) && slots > 0 {
			queue = min(queue, limit/ranks-slots)
		}
	}
	return max(1, queue)
}

// gbPlaces rounds memory to the MB.
const gbPlaces = 3

func (f *findings) hiCache() HiCache {
	h := describeTier(f.tier, f.cache.Steps)
	if keepsPresent := f.cache.Steps == 0 && f.tier.Asked() && f.tier.Starts(); keepsPresent {
		h.fill(f.tier, f.tier.PresentTokens(), f.tier.PresentGB())
	}
	h.DeviceTokens, h.Saving = f.given.KV.DeviceTokens, f.cache.Saving
	if !h.Enable {
		return h
	}
	if h.DeviceTokens > 0 {
		h.Ratio = round(float64(h.Tokens)/float64(h.DeviceTokens), 2)
	}
	h.Without, h.With = f.effect(f.Of(f.tier.With(f.winner.Deployment, 0))), f.effect(f.winner)
	return h
}

// describeTier gives the memory that a tier of so many steps takes, and may take. Steps may be 0.
func describeTier(t hosttier.Tier, steps int) HiCache {
	h := HiCache{Ranks: t.Pools(), BytesPerToken: t.BytesPerToken(), UsableGB: t.UsableGB()}
	h.CeilingTokens, _ = t.CeilingTokens()
	if steps == 0 {
		return h
	}
	h.fill(t, t.Tokens(steps), t.HostGB(t.Tokens(steps)))
	if t.Sizing == hosttier.BySize && t.Rules.PerRank {
		_, h.SizeGB = t.Setting(steps)
		h.ExtraGB = round(t.HostGB(h.Tokens)*t.KV.ExtraBytes/t.BytesPerToken(), gbPlaces)
	}
	return h
}

func (h *HiCache) fill(t hosttier.Tier, tokens int, hostGB float64) {
	h.Enable, h.Tokens = true, tokens
	h.HostGB = round(hostGB, gbPlaces)
	h.NodeGB = round(h.HostGB*t.NodeShare(), gbPlaces)
	h.SizeGB = round(h.HostGB/float64(h.Ranks), gbPlaces)
}

func (f *findings) effect(c *choose.Candidate) *Effect {
	s := &c.Own().Summary
	return &Effect{
		Limit: int(f.limit.Get(c.Deployment)), HitRate: s.HitRate, TTFTP99S: s.TTFT.P99,
		RejectedRate: s.RejectedRate, CapacityPerS: f.saturated(c).Capacity,
	}
}

// saturated is c in a steady overload. If c sheds nothing, a cap that only just keeps it full makes it steady.
func (f *findings) saturated(c *choose.Candidate) *evaluate.Stress {
	if stress := c.Stress(); stress.Sheds() {
		return stress
	}
	return f.behindLimits(c)
}

// behindLimits is that capped overload. It shows what runs out, which a tight limit can hide.
func (p *planner) behindLimits(c *choose.Candidate) *evaluate.Stress {
	return p.Of(choose.Capped(p.Workload, c.Deployment)).Stress()
}

func round(v float64, places int) float64 {
	scale := math.Pow10(places)
	return math.Round(v*scale) / scale
}
