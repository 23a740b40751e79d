// Package calls reads the request logs of gateways, tracers and engines. It streams them, and
// keeps of each call only a few numbers: text and names become hashes that never leave memory.
//
// call.go says what is kept, and log.go holds it. read.go joins files, and file.go goes through one.
// Each format has a file of its own, which picks its fields from a row (row.go).
package calls

import (
	"hash/fnv"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/record"
)

// Call is one attempt. It is small, since a log may hold tens of millions.
type Call struct {
	Sent      time.Duration
	ttft, e2e float32 // in seconds

	Prompt, Output int32 // tokens; 0 if unknown
	Cached         int32 // -1 if unknown
	Limit          int32 // the max_tokens that was asked for, if the reply could stop sooner
	Bytes          int32 // of the prompt's text, or of the whole request, where the log has that

	Session  uint32 // shared by the turns of a conversation; 0 for none
	Identity uint32 // shared by the tries of a request; 0 if unknown

	Stream uint16 // indexes Log.Streams
	Host   uint16 // numbers the server that took it, from 1; 0 if unknown

	Outcome record.Outcome
	// Expired says that a rejected call had waited in a queue until its time there ran out.
	Expired bool
	// HasText says that Identity stands for the prompt's text. An id may be new with each try.
	HasText bool
}

// TTFT is 0 if no token came, or if the reply was not streamed.
func (c *Call) TTFT() time.Duration { return seconds(float64(c.ttft)) }

// E2E is the time to the end, whatever the outcome, or 0 if that is unknown.
func (c *Call) E2E() time.Duration { return seconds(float64(c.e2e)) }

// Ended is when the call was over.
func (c *Call) Ended() time.Duration { return c.Sent + c.E2E() }

// OK reports whether the whole reply came.
func (c *Call) OK() bool { return c.Outcome == record.OK }

// SetTimes gives the call its TTFT and its end-to-end time.
func (c *Call) SetTimes(ttft, e2e time.Duration) {
	c.ttft, c.e2e = float32(ttft.Seconds()), float32(e2e.Seconds())
}

// Request is the call as a run holds it, if the run starts then.
func (c *Call) Request(start time.Duration) record.Request {
	sent := c.Sent - start
	r := record.Request{
		Scheduled: sent, Dispatched: sent, Sent: sent, TTFT: c.TTFT(), E2E: c.E2E(), Outcome: c.Outcome, Final: true,
		PromptTokens: int(c.Prompt), OutputTokens: int(c.Output), CachedTokens: int(c.Cached),
		MaxTokens: int(max(c.Limit, c.Output)), MayStop: c.Limit > c.Output,
	}
	switch {
	case c.Expired:
		r.Reason = record.ReasonQueueTimeout
	case c.Outcome == record.Rejected:
		r.Reason = record.ReasonShed
	case c.Outcome == record.Abandoned:
		r.Reason = record.ReasonTimeout
	}
	if !c.OK() { // its length was drawn, and stands for what it asked
		r.OutputTokens, r.MaxTokens, r.MayStop = 0, int(c.Output), false
	}
	return r
}

func seconds(s float64) time.Duration { return time.Duration(s * 1e9).Round(time.Microsecond) }

// entry is a call as a format reads it, with the names that it will lose.
type entry struct {
	Call
	ttft, e2e time.Duration

	id           string // of the call itself, to know it if it is logged twice
	model, alias string // as clients name it, and as the server does
	host         string
	stream       Stream
	skip         skip
}

// skip is why a call is no load on the server.
type skip uint8

const (
	kept      skip = iota
	notACall       // another kind of span or event
	fromCache      // of the gateway
	invalid
	loggedTwice
	otherKind // such as embeddings
	skips
)

const statusClientClosed = 499

// fail sets the outcome from a status, or 0, and an error's words, which are not kept.
func (e *entry) fail(status int, said string) {
	const enough = 4096 // the cause comes first, and a whole prompt may follow
	reason, rejected := servers.Judge(status, said[:min(len(said), enough)])
	switch {
	case status == statusClientClosed:
		e.Outcome = record.Abandoned
	case rejected:
		e.Outcome, e.Expired = record.Rejected, reason == record.ReasonQueueTimeout
	case reason == record.ReasonBadRequest:
		e.skip = invalid
	default:
		e.Outcome = record.Failed
	}
}

// setText keeps what shows that two calls had the same prompt, and how long that was.
func (e *entry) setText(text string) {
	const shortest = 8 // anything less is a blank, such as {} or null
	if len(text) >= shortest {
		e.Identity, e.Bytes, e.HasText = hash(text), int32(min(len(text), 1<<30)), true
	}
}

// hash is 0 only for an empty text.
func hash(text string) uint32 {
	if text == "" {
		return 0
	}
	h := fnv.New32a()
	_, _ = h.Write([]byte(text))
	return max(h.Sum32(), 1)
}
