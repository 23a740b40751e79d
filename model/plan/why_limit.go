package plan

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

// whyThisLimit always speaks of the engine's limit on requests, whether it is set or not.
func (f *findings) whyThisLimit(q Queue) string {
	name := f.engine().Newest().NameOf(lever.QueuedRequests)
	if !f.engine().Newest().Takes(lever.QueuedRequests) {
		name = "the engine's queue limit"
	}
	switch n := f.winner.MaxQueuedRequests; {
	case n > 0 && !f.searches():
		return fmt.Sprintf("Keep %s at %s: with no target on TTFT, no other limit can be shown to be better.",
			name, units.Count(n))
	case n > 0 && !f.changes(lever.QueuedRequests):
		return sentences(fmt.Sprintf("Keep %s at %s: no other value serves more in time.", name, units.Count(n)),
			f.whatOverloadDoes())
	case n > 0:
		return sentences(fmt.Sprintf("Set %s to %s.", name, units.Count(n)), f.whatOverloadDoes())
	case f.isPD() || !f.engine().Takes(lever.QueuedRequests):
		return sentences(fmt.Sprintf("Leave %s unset: %s.", name, f.whyNotInEngine()), f.whatStandsInFront(q))
	default:
		return fmt.Sprintf("Leave %s unset: %s.", name, f.whyNoCount())
	}
}

func (f *findings) whyNotInEngine() string {
	if why := f.engine().WhyNoQueueLimit(f.isPD()); why != "" {
		return why
	}
	if f.isPD() {
		return "a PD cluster must shed before either side starts work"
	}
	return "this engine has no flag for one"
}

func (f *findings) whatStandsInFront(q Queue) string {
	if q.Limit == 0 {
		return "No limit in front of it is advised either: " + f.whyNoCount() + "."
	}
	return sentences("The router holds the limit instead.", f.whatOverloadDoes())
}

// whyNoCount compares the advice with the best that a count of requests can do alone.
func (f *findings) whyNoCount() string {
	switch {
	case !f.searches():
		return "the scenario sets no target on TTFT to choose one by"
	case f.withholdsLimit():
		return "it counts requests until their last token, and the cost of decoding is unknown"
	}
	usual := f.Usual(f.winner.Deployment, &f.Overload.Reference)
	best := f.bestAlone(usual)
	value := "the best value, " + units.Count(int(usual.Get(best.Deployment))) + ", "
	compared := func(figure func(*choose.Candidate, choose.Effort) float64) string {
		return units.Share(figure(best, ownDraws)) + ", against " + units.Share(figure(f.winner, ownDraws))
	}
	switch {
	case f.Meets(f.winner) && !f.Meets(best):
		return value + "would miss the SLO"
	case best.Goodput(ownDraws) <= f.winner.Goodput(ownDraws)-choose.GoodputNoise/2:
		return value + "would give a goodput of " + compared((*choose.Candidate).Goodput)
	case best.OverloadGoodput(ownDraws) <= f.winner.OverloadGoodput(ownDraws)-choose.GoodputNoise:
		return value + "would give a goodput in overload of " + compared((*choose.Candidate).OverloadGoodput)
	case f.keeps() && !best.Keeps(f.Full):
		return value + "would not keep the targets in overload"
	default:
		return value + "would gain nothing that is beyond the noise between runs"
	}
}

// whatOverloadDoes quotes the bound that decided.
func (f *findings) whatOverloadDoes() string {
	if !f.searches() || !f.winner.Stress().Sheds() {
		return ""
	}
	doubt := ""
	if fit := f.given.Fit; fit.PrefillError+fit.DecodeError+fit.RunDrift+fit.Drift > 0 {
		doubt = ", allowing for the fit's uncertainty"
	}
	bound := f.winner.Bound(f.Full)
	return fmt.Sprintf("In overload the deployment then serves %s, and %s%s stays under %s in 19 runs out of 20%s.",
		perSecond(f.winner.Stress().Capacity),
		evaluate.NameOf(bound.Target.Statistic), evaluate.InStream(bound.Target.Stream),
		seconds(bound.Seconds()), doubt)
}

func perSecond(rate float64) string {
	if rate > 0 && rate < 1 {
		return "one request every " + seconds(1/rate)
	}
	return plainNumber(round(rate, 1)) + " requests a second"
}

// whatItCounts also says what a rejected client sees.
func (f *findings) whatItCounts(q Queue) string {
	engine := f.engine()
	switch {
	case q.Limit > 0 && f.limit.InFront():
		return sentences(f.whatTheRouterCounts(q), f.whatTheTokenLimitCounts())
	case q.Limit == 0 && f.winner.MaxQueuedTokens == 0:
		return ""
	case q.Limit == 0:
		return sentences(f.whatTheTokenLimitCounts(), rejection(engine, servers.BacklogFull))
	case engine.Limits.Queue == servers.UnfinishedPerServer:
		return sentences(engine.Title+" counts waiting and running requests together, over all DP ranks of a server.",
			f.whatTheTokenLimitCounts(), rejection(engine, servers.InFlightFull))
	}
	inAll := ""
	if ranks := f.given.Ranks(); ranks > 1 {
		inAll = fmt.Sprintf("Each DP rank of each replica has its own queue, so %s may wait in all.",
			units.Count(ranks*q.Limit))
	}
	return sentences("A full queue holds about "+about(float64(q.MaxQueuedTokens))+" prompt tokens.",
		inAll, rejection(engine, servers.QueueFull))
}

func (f *findings) whatTheTokenLimitCounts() string {
	tokens := f.winner.MaxQueuedTokens
	if tokens == 0 {
		return ""
	}
	inAll := ""
	if n := f.engine().APIServers(f.given.APIServers, f.given.DP); n > 1 {
		inAll = fmt.Sprintf(", in each of the server's %d API processes, so %s in all", n, units.Count(n*tokens))
	}
	return "The token limit counts whole prompts until their first token" + inAll + "."
}

// rejection is a sentence on what a client gets from a full engine.
func rejection(engine *servers.Profile, cause servers.Cause) string {
	refusal := engine.Refusal(cause)
	text := fmt.Sprintf("%s rejects with %d", engine.Title, refusal.Status)
	if refusal.Status != http.StatusTooManyRequests {
		text += ", not 429"
	}
	if refusal.InStream {
		text += ", and for a stream it does so inside an HTTP 200"
	}
	return text + "."
}

func (f *findings) whatTheRouterCounts(q Queue) string {
	r, cause := &f.winner.Router, servers.PrefillQueueFull
	var counts string
	switch q.Key {
	case lever.RouterCap:
		cause, counts = servers.RouterFull, "It counts requests until their last token, over all replicas"
		if r.QueueSize > 0 {
			counts += ", and others wait in the router for up to " + units.Duration(r.QueueTimeout)
		}
	case lever.PrefillCap:
		counts = "It counts the requests on each prefill server, until their prefill ends"
	default:
		counts = fmt.Sprintf("Each prefill server takes %s at a time, and others wait for any, for up to %s",
			units.Count(r.PrefillMaxInflight), units.Duration(r.PrefillQueueTimeout))
	}
	return fmt.Sprintf("The router's limit answers %d. %s; "+
		"that amounts to a queue of %s, or about %s prompt tokens, before each prefill rank. "+
		"With several routers or proxies, divide it among them.",
		f.router().Refusal(cause).Status, counts, units.Count(q.MaxQueuedRequests), about(float64(q.MaxQueuedTokens)))
}

func (f *findings) whatTimesOut() string {
	timeout := f.winner.WaitingTimeout
	if timeout == 0 || !f.changes(lever.WaitingTimeout) {
		return ""
	}
	rest := f.whatOverloadDoes()
	if f.limit.Get(f.winner.Deployment) > 0 {
		rest = "" // it has been said of the limit
	}
	return sentences(fmt.Sprintf("The waiting time-out rejects a request once it has queued for %s. "+
		"Unlike a count, it turns away only those that would be late, however long the prompts before them are.",
		units.Duration(timeout)), rest, rejection(f.engine(), servers.WaitingTimeout))
}

func (f *findings) releasesNeeded() string {
	if len(f.lines.Recent) == 0 {
		return ""
	}
	needs := make([]string, len(f.lines.Recent))
	for i, recent := range f.lines.Recent {
		needs[i] = fmt.Sprintf("%s needs %s %s or later", recent.Name, f.engine().Title, recent.Since)
	}
	return strings.Join(needs, ", and ") + ". For an older release, set engine_version."
}
