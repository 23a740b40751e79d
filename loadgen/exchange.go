package loadgen

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// drainTimeout bounds the wait for the end of a reply that has been judged.
// Reading to the end lets the connection be used again.
const drainTimeout = 100 * time.Millisecond

var errNoFirstToken = errors.New("no first token within the client's time-out")

// call is one request to make.
type call struct {
	prompt    func([]byte) []byte // appends the prompt as a JSON value
	maxTokens int
	timeout   time.Duration    // for the first token; 0 for none
	token     func(first bool) // called for each piece of output
	done      func(*reply)     // called once, as soon as the verdict is known
}

// post sends a request once: it has no GetBody, so net/http cannot repeat it.
// Only a request that met a connection already being closed takes another.
func (c *client) post(ctx context.Context, k call) (*http.Response, *upload, error) {
	const staleConnections = 8
	for try := 0; ; try++ {
		u := &upload{fill: func(dst []byte) []byte { return c.form.fill(dst, k.prompt, k.maxTokens) }}
		resp, err := c.transport.RoundTrip(u.attach(c.request(ctx, http.MethodPost, c.endpoint)))
		u.connected()
		if err == nil && u.conn != nil {
			u.conn.doomed.Store(mayCloseAfter(resp))
		}
		if err == nil || ctx.Err() != nil || try == staleConnections || !u.metClose(err) {
			return resp, u, err
		}
	}
}

// exchange makes one attempt.
func (c *client) exchange(ctx context.Context, k call) {
	began := time.Now()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWaiting := after(k.timeout, func() { cancel(errNoFirstToken) })
	defer stopWaiting()

	r := newReply()
	resp, u, err := c.post(ctx, k)
	if err == nil {
		defer resp.Body.Close()
		err = r.read(resp, k.maxTokens, func(first bool) {
			if first {
				stopWaiting()
			}
			k.token(first)
		})
	}
	r.end = time.Now()
	// A server may answer before it has read the whole request.
	if r.sent = u.sentOr(began); r.sent.After(r.end) || r.pieces > 0 && r.sent.After(r.first) {
		r.sent = began
	}
	if err != nil {
		r.verdict = c.judgeBreak(&r, err, context.Cause(ctx))
	}
	if r.outcome != record.OK {
		r.message = c.clean(r.message)
	}
	k.done(&r)

	if err == nil && r.reason != reasonRunaway {
		defer after(drainTimeout, func() { cancel(nil) })()
		_, _ = io.CopyN(io.Discard, resp.Body, maxPageBytes) // failing only costs the connection
	}
}

// after calls f once d has passed, or never if d is 0, and returns what stops it.
func after(d time.Duration, f func()) (stop func() bool) {
	if d <= 0 {
		return func() bool { return false }
	}
	return time.AfterFunc(d, f).Stop
}

// judgeBreak says whose fault it is that a connection failed, where cause is
// why we cancelled the request, if we did.
func (c *client) judgeBreak(r *reply, err, cause error) verdict {
	switch {
	case errors.Is(cause, errNoFirstToken):
		return verdict{record.Abandoned, r.status, record.ReasonTimeout, cause.Error()}
	case errors.Is(cause, ErrStalled):
		return r.failure(reasonStalled, ErrStalled.Error())
	case cause != nil:
		return verdict{record.Abandoned, r.status, record.ReasonInterrupted, "the run was stopped"}
	case outOfResources(err):
		return r.failure(record.ReasonClient, rootCause(err))
	case r.status == 0:
		return r.failure(record.ReasonOutage, "no reply: "+rootCause(err))
	case r.pieces == 0 && !r.finished && errors.Is(err, io.ErrUnexpectedEOF) && c.shedsByCutting():
		return verdict{record.Rejected, http.StatusServiceUnavailable, record.ReasonShed, "cut before any output, as early SGLang sheds"}
	default:
		return r.failure(record.ReasonBadStream, "the stream was cut: "+rootCause(err))
	}
}

// shedsByCutting reports whether the server may reject a stream by breaking it,
// as SGLang did before it learnt to send an error event.
func (c *client) shedsByCutting() bool {
	s := c.server
	return s.Engine == engineSGLang && s.MaxQueuedRequests > 0 && s.Mode == modeColocated && strings.HasPrefix(s.Version, "0.")
}

func outOfResources(err error) bool {
	for _, errno := range []syscall.Errno{
		syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.EADDRINUSE, syscall.ENOBUFS, syscall.ENOMEM,
	} {
		// The resolver keeps only the text of what went wrong.
		if errors.Is(err, errno) || strings.HasSuffix(err.Error(), errno.Error()) {
			return true
		}
	}
	return false
}

// rootCause drops the addresses from a network error, so that equal faults read the same.
func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}
