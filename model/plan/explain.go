package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

// explain puts the findings into words.
func (f *findings) explain(a *Advice) {
	a.Verdict = f.verdict(a)
	a.Why = slices.DeleteFunc([]string{f.whyLimit(a), f.whereLimit(a), f.whyCache(a), f.whyNotLooser()},
		func(paragraph string) bool { return paragraph == "" })
	a.Review = f.review(a)
	a.Warnings = slices.Concat(a.Warnings, f.limitWarnings(a), f.cacheWarnings(a))
	if a.Warnings == nil {
		a.Warnings = []record.Warning{}
	}
}

func (f *findings) verdict(a *Advice) string {
	s := a.Predicted
	result := fmt.Sprintf("p99 TTFT is %s and %s of requests are rejected", seconds(s.TTFT.P99), units.Share(s.RejectedRate))
	if s.Outcomes.Rejected == 0 {
		result = fmt.Sprintf("p99 TTFT is %s and nothing is rejected", seconds(s.TTFT.P99))
	}
	switch {
	case len(f.targets) == 0 && a.Feasible:
		return "The scenario sets no TTFT target, so no limit is advised: add one, such as --set slo.ttft_p99=30s. On this scenario " + result + "."
	case a.Feasible && !hasSLO(f.scenario):
		return "The scenario sets no TTFT target, so the limit only keeps waits under the clients' time-out. With these flags " + result + "."
	case a.Feasible && !a.Queue.Met:
		return "The SLO holds on this scenario, but no limit is sure to keep it under overload or on a slower run. With these flags " + result + "."
	case a.Feasible:
		return "The SLO can be met. With these flags " + result + "."
	}

	shed := slices.IndexFunc(a.Missed, func(m Miss) bool { return m.Key == "max_rejected" })
	missed := make([]string, len(a.Missed))
	for i, m := range a.Missed {
		missed[i] = m.describe()
	}
	switch t := f.requests.bound.target; {
	case len(f.targets) > 0 && !a.Queue.Met && worst(f.targets, s).ratio <= 1:
		return fmt.Sprintf("No limit can guarantee %s. This run keeps it, but under overload or on a slower run even the shortest queue can miss it. With these flags %s.",
			t.describe(), strings.Join(missed, ", and "))
	case len(f.targets) > 0 && !a.Queue.Met:
		return fmt.Sprintf("No limit can meet %s: even the shortest queue is too slow. With these flags %s.", t.describe(), strings.Join(missed, ", and "))
	case len(f.targets) > 0 && shed >= 0:
		return fmt.Sprintf("%s and at most %s rejected cannot both be met. These flags keep the first, and %s.",
			capital(t.describe()), units.Share(a.Missed[shed].Target), strings.Join(missed, ", and "))
	default:
		return "The SLO cannot be met by these settings alone: " + strings.Join(missed, ", and ") + "."
	}
}

func (t target) describe() string {
	if t.timeout {
		return "a first token within the clients' " + seconds(t.seconds) + " time-out"
	}
	return fmt.Sprintf("a %s of %s%s", t.statistic.name, seconds(t.seconds), inStream(t.stream))
}

func (m Miss) describe() string {
	value, limit, where := units.Share(m.Value), units.Share(m.Target), inStream(m.Stream)
	switch m.Key {
	case "max_rejected":
		return fmt.Sprintf("%s of requests%s are rejected", value, where)
	case "max_abandoned":
		return fmt.Sprintf("clients give up on %s of requests%s (allowed: %s)", value, where, limit)
	case "max_failed":
		return fmt.Sprintf("%s of requests%s fail (allowed: %s)", value, where, limit)
	case "min_goodput":
		return fmt.Sprintf("goodput%s is %s (target: %s)", where, value, limit)
	case "min_hit_rate":
		return fmt.Sprintf("the hit rate%s is %s (target: %s)", where, value, limit)
	}
	i := slices.IndexFunc(latencyStatistics, func(s statistic) bool { return s.key == m.Key })
	return fmt.Sprintf("%s%s is %s (target: %s)", latencyStatistics[i].name, where, seconds(m.Value), seconds(m.Target))
}

func (f *findings) whyLimit(a *Advice) string {
	q, t := a.Queue, f.requests.bound.target
	if f.requests.limit == 0 {
		return ""
	}
	limit := units.Count(f.requests.limit)
	pace := fmt.Sprintf("Under overload the deployment serves %s.", perSecond(f.saturated.capacity))
	switch {
	case !f.requests.met:
		return fmt.Sprintf("Even at a limit of 1, %s can reach %s under overload or on a slow run, as a request still needs its own prefill and waits for the work under way. "+
			"%s is the largest limit that adds no more than a tenth to that.", t.statistic.name, seconds(f.requests.floor.ratio*f.requests.floor.target.seconds), limit)
	case f.requests.capped:
		return fmt.Sprintf("%s A limit of %s keeps %s, and is the highest that was tried.", pace, limit, t.describe())
	}
	doubt := ""
	if fit := f.given.Fit; fit.PrefillError+fit.DecodeError+fit.RunDrift+fit.Drift > 0 {
		doubt = ", allowing for the fit's uncertainty"
	}
	return fmt.Sprintf("%s A limit of %s is the largest that keeps %s, both on this scenario and when the queue stays full: at most %s in 19 runs out of 20%s.",
		pace, limit, t.describe(), seconds(q.BoundS), doubt)
}

// whereLimit says what the limit counts, and what a rejected client sees.
func (f *findings) whereLimit(a *Advice) string {
	d, q := f.given, a.Queue
	tokens := about(float64(q.MaxQueuedTokens))
	switch {
	case f.requests.limit == 0:
		return ""
	case hasTokenLimit(d):
		return "vLLM counts waiting and running requests together, over all DP ranks of a server, and the token limit counts whole prompts until their first token. " +
			"Either limit is enough on its own. Clients get a 503, as a status or inside the stream."
	case limiterOf(d) == queuedRequests:
		each := ""
		if n := schedulers(d); n > 1 {
			each = fmt.Sprintf(" Each DP rank of each replica has its own queue, so %s may wait in all.", units.Count(n*q.MaxQueuedRequests))
		}
		return fmt.Sprintf("A full queue holds about %s prompt tokens.%s SGLang rejects with 503, not 429, and for a stream it does so inside an HTTP 200.", tokens, each)
	}
	why := "This engine has no flag for a limit"
	if d.Mode == model.PD && d.Scheduler() == model.SGLang {
		why = "SGLang ignores --max-queued-requests in PD mode"
	} else if d.Mode == model.PD {
		why = "A PD cluster must shed before either side starts work"
	}
	return fmt.Sprintf("%s, so the limit goes in front of it and answers 429. It counts requests until their last token, over all replicas; "+
		"that amounts to a queue of %s, or about %s prompt tokens, before each prefill rank. With several routers or proxies, divide it among them.",
		why, units.Count(q.MaxQueuedRequests), tokens)
}

func (f *findings) whyNotLooser() string {
	p := f.looser
	switch {
	case p == nil:
		return ""
	case p.Limit == 0:
		return "With no limit this scenario alone would meet the SLO, but nothing would bound TTFT under overload."
	}
	return fmt.Sprintf("A limit of %s would meet the SLO on this scenario alone, but under overload it lets p99 TTFT reach %s.",
		units.Count(p.Limit), seconds(p.OverloadTTFTP99S))
}

func (f *findings) limitWarnings(a *Advice) (w warnings) {
	d, limit := f.given, f.requests.limit
	if limit == 0 {
		if len(f.targets) == 0 {
			w.add("no_ttft_target", "a limit needs a TTFT target: set slo.ttft_p99")
		}
		return w
	}
	if !a.Queue.Met {
		w.add("target_unreachable", "no limit meets %s under both this scenario and overload: raise the target, shorten the longest prompts or speed up prefill",
			f.requests.bound.target.describe())
	}
	// The work in a queue of n requests varies by spread/sqrt(n) of its mean.
	if spread := f.saturated.deviation / max(f.saturated.work, 1); !hasTokenLimit(d) && (spread >= 0.9 || spread/math.Sqrt(float64(a.Queue.MaxQueuedRequests)) >= 0.2) {
		w.add("lengths_vary", "the work per request varies widely (%s new tokens on average, with a standard deviation of %s), so a count protects badly: "+
			"the limit must allow for a run of long prompts, and so turns away short ones that would have been in time. "+
			"A separate pool for long prompts, or a gateway that limits tokens, would reject less",
			about(f.saturated.work), about(f.saturated.deviation))
	}
	if f.capBurstTTFT > 0 {
		w.add("cap_admits_burst", "the cap leaves room for requests that are decoding or cached, so if %s new ones reach an idle server at the same instant, p99 TTFT is %s: "+
			"if that can happen, add such a burst to the scenario", units.Count(limit), seconds(f.capBurstTTFT))
	}
	if f.overlapLimit > 0 {
		w.add("overlap_unknown", "the deployment does not say whether the scheduler overlaps batches, so this assumes it does not. "+
			"SGLang does unless started with --disable-overlap-schedule, and the limit is then %s, not %s: add --set overlap=true, or false to confirm",
			units.Count(f.overlapLimit), units.Count(limit))
	}
	if allowed := f.scenario.SLO.MaxRejected; a.Feasible && allowed != nil && a.Interval != nil && a.Interval.RejectedRate[1] > *allowed {
		w.add("marginal", "the SLO holds narrowly: other draws of this scenario reject up to %s, and %s is allowed",
			units.Share(a.Interval.RejectedRate[1]), units.Share(*allowed))
	}
	if a.Predicted.Outcomes.Rejected > 0 && !boundsRejections(f.scenario) {
		w.add("rejections_unbounded", "the SLO does not say how much may be rejected, so this plan accepts %s, while gate would accept none: set slo.max_rejected",
			units.Share(a.Predicted.RejectedRate))
	}
	if limiterOf(d) == routerCap && d.Scheduler() == model.SGLang {
		w.add("router_token_bucket", "the router's limit is a hard cap in smg 1.13. In sglang-router 0.3.2 it is a token bucket that also refills at %s a second, "+
			"reads a rate of 0 as unset, and so lets long requests pile up; --rate-limit-tokens-per-second 1 comes nearest there. Check the cap with a burst", units.Count(limit))
		w.add("router_retries", "keep --queue-size 0, as time in the router's queue adds to TTFT, and --disable-retries, as the router otherwise tries a failed request five times; "+
			"in sglang-router 0.3.2 ten failures in a row open the circuit breaker for 60 s, unless --disable-circuit-breaker is given")
	} else if d.Scheduler() == model.SGLang && replicas(d) > 1 {
		w.add("router_retries", "SGLang's router tries a rejected non-streaming request five times, and in sglang-router 0.3.2 ten such 503s in a row shut a healthy worker out for 60 s: "+
			"start it with --disable-retries --disable-circuit-breaker")
	}
	return w
}

type warnings []record.Warning

func (w *warnings) add(code, format string, args ...any) {
	*w = append(*w, record.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

func seconds(s float64) string { return units.Duration(time.Duration(s * float64(time.Second))) }

// about writes a count to two significant figures.
func about(n float64) string {
	return units.Count(int64(round(n, min(0, 1-int(math.Log10(max(n, 1))))) + 0.5))
}

func perSecond(rate float64) string {
	if rate > 0 && rate < 1 {
		return "one request every " + seconds(1/rate)
	}
	return plainNumber(round(rate, 1)) + " requests a second"
}

func inStream(name string) string {
	if name == "" {
		return ""
	}
	return " in stream " + name
}

func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
