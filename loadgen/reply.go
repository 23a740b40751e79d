package loadgen

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unsafe"

	"github.com/spillway-llm/spillway/model/record"
)

// Reasons that only a measurement can have.
const (
	reasonRunaway = "runaway" // the stream went far past the length asked for
	reasonStalled = "stalled" // the server stopped answering
)

// reply is what came back for one attempt. A count of -1 was not reported.
type reply struct {
	verdict
	status                 int // 0 if no reply came
	retryAfter             time.Duration
	sent, first, last, end time.Time // first and last are those of the tokens
	maxGap                 time.Duration
	prompt, output, cached int
	pieces                 int  // events that carried output
	finished               bool // the server said why it stopped
}

func newReply() reply { return reply{prompt: -1, output: -1, cached: -1} }

// read consumes a response up to its verdict. It calls token for each piece of
// output, and returns the error if the connection broke first.
func (r *reply) read(resp *http.Response, maxTokens int, token func(first bool)) error {
	r.status = resp.StatusCode
	r.retryAfter = retryAfter(resp.Header, time.Now())
	if r.status != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxStrayBytes)) // the status is enough
		r.verdict = judgeError(r.status, resp.Header, string(body))
		return nil
	}

	events := newEventReader(resp.Body)
	defer events.release()
	timed := 0
	var usual frame
	for {
		e, err := events.next()
		if err != nil {
			return r.ended(err, resp.Header, events.stray)
		}
		data := bytes.TrimSpace(e.data)
		if string(data) == "[DONE]" {
			r.verdict = r.complete()
			return nil
		}
		if len(data) == 0 {
			continue
		}
		c := chunk{generated: true, prompt: -1, output: -1, cached: -1}
		if e.isError || !usual.holdsToken(data) {
			if r.output > 0 && !e.isError {
				data = withoutHistory(data)
			}
			// The event outlives every use of this string, and copying it would be
			// the only allocation per token.
			var parsed bool
			c, parsed = parseChunk(unsafe.String(unsafe.SliceData(data), len(data)))
			if v, bad := r.fault(c, parsed, e.isError, resp.Header, data); bad {
				r.verdict = v
				return nil
			}
			usual.learn(data, c)
		}
		if c.generated || c.native && c.output > max(r.output, 0) {
			if timed != events.reads {
				timed = events.reads
				r.tick(time.Now())
			}
			r.pieces++
			token(r.pieces == 1)
		}
		r.finished = r.finished || c.finish != ""
		r.prompt, r.output, r.cached = max(r.prompt, c.prompt), max(r.output, c.output), max(r.cached, c.cached)
		if r.pieces > 2*maxTokens+64 {
			r.verdict = r.failure(reasonRunaway, fmt.Sprintf("the stream went on far past the %d tokens asked for", maxTokens))
			return nil
		}
	}
}

func (r *reply) tick(now time.Time) {
	if r.pieces == 0 {
		r.first = now
	} else {
		r.maxGap = max(r.maxGap, now.Sub(r.last))
	}
	r.last = now
}

// fault reports whether an event ends the attempt badly, and how.
func (r *reply) fault(c chunk, parsed, named bool, header http.Header, data []byte) (verdict, bool) {
	switch {
	case c.fault != "":
		return r.aborted(c, judgeError(r.status, header, strings.Clone(c.fault))), true
	case named || !parsed && bytes.HasPrefix(data, []byte("{'error'")):
		return judgeError(r.status, header, string(data)), true
	case !parsed:
		return r.failure(record.ReasonBadStream, "an event is not a JSON object"), true
	case c.finish == "abort" || c.finish == "error":
		return r.aborted(c, r.failure(record.ReasonServerError, "")), true
	}
	return verdict{}, false
}

// aborted interprets a finish reason that came with no explanation. Before any
// output, an abort is how some releases of SGLang shed a stream.
func (r *reply) aborted(c chunk, v verdict) verdict {
	if v.code != http.StatusOK || v.outcome != record.Failed || v.message != "" {
		return v
	}
	if c.finish == "abort" && r.pieces == 0 && !c.generated {
		return verdict{record.Rejected, http.StatusServiceUnavailable, record.ReasonShed, "aborted before any output"}
	}
	v.message = "the server ended the stream with an error and no message"
	return v
}

// ended judges a stream that stopped without [DONE].
func (r *reply) ended(err error, header http.Header, stray []byte) error {
	switch {
	case errors.Is(err, errEventTooLarge):
		r.verdict = r.failure(record.ReasonBadStream, err.Error())
	case !errors.Is(err, io.EOF):
		return err
	case r.finished:
		r.verdict = r.complete()
	case r.pieces > 0 || len(stray) == 0:
		return io.ErrUnexpectedEOF
	default:
		r.verdict = r.failure(record.ReasonBadStream, "the reply is not an event stream")
		if c, _ := parseChunk(string(stray)); c.fault != "" {
			r.verdict = judgeError(r.status, header, c.fault)
		}
	}
	return nil
}

func (r *reply) complete() verdict {
	switch {
	case r.pieces > 0:
		return verdict{outcome: record.OK, code: r.status}
	case r.output > 0:
		return r.failure(record.ReasonBadStream, "the server counted output tokens but sent no text; ask for more of them")
	default:
		return r.failure(record.ReasonBadStream, "the stream held no output")
	}
}

func (r *reply) failure(reason, message string) verdict {
	return verdict{record.Failed, r.status, reason, message}
}
