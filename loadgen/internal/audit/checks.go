package audit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen/internal/reply"
	"github.com/spillway-llm/spillway/model/record"
)

// How far a run may be from its intent before it gets a warning.
const (
	// delayedShare of the attempts may be held up: any more would reach a p99.
	delayedShare = 0.01

	// rareShare of the replies may lack an answer or valid JSON, as a model's do now and then.
	rareShare = 0.01

	// A prompt may be off by a share, and by a word's rounding at each end.
	miscountedShare  = 0.02
	miscountedTokens = 2
	// leastOutputShare allows for tokens that a parser swallows.
	leastOutputShare = 0.9

	// notableReuse is the share of prompt tokens above which an unknown hit rate matters.
	notableReuse = 0.05
	// Unrelated prompts hit a little: the template, a first word or two, and a share for miscounting.
	chanceHitTokens = 8
	chanceHitShare  = miscountedShare
	// Repeated prompts miss a little: a share of the repeats, which came before their
	// prefix was computed, and a share of all tokens, where segments meet.
	leastFoundShare = 0.9
	boundaryShare   = 0.05

	// passesAhead prefill batches may have left the queue and not yet given a token.
	passesAhead = 2
	// usualChunkTokens stands in for a chunk that the server did not show. It is large, which errs towards silence.
	usualChunkTokens = 8192
	// overLimitFactor allows for the roughness of counting a server's queue from outside.
	overLimitFactor = 1.5
)

// Warnings judges the run so far.
func (a *Audit) Warnings() []record.Warning {
	return slices.Concat(
		a.checkClient(), a.checkFaults(), a.checkLengths(), a.checkReplies(), a.checkCache(), a.checkLimit())
}

func shareOf(share float64, total int) int { return int(share * float64(total)) }

func (a *Audit) checkClient() (found []record.Warning) {
	tolerated := shareOf(delayedShare, a.attempts)
	if a.late.count > tolerated {
		found = append(found, warn.ClientBehind.Newf(
			"the load generator fell behind: %d of %d attempts started late, by up to %s. "+
				"That is not the server's doing, and is not in its TTFT; give this machine less to do, or use --shard",
			a.late.count, a.attempts, units.Duration(a.late.worst)))
	}
	if a.slow.count > tolerated {
		found = append(found, warn.SlowSend.Newf(
			"%d of %d attempts took up to %s to connect and upload, which is not in their TTFT; "+
				"check this machine's load, the network and the listen backlog",
			a.slow.count, a.attempts, units.Duration(a.slow.worst)))
	}
	return found
}

// checkFaults gives each kind of failure one warning, with its commonest message.
func (a *Audit) checkFaults() (found []record.Warning) {
	commonestFirst := slices.SortedFunc(maps.Keys(a.faults), func(x, y fault) int {
		return cmp.Or(a.faults[y]-a.faults[x], cmp.Compare(x.message, y.message))
	})
	totals, example := map[string]int{}, map[string]string{}
	for _, f := range commonestFirst {
		totals[f.reason] += a.faults[f]
		example[f.reason] = cmp.Or(example[f.reason], f.message)
	}
	for _, reason := range slices.Sorted(maps.Keys(totals)) {
		found = append(found, faultWarning(reason, totals[reason], a.attempts, example[reason]))
	}
	return found
}

// failureCodes are by a record's reason.
var failureCodes = map[string]warn.Code{
	record.ReasonBadRequest:  warn.FailedBadRequest,
	record.ReasonBadStream:   warn.FailedBadStream,
	record.ReasonServerError: warn.FailedServerError,
	reply.ReasonKVTransfer:   warn.FailedKVTransfer,
	reply.ReasonRunaway:      warn.FailedRunaway,
	reply.ReasonStalled:      warn.FailedStalled,
}

func faultWarning(reason string, failed, attempts int, message string) record.Warning {
	switch reason {
	case record.ReasonClient:
		return warn.ClientResources.Newf(
			"%d of %d attempts never left this machine (%s). That is the load generator's fault, not the server's: "+
				"raise ulimit -n or net.ipv4.ip_local_port_range, or use --shard", failed, attempts, message)
	case record.ReasonOutage:
		return warn.Outage.Newf(
			"%d of %d attempts found the server down, which is not shedding (%s)", failed, attempts, message)
	default:
		code := cmp.Or(failureCodes[reason], warn.FailedServerError)
		return code.Newf("%d of %d attempts failed: %s", failed, attempts, message)
	}
}

func (a *Audit) checkLengths() (found []record.Warning) {
	s := &a.served
	if s.uncounted > 0 {
		found = append(found, warn.NoUsage.Newf(
			"%d of %d replies had no token counts, so their records hold the intended prompt length "+
				"and count each event as a token", s.uncounted, a.outcomes.OK))
	}
	if n := a.outcomes.OK - s.uncounted; s.miscounted > shareOf(miscountedShare, s.intended)+miscountedTokens*n {
		hint := ""
		if a.setting.Datasets {
			hint = ". A dataset's lengths are estimates: for predictions, correct them with dataset.chars_per_token"
		}
		found = append(found, warn.PromptLength.Newf(
			"prompts were meant to average %d tokens, and the server counted %d (off by %d on average); "+
				"the records hold its counts%s", s.intended/n, s.counted/n, s.miscounted/n, hint))
	}
	if float64(s.produced) < leastOutputShare*float64(s.asked) {
		why := "the server may not honour ignore_eos"
		if s.mayStop {
			why = "without ignore_eos, the model stops where it likes"
		}
		found = append(found, warn.OutputLength.Newf(
			"replies had %s of the tokens asked for, so the load was lighter than meant; %s",
			units.Share(float64(s.produced)/float64(s.asked)), why))
	}
	return found
}

func (a *Audit) checkReplies() (found []record.Warning) {
	s, ok := &a.served, a.outcomes.OK
	if (record.Summary{Outcomes: a.outcomes, Replies: record.Replies{Buffered: s.buffered}}).Buffered() {
		why := "came in bursts, as through a proxy that buffers or compresses (nginx needs proxy_buffering off)"
		if a.setting.Unstreamed {
			why = "were not streamed"
		}
		found = append(found, warn.BufferedStream.Newf("%d of %d replies %s. The time between their tokens is "+
			"unknown, and their TTFT includes decoding, which a fit would take for prefill", s.buffered, ok, why))
	}
	if s.hiding > 0 {
		found = append(found, warn.HiddenReasoning.Newf(
			"%d of %d replies had reasoning that the server did not show, %d tokens on average. "+
				"Their TTFT includes it, and their inter-token latency covers the tokens that were seen",
			s.hiding, ok, s.hidden/s.hiding))
	}
	if s.unanswered > shareOf(rareShare, ok) {
		found = append(found, warn.NoAnswer.Newf("%d of %d replies ended before any answer, with nothing but "+
			"reasoning or empty tokens; for the time to an answer, raise output_tokens", s.unanswered, ok))
	}
	if s.malformed > shareOf(rareShare, ok) {
		found = append(found, warn.MalformedReplies.Newf("in %d of %d replies a tool call, or the JSON that was "+
			"asked for, was missing or did not parse; check the server's parsers, and that output_tokens "+
			"does not cut them short", s.malformed, ok))
	}
	return found
}

func (a *Audit) checkCache() []record.Warning {
	s, cache := &a.served, a.served.cache
	if cache.attempts == 0 {
		if s.uncounted > 0 || s.reusable <= shareOf(notableReuse, s.intended) {
			return nil
		}
		return []record.Warning{warn.CacheNotReported.Newf(
			"the server does not report cached tokens, so the hit rate is unknown; %s",
			servers.CacheReportHint(a.setting.Server.Engine))}
	}

	byChance := shareOf(chanceHitShare, cache.prompt) + cache.attempts*(a.setting.TemplateTokens+chanceHitTokens)
	// Hits come in whole pages.
	rounding := shareOf(boundaryShare, cache.prompt) + cache.attempts*a.setting.Server.PageTokens
	knowsAllSent := !a.forgot && !a.setting.Sharded
	found := units.Share(float64(cache.found) / float64(cache.prompt))
	repeated := units.Share(float64(cache.reusable) / float64(cache.prompt))
	switch {
	case knowsAllSent && cache.found > cache.reusable+byChance:
		return []record.Warning{warn.CacheAboveIntended.Newf(
			"the server found %s of prompt tokens in its cache, but this run repeated only %s; "+
				"text from an earlier run makes TTFT look better than it is", found, repeated)}
	case cache.found < shareOf(leastFoundShare, cache.reusable)-rounding:
		return []record.Warning{warn.CacheBelowIntended.Newf(
			"this run repeated %s of its prompt tokens, but the server found only %s in its cache; "+
				"the rest were evicted, not yet computed, or on another replica", repeated, found)}
	}
	return nil
}

// checkLimit looks for more requests waiting than a configured limit allows.
// Where the server is known to ignore its limit, the probe has said so.
func (a *Audit) checkLimit() []record.Warning {
	server := a.setting.Server
	engine := servers.Engine(server.Engine, server.Version)
	if server.MaxQueuedRequests == 0 || engine.QueueLimit(probe.IsPD(server)) != servers.WaitingPerRank {
		return nil
	}
	flag := engine.NameOf("max_queued_requests")
	ranks := max(server.DP, 1)
	limit := server.MaxQueuedRequests * ranks
	if a.peakQueue > float64(limit) {
		return []record.Warning{warn.QueueLimitNotEnforced.Newf(
			"the server's metrics showed %.0f requests queued, although %s allows %d", a.peakQueue, flag, limit)}
	}

	// Without metrics, count from outside. A router has any number of queues behind it.
	if server.Router || a.outcomes.Rejected > 0 || a.outcomes.OK == 0 {
		return nil
	}
	if explained := limit + ranks*a.mostPrefilling(); float64(a.peakWaiting) <= overLimitFactor*float64(explained) {
		return nil
	}
	return []record.Warning{warn.QueueLimitNotEnforced.Newf(
		"%d requests waited for a first token at once and none was rejected, although %s allows %d to queue",
		a.peakWaiting, flag, limit)}
}

// mostPrefilling is how many requests of one rank may have left its queue and have no token yet.
func (a *Audit) mostPrefilling() int {
	server := a.setting.Server
	meanComputed := max(a.served.computed/a.outcomes.OK, 1)
	perPass := cmp.Or(server.ChunkTokens, usualChunkTokens)/meanComputed + 1
	if server.MaxRunningRequests > 0 {
		return min(passesAhead*perPass, server.MaxRunningRequests)
	}
	return passesAhead * perPass
}
