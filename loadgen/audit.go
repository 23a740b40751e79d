package loadgen

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// Codes of warnings that are used in more than one place.
const (
	warnLimitIgnored = "queue_limit_not_enforced"
	warnShortBudget  = "short_budget"
	warnCacheMissed  = "cache_below_intended"
	warnPreflight    = "preflight_failed"
)

const (
	lateDispatch = 50 * time.Millisecond
	slowWrite    = 250 * time.Millisecond
	// maxSegments bounds the memory spent on knowing which prefixes were sent.
	maxSegments = 1 << 20
)

// audit compares what happened with what was meant to, in sums. The pacer calls
// reusable, scrapers call sampled, and the goroutine that takes results the rest.
type audit struct {
	seen      map[uint64]struct{} // segments that were sent
	forgot    bool                // seen is full
	peakQueue float64             // scraped from one server

	attempts, answered int
	outcomes           [4]int
	late, slow         delays
	faults             map[fault]int
	lastError          string

	waiting, peakWaiting int // attempts without a token: at the last tick, and the most over two

	// Sums over ok attempts.
	uncounted               int
	intended, counted, miss int // prompt tokens, and by how many the counts were off
	asked, produced         int // output tokens
	reusableAll, newTokens  int
	cache                   struct{ attempts, prompt, reusable, found int } // where the server reported it
}

type fault struct{ reason, message string }

// delays counts the attempts that were held up.
type delays struct {
	count int
	worst time.Duration
}

func (d *delays) add(delay, tolerated time.Duration) {
	if delay > tolerated {
		d.count++
		d.worst = max(d.worst, delay)
	}
}

func newAudit() *audit { return &audit{seen: map[uint64]struct{}{}, faults: map[fault]int{}} }

// reusable returns how much of a prompt this run has sent before.
func (a *audit) reusable(attempt *scenarios.Attempt) (tokens int) {
	for _, s := range attempt.Prompt {
		if _, ok := a.seen[s.ID]; ok {
			tokens += s.Tokens
		} else if a.forgot = len(a.seen) >= maxSegments; !a.forgot {
			a.seen[s.ID] = struct{}{}
		}
	}
	if attempt.Try > 0 {
		return attempt.PromptTokens
	}
	return tokens
}

func (a *audit) sampled(s record.Sample) {
	a.peakQueue = max(a.peakQueue, s.Values["sglang:num_queue_reqs"])
}

func (a *audit) tick(waiting int) {
	a.peakWaiting, a.waiting = max(a.peakWaiting, min(a.waiting, waiting)), waiting
}

func (a *audit) landed(f *flight) {
	r := &f.record
	a.attempts++
	a.outcomes[r.Outcome]++
	// Giving up on a slow server is a measurement, and not a failure to reach it.
	if r.Status != 0 || r.Reason == record.ReasonTimeout {
		a.answered++
	}
	a.late.add(r.Dispatched-r.Scheduled, lateDispatch)
	a.slow.add(r.Sent-r.Dispatched, slowWrite)
	if r.Outcome == record.Failed {
		a.lastError = r.Error
		key := fault{r.Reason, r.Error}
		if _, known := a.faults[key]; !known && len(a.faults) >= 64 {
			key.message = "" // messages that hold an id are all different
		}
		a.faults[key]++
	}
	if r.Outcome != record.OK {
		return
	}
	a.reusableAll, a.newTokens = a.reusableAll+f.reusable, a.newTokens+r.PromptTokens-max(r.CachedTokens, f.reusable)
	if !f.counted {
		a.uncounted++
		return
	}
	a.intended, a.counted = a.intended+f.intended, a.counted+r.PromptTokens
	a.miss += max(r.PromptTokens-f.intended, f.intended-r.PromptTokens)
	a.asked, a.produced = a.asked+r.MaxTokens, a.produced+r.OutputTokens
	if r.CachedTokens >= 0 {
		a.cache.attempts++
		a.cache.prompt += r.PromptTokens
		a.cache.reusable += int(float64(f.reusable) * float64(r.PromptTokens) / float64(max(f.intended, 1)))
		a.cache.found += r.CachedTokens
	}
}

func (a *audit) warnings(c *client) []record.Warning {
	var f facts
	a.checkClient(&f)
	a.checkFaults(&f)
	a.checkLengths(&f)
	a.checkCache(&f, c)
	a.checkLimit(&f, c.server)
	return f.warnings
}

func (a *audit) checkClient(f *facts) {
	if 100*a.late.count > a.attempts {
		f.warn("client_behind", "the load generator fell behind: %d of %d attempts started late, by up to %s. "+
			"That is not the server's doing, and is not in its TTFT; give this machine less to do, or use --shard",
			a.late.count, a.attempts, units.Duration(a.late.worst))
	}
	if 100*a.slow.count > a.attempts {
		f.warn("slow_send", "%d of %d attempts took up to %s to connect and upload, which is not in their TTFT; "+
			"check this machine's load, the network and the listen backlog", a.slow.count, a.attempts, units.Duration(a.slow.worst))
	}
}

// checkFaults gives each kind of failure one warning, with its commonest message.
func (a *audit) checkFaults(f *facts) {
	totals, example := map[string]int{}, map[string]string{}
	for _, key := range slices.SortedFunc(maps.Keys(a.faults), func(x, y fault) int {
		return cmp.Or(a.faults[y]-a.faults[x], cmp.Compare(x.message, y.message))
	}) {
		totals[key.reason] += a.faults[key]
		example[key.reason] = cmp.Or(example[key.reason], key.message)
	}
	for _, reason := range slices.Sorted(maps.Keys(totals)) {
		n, message := totals[reason], example[reason]
		switch reason {
		case record.ReasonClient:
			f.warn("client_resources", "%d of %d attempts never left this machine (%s). That is the load generator's fault, not the server's: "+
				"raise ulimit -n or net.ipv4.ip_local_port_range, or use --shard", n, a.attempts, message)
		case record.ReasonOutage:
			f.warn("outage", "%d of %d attempts found the server down, which is not shedding (%s)", n, a.attempts, message)
		default:
			f.warn("failed_"+reason, "%d of %d attempts failed: %s", n, a.attempts, message)
		}
	}
}

func (a *audit) checkLengths(f *facts) {
	ok := a.outcomes[record.OK]
	if a.uncounted > 0 {
		f.warn("no_usage", "%d of %d replies had no token counts, so their records hold the intended prompt length and count each event as a token", a.uncounted, ok)
	}
	if n := ok - a.uncounted; a.miss > a.intended/50+2*n {
		f.warn("prompt_length", "prompts were meant to average %d tokens, and the server counted %d (off by %d on average); the records hold its counts",
			a.intended/n, a.counted/n, a.miss/n)
	}
	if 10*a.produced < 9*a.asked {
		f.warn("output_length", "replies had %s of the tokens asked for, so the load was lighter than meant; the server may not honour ignore_eos",
			units.Share(float64(a.produced)/float64(a.asked)))
	}
}

func (a *audit) checkCache(f *facts, c *client) {
	k := a.cache
	if k.attempts == 0 {
		if 20*a.reusableAll > a.intended && a.uncounted == 0 {
			f.warn("cache_not_reported", "the server does not report cached tokens, so the hit rate is unknown; "+
				"start SGLang with --enable-cache-report, or vLLM with --enable-prompt-tokens-details")
		}
		return
	}
	share := func(tokens int) string { return units.Share(float64(tokens) / float64(k.prompt)) }
	// Every prompt shares the template and its first word, and hits come in whole pages.
	extra := k.prompt/50 + k.attempts*(c.overhead+8)
	rounding := k.prompt/20 + k.attempts*c.server.PageTokens
	switch {
	case k.found > k.reusable+extra && !a.forgot && c.Shards <= 1: // other shards warm the cache too
		f.warn("cache_above_intended", "the server found %s of prompt tokens in its cache, but this run repeated only %s; "+
			"text from an earlier run makes TTFT look better than it is", share(k.found), share(k.reusable))
	case k.found < k.reusable*9/10-rounding:
		f.warn(warnCacheMissed, "this run repeated %s of its prompt tokens, but the server found only %s in its cache; "+
			"the rest were evicted, not yet computed, or on another replica", share(k.reusable), share(k.found))
	}
}

// checkLimit looks for more requests waiting than a configured limit allows.
func (a *audit) checkLimit(f *facts, s record.Server) {
	ranks := max(s.DP, 1)
	limit := s.MaxQueuedRequests * ranks
	if limit == 0 || s.Mode != modeColocated { // the probe has warned of the other modes
		return
	}
	if a.peakQueue > float64(limit) {
		f.warn(warnLimitIgnored, "the server's metrics showed %.0f requests queued, although --max-queued-requests allows %d", a.peakQueue, limit)
		return
	}
	ok := a.outcomes[record.OK]
	if s.Router || a.outcomes[record.Rejected] > 0 || ok == 0 { // a router has any number of queues behind it
		return
	}
	// Two prefill batches may have left the queue and not yet given a token.
	computed := max(a.newTokens/ok, 1)
	prefilling := 2 * (cmp.Or(s.ChunkTokens, 8192)/computed + 1)
	if s.MaxRunningRequests > 0 {
		prefilling = min(prefilling, s.MaxRunningRequests)
	}
	if 2*a.peakWaiting > 3*(limit+prefilling*ranks) {
		f.warn(warnLimitIgnored, "%d requests waited for a first token at once and none was rejected, although --max-queued-requests allows %d to queue",
			a.peakWaiting, limit)
	}
}
