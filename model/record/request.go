package record

import (
	"fmt"
	"time"
)

// Segment is a stretch of a prompt. Its ID stands for the segment and all that
// comes before it, so two prompts share a prefix exactly where they share an ID.
type Segment = struct {
	ID     uint64
	Tokens int
}

// Outcome is how an attempt ended.
type Outcome uint8

// Every attempt ends in exactly one of these.
const (
	OK        Outcome = iota // a whole reply arrived
	Rejected                 // the server shed it, by status or inside a stream
	Abandoned                // the client gave up
	Failed                   // anything else
)

var outcomeNames = [...]string{"ok", "rejected", "abandoned", "failed"}

func (o Outcome) String() string {
	if int(o) < len(outcomeNames) {
		return outcomeNames[o]
	}
	return fmt.Sprintf("outcome(%d)", uint8(o))
}

// Values of Request.Reason. Other values may appear, and are kept as they are.
const (
	ReasonQueueFull    = "queue_full"    // rejected by a limit on waiting requests
	ReasonInFlight     = "in_flight"     // rejected by a limit on waiting plus running requests
	ReasonTokenBacklog = "token_backlog" // rejected by a limit on waiting tokens
	ReasonQueueTimeout = "queue_timeout" // rejected after waiting too long
	ReasonShed         = "shed"          // rejected, and the reply does not say by what
	ReasonTimeout      = "timeout"       // abandoned at the client's time-out
	ReasonInterrupted  = "interrupted"   // abandoned because the run was stopped
	ReasonOutage       = "outage"        // failed: the server was down or had no workers
	ReasonClient       = "client"        // failed on our side, as when ports ran out
	ReasonBadRequest   = "bad_request"   // failed: refused as invalid or too long
	ReasonServerError  = "server_error"  // failed: the server reported an error
	ReasonBadStream    = "bad_stream"    // failed: the reply was cut, empty or unreadable
)

// Request is one attempt. It holds timings, sizes and prefix identity, never
// the text of a prompt or a reply.
type Request struct {
	Seq          int // order of dispatch, from 0 with no gaps
	Conversation int
	Turn         int
	Try          int // 0 for a request's first attempt
	Stream       string
	Priority     int // larger is more important, whatever the engine's own order

	// Times from the start of the run.
	Scheduled  time.Duration // when it was due
	Dispatched time.Duration // when the client took it up; never falls as Seq rises
	Sent       time.Duration // when it had been written

	TTFT   time.Duration // from Sent to the first token; 0 if none came
	E2E    time.Duration // from Sent to the end, whatever the outcome; 0 if unknown
	MaxGap time.Duration // the longest pause between tokens; 0 if unknown
	Answer time.Duration // from Sent to the first token that is not reasoning; 0 if none came, or if unknown

	Outcome Outcome
	Final   bool // no retry followed, so this is the request's result
	Warmup  bool // left out of summaries
	MayStop bool // sent without ignore_eos, so MaxTokens was only a limit

	// What an ok reply was like. Each is false if unknown.
	Buffered   bool // it was held back or not streamed, so its times are not those of its tokens
	Unanswered bool // it ended with nothing but reasoning
	CalledTool bool
	Malformed  bool // a tool call, or the JSON that was asked for, is missing or does not parse

	Status int // HTTP status; 0 if none came
	Code   int // effective status, such as 503 inside a 200 stream
	Reason string
	Error  string

	PromptTokens int
	OutputTokens int       // received
	HiddenTokens int       // of those, reasoning that the server counted and did not show
	MaxTokens    int       // asked for; 0 if unknown
	CachedTokens int       // -1 if the server did not say
	Prompt       []Segment // nil if it shares nothing, or if that is unknown
}

// ITL returns the attempt's mean time between tokens, if several were seen to come.
func (r *Request) ITL() (time.Duration, bool) {
	seen := r.OutputTokens - r.HiddenTokens
	if seen < 2 || r.Buffered || r.E2E < r.TTFT || r.E2E == 0 {
		return 0, false
	}
	return (r.E2E - r.TTFT) / time.Duration(seen-1), true
}

// Prefilled returns how long after Sent the server made its first token, if the record shows that.
// It is the TTFT, less the time for hidden tokens at the pace of those that were seen.
func (r *Request) Prefilled() (time.Duration, bool) {
	if r.HiddenTokens == 0 {
		return r.TTFT, true
	}
	itl, known := r.ITL()
	wait := r.TTFT - itl*time.Duration(r.HiddenTokens)
	return wait, known && wait > 0
}

// effectiveCode keeps a 200 whose stream went wrong from passing for a
// success with tools that look only at the code.
func (r *Request) effectiveCode() int {
	code := r.Code
	if code == 0 {
		code = r.Status
	}
	looksGood := code >= 200 && code < 400 // vegeta's rule
	switch {
	case r.Outcome == OK && !looksGood:
		return 200
	case r.Outcome != OK && looksGood:
		return 0
	}
	return code
}
