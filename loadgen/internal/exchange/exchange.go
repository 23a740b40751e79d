// Package exchange makes one attempt: it sends a request once, and hands back
// the timed and judged reply.
//
// exchange.go is the attempt. upload.go keeps prompts out of memory, and
// connection.go deals with servers that close a connection without notice.
// socket_linux.go makes reads and writes cheaper.
package exchange

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/loadgen/internal/codec"
	"github.com/spillway-llm/spillway/loadgen/internal/reply"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// Reading a judged reply to its end lets the connection be used again. The
	// end follows at once, so a server that takes longer or sends more loses it.
	drainTimeout  = 100 * time.Millisecond
	maxDrainBytes = 16 << 20

	// maxStaleConnections bounds how often a request may meet a connection that
	// is being closed. A wave of refusals leaves several of them in the pool.
	maxStaleConnections = 8
)

// Sender sends to one endpoint. While its fields stay as they are, it is safe for concurrent use.
type Sender struct {
	Server   *remote.Server // its connections must come from Wrap
	Endpoint *url.URL
	Codec    codec.Codec
	Form     codec.Form
	// ShedsByCutting says that the server may reject a stream by breaking it.
	ShedsByCutting bool
}

// Call is one request to make.
type Call struct {
	codec.Request
	Timeout time.Duration      // for the first token; 0 for none
	Token   func(first bool)   // called for each piece of output
	Done    func(*reply.Reply) // called once, as soon as the verdict is known
}

// Do makes one attempt. It ends when ctx does, whatever the server is doing.
func (s *Sender) Do(ctx context.Context, call Call) {
	began := time.Now()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWaiting := After(call.Timeout, func() { cancel(reply.ErrNoFirstToken) })
	defer stopWaiting()

	r := reply.New()
	resp, body, err := s.post(ctx, call.Request)
	if err == nil {
		defer resp.Body.Close()
		want := reply.Want{Expectation: s.Form.Expects, MaxTokens: call.MaxTokens, PastEnd: s.Form.IgnoresEOS}
		err = r.Read(resp, s.Codec, want, func(first bool) {
			if first {
				stopWaiting()
			}
			call.Token(first)
		})
	}
	r.End = time.Now()
	r.Sent = sentTime(&r, began, body.writtenAt())
	if err != nil {
		r.Broke(err, context.Cause(ctx), s.ShedsByCutting)
	}
	if r.Quotes && call.Messages != nil {
		r.Message = fmt.Sprintf("status %d; the server's words are not kept, as they may quote the prompt", r.Code)
	} else if r.Outcome != record.OK {
		r.Message = s.Server.Clean(r.Message)
	}
	call.Done(&r)

	if err == nil && r.Reason != reply.ReasonRunaway {
		defer After(drainTimeout, func() { cancel(nil) })()
		_, _ = io.CopyN(io.Discard, resp.Body, maxDrainBytes) // failing only costs the connection
	}
}

// sentTime is when the request had been written. If it never was, or the server
// answered before it had read it all, the attempt is timed from its beginning.
func sentTime(r *reply.Reply, began, written time.Time) time.Time {
	answered := r.End
	if r.Pieces > 0 {
		answered = r.FirstToken
	}
	if written.IsZero() || written.After(answered) {
		return began
	}
	return written
}

// post sends a request once: it has no GetBody, so net/http cannot repeat it.
// Only a request that met a connection already being closed takes another.
func (s *Sender) post(ctx context.Context, request codec.Request) (*http.Response, *upload, error) {
	for stale := 0; ; stale++ {
		body := &upload{form: &s.Form, request: request}
		resp, err := s.Server.RoundTrip(body.attach(s.Server.NewRequest(ctx, http.MethodPost, s.Endpoint)))
		body.stopWaiting()
		if err == nil {
			body.lease.answered(resp)
			return resp, body, nil
		}
		if ctx.Err() != nil || stale == maxStaleConnections || !body.lease.metClose(err) {
			return nil, body, err
		}
	}
}

// After calls f once d has passed, or never if d is 0. It returns what calls that off.
func After(d time.Duration, f func()) (stop func() bool) {
	if d <= 0 {
		return func() bool { return false }
	}
	return time.AfterFunc(d, f).Stop
}
