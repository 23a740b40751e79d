package sim

import (
	"cmp"
	"net/http"
	"slices"
	"sort"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// flight is an attempt that the engine holds.
type flight struct {
	engine.Request
	attempt *scenarios.Attempt // nil once the client is done with it
	seq     int
	sent    time.Duration
	first   time.Duration
	started bool
	tenant  *tenant // whose place at the gateway it has
	held    bool    // it waits in the gateway
}

func (s *simulation) newFlight() *flight {
	if last := len(s.spare) - 1; last >= 0 {
		f := s.spare[last]
		s.spare = s.spare[:last]
		return f
	}
	f := &flight{Request: engine.Request{Tag: len(s.flights)}}
	s.flights = append(s.flights, f)
	return f
}

func (s *simulation) send(now time.Duration, a *scenarios.Attempt) {
	f := s.newFlight()
	f.attempt, f.seq, f.sent, f.started = a, s.sent, now, false
	f.Prompt, f.PromptTokens = a.Prompt, a.PromptTokens
	if d := s.deployment; d.KV.DeviceTokens == 0 && max(d.Replicas, d.DP) <= 1 && !s.scenario.Repeats(a) {
		f.Prompt = nil // or a cache of no size would keep it for ever; only a router would look at it
	}
	f.OutputTokens, f.OutputLimit, f.Priority = a.OutputTokens, a.OutputLimit, a.Priority
	f.KnownHit, f.IfKept, f.CachedTokens = a.CachedTokens > 0, a.Turn > 0, a.CachedTokens
	s.sent++
	s.longestPrompt = max(s.longestPrompt, a.PromptTokens)
	s.recovery.backlog++
	if timeout := s.scenario.ClientOf(a.Stream).Timeout; timeout > 0 {
		at := sort.Search(len(s.deadlines), func(i int) bool { return s.deadlines[i].at > now+timeout })
		s.deadlines = slices.Insert(s.deadlines, at, deadline{now + timeout, f, f.seq})
	}
	if s.tenants == nil || s.tenants[a.Stream].pass(now, f) {
		s.poolOf(a.Stream).Submit(now, &f.Request)
	}
}

// abandon is a client giving up.
func (s *simulation) abandon(now time.Duration, f *flight) {
	pool := s.poolOf(f.attempt.Stream)
	s.finish(f, now, record.Abandoned, 0)
	if f.held {
		s.leaveGateway(now, f)
	} else {
		pool.Cancel(now, &f.Request)
	}
}

func (s *simulation) observe(ev engine.Event) {
	f := s.flights[ev.Request.Tag]
	wasWaiting := !f.started
	switch ev.Kind {
	case engine.FirstToken:
		f.started, f.first = true, ev.At
		if w := s.setup.watch; w != nil && f.attempt != nil {
			w.start(f, s.hostLoad)
		}
	case engine.Finished:
		s.finish(f, ev.At, record.OK, 0)
	case engine.Rejected:
		s.finish(f, ev.At, record.Rejected, ev.Cause)
		s.wasted += int64(f.ComputedTokens)
	case engine.Cancelled:
		s.wasted += int64(f.ComputedTokens)
	case engine.Token:
	}
	if ev.Kind != engine.FirstToken {
		s.spare = append(s.spare, f)
		f.freePlace()
	}
	if wasWaiting {
		s.recovery.leave(ev.At)
	}
}

// finish records what the client saw, and lets it act on that.
func (s *simulation) finish(f *flight, now time.Duration, outcome record.Outcome, cause engine.Cause) {
	a, r := f.attempt, &s.scratch
	*r = record.Request{
		Seq: f.seq, Conversation: a.Conversation, Turn: a.Turn, Try: a.Try,
		Stream: s.scenario.Streams[a.Stream].Name, Priority: a.Priority, Warmup: a.Warmup,
		Scheduled: a.At, Dispatched: f.sent, Sent: f.sent, E2E: now - f.sent, Outcome: outcome,
		Prompt: a.Prompt, PromptTokens: a.PromptTokens, CachedTokens: -1,
		MaxTokens: max(a.OutputTokens, a.OutputLimit), MayStop: a.OutputLimit > 0,
	}
	if f.started {
		r.TTFT, r.OutputTokens, r.CachedTokens = f.first-f.sent, f.Generated, f.CachedTokens
	}
	result := scenarios.Result{OK: outcome == record.OK, Retryable: outcome == record.Abandoned}
	switch outcome {
	case record.OK:
		r.Status, r.Code = http.StatusOK, http.StatusOK
	case record.Abandoned:
		r.Reason = record.ReasonTimeout
	default:
		result = s.describeRefusal(r, cause)
	}
	if outcome != record.OK {
		s.recovery.trouble(now)
	}
	r.Final = s.driver.Done(a, now, result)
	f.attempt = nil
	if s.setup.ExcusesLost && cause == engine.ReplicaLost {
		return
	}
	s.tally.Add(r)
	if s.setup.Record != nil {
		s.setup.Record(r)
	}
}

// errorTexts explain, in a record, the causes that are errors and not shedding.
var errorTexts = map[engine.Cause]string{
	engine.TooLong:          "the prompt does not fit kv.device_tokens, or decode.device_tokens",
	engine.BootstrapTimeout: "no decode rank had room within transfer.bootstrap_timeout",
	engine.TransferTimeout:  "the KV did not arrive within transfer.waiting_timeout",
	engine.WaitingTimeout:   "waiting_timeout passed, which is an error in PD mode",
	engine.ReplicaLost:      "the replica failed",
	engine.NoReplica:        "the router's breaker had shut out every replica",
}

// describeRefusal gives r the reply that the real server would send, and returns what
// a client makes of it.
func (s *simulation) describeRefusal(r *record.Request, cause engine.Cause) scenarios.Result {
	refusal := s.refusal(cause)
	r.Reason, r.Code, r.Status = refusal.Reason, refusal.Status, refusal.StreamStatus()
	if r.TTFT > 0 {
		r.Status = http.StatusOK // the reply had begun
	}
	if !refusal.Rejected() {
		r.Outcome, r.Error = record.Failed, errorTexts[cause]
	}
	return scenarios.Result{Retryable: r.Reason != record.ReasonBadRequest, RetryAfter: refusal.RetryAfter}
}

func (s *simulation) refusal(cause engine.Cause) servers.Refusal {
	if refusal, ok := s.refusals[cause]; ok {
		return refusal
	}
	d := s.deployment
	router, _ := servers.Find(cmp.Or(d.Router.Kind, servers.GenericEngine), d.Router.Version)
	server := servers.Engine(d.Engine, d.EngineVersion)
	refusal, _ := servers.Refuse(server, router, servers.Cause(cause.String()), d.Mode == deploy.PD)
	if cause == engine.RouterFull || cause == engine.RouterTimeout {
		refusal.RetryAfter = cmp.Or(d.Router.RetryAfter, refusal.RetryAfter)
	}
	if s.refusals == nil {
		s.refusals = map[engine.Cause]servers.Refusal{}
	}
	s.refusals[cause] = refusal
	return refusal
}
