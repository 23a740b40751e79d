// Package reply times one attempt's reply, and judges how it ended.
//
// reply.go reads a stream to its verdict, with timing.go for when its tokens came
// and content.go for what they were. refusal.go tells a server that sheds load
// from one that fails, and broken.go says whose fault a lost connection is.
package reply

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/loadgen/internal/codec"
	"github.com/spillway-llm/spillway/loadgen/internal/sse"
	"github.com/spillway-llm/spillway/model/record"
)

// The reasons for a failure that package record does not name.
const (
	ReasonRunaway    = "runaway"     // the stream went far past the length asked for
	ReasonStalled    = "stalled"     // the server stopped answering
	ReasonKVTransfer = "kv_transfer" // from a prefill server to a decode server
)

// A stream has run away after runawayFactor times the tokens asked for, plus
// runawaySlack. Parsers of reasoning and tool calls may split a token in two,
// or add events of their own.
const (
	runawayFactor = 2
	runawaySlack  = 64
)

// Verdict is how an attempt ended.
type Verdict struct {
	Outcome record.Outcome
	Code    int // the status that counts, which may have come inside a 200
	Reason  string
	Message string // may echo a secret until it has been cleaned
}

// Reply is what came back for one attempt.
type Reply struct {
	Verdict
	codec.Counts
	Status     int // 0 if no reply came
	RetryAfter time.Duration

	Sent, FirstToken, End time.Time
	MaxGap                time.Duration
	Pieces                int // events that carried output
	// Answer is when the first output came that was not reasoning. It is zero if none did.
	Answer time.Time

	// These are known only of an ok reply, and are as in a record.
	Hidden                          int
	Buffered, CalledTool, Malformed bool

	// Quotes says that the Message is in the server's words, which may repeat the prompt.
	Quotes   bool
	finished bool // the server said why it stopped
}

// Want is what was asked for.
type Want struct {
	codec.Expectation
	MaxTokens int
	PastEnd   bool // the server was told to ignore the end of its answer
}

// New returns the Reply of an attempt to which nothing has come yet.
func New() Reply { return Reply{Counts: codec.NoCounts()} }

// Read consumes a response up to its verdict, and calls token for each piece
// of output. If the connection broke first it returns the error, for Broke.
func (r *Reply) Read(resp *http.Response, api codec.Codec, want Want, token func(first bool)) error {
	r.Status = resp.StatusCode
	r.RetryAfter = retryAfter(resp.Header, time.Now())
	body, err := remote.Unpack(resp)
	switch {
	case r.Status != http.StatusOK:
		text, _ := io.ReadAll(io.LimitReader(body, maxErrorBytes)) // the status is enough
		r.Verdict, r.Quotes = judgeError(r.Status, resp.Header, string(text)), true
		return nil
	case errors.Is(err, remote.ErrEncoding):
		r.Verdict = r.failure(record.ReasonBadStream, err.Error())
		return nil
	case err != nil:
		return err
	}

	s := stream{
		Reply: r, header: resp.Header, want: want, token: token,
		events: sse.NewReader(body), decoder: codec.Decoder{Codec: api},
	}
	defer s.events.Release()
	for {
		event, err := s.events.Next()
		if err != nil {
			return s.ended(err)
		}
		if verdict, over := s.take(event); over {
			r.Verdict = verdict
			return nil
		}
	}
}

// stream is a Reply while its events are being read.
type stream struct {
	*Reply
	header http.Header
	want   Want
	token  func(first bool)

	events  *sse.Reader
	decoder codec.Decoder
	taken   int // events so far

	clock
	content
}

func (s *stream) mostPieces() int { return runawayFactor*s.want.MaxTokens + runawaySlack }

func (s *stream) judgeError(body string) Verdict {
	s.Quotes = true
	return judgeError(s.Status, s.header, body)
}

// take adds an event to the reply, and reports whether that ends it.
func (s *stream) take(raw sse.Event) (verdict Verdict, over bool) {
	data := bytes.TrimSpace(raw.Data)
	if len(data) == 0 {
		return Verdict{}, false
	}
	if string(data) == "[DONE]" {
		return s.complete(), true
	}

	s.taken++
	event, isJSON := s.decoder.Decode(data)
	switch {
	case event.Fault != "":
		return s.aborted(&event, s.judgeError(event.Fault)), true
	case raw.IsError || !isJSON && bytes.HasPrefix(data, []byte(misquotedError)):
		return s.judgeError(string(data)), true
	case !isJSON:
		return s.failure(record.ReasonBadStream, "an event is not a JSON object"), true
	case event.Finish == codec.FinishAbort || event.Finish == codec.FinishError:
		return s.aborted(&event, s.failure(record.ReasonServerError, "")), true
	}
	return s.add(&event)
}

// add is take for an event that tells of no error.
func (s *stream) add(event *codec.Event) (verdict Verdict, over bool) {
	if s.carriesOutput(event) {
		s.countPiece()
		s.read(event)
	} else {
		s.noteBlank(event)
	}
	s.finished = s.finished || event.Finish != ""
	s.Update(event.Counts)
	if s.Pieces > s.mostPieces() {
		message := fmt.Sprintf("the stream went on far past the %d tokens asked for", s.want.MaxTokens)
		return s.failure(ReasonRunaway, message), true
	}
	if event.Last {
		return s.complete(), true
	}
	return Verdict{}, false
}

func (s *stream) carriesOutput(event *codec.Event) bool {
	countRose := event.RunningCount && event.Output > max(s.Output, 0)
	return event.Generated() || countRose
}

// aborted interprets a bad ending that came with no explanation. Before any
// output, an abort is how some releases of SGLang shed a stream.
func (s *stream) aborted(event *codec.Event, v Verdict) Verdict {
	if explained := v.Code != http.StatusOK || v.Outcome != record.Failed || v.Message != ""; explained {
		return v
	}
	if event.Finish == codec.FinishAbort && s.Pieces == 0 && !s.carriesOutput(event) {
		return shedSilently("aborted before any output")
	}
	v.Message = "the server ended the stream with an error and no message"
	return v
}

// ended judges a stream that stopped without [DONE], or returns the error that broke it.
func (s *stream) ended(err error) error {
	stray := s.events.Stray()
	switch {
	case errors.Is(err, sse.ErrTooLarge), errors.Is(err, sse.ErrNoRoom):
		s.Verdict = s.failure(record.ReasonBadStream, err.Error())
	case !errors.Is(err, io.EOF):
		return err
	case s.finished:
		s.Verdict = s.complete()
	case s.Pieces > 0 || len(stray) == 0:
		return io.ErrUnexpectedEOF
	default:
		s.Verdict = s.takeWhole(stray)
	}
	return nil
}

// takeWhole judges a reply that was not streamed.
func (s *stream) takeWhole(body []byte) Verdict {
	if _, isJSON := s.decoder.Codec.Decode(body); !isJSON {
		return s.failure(record.ReasonBadStream, "the reply is neither an event stream nor a JSON object")
	}
	s.Buffered = true
	if verdict, over := s.take(sse.Event{Data: body}); over {
		return verdict
	}
	return s.complete()
}

// complete judges a stream that ended cleanly.
func (s *stream) complete() Verdict {
	s.settleTimes()
	s.settleContent()
	switch {
	case s.Pieces > 0:
		return Verdict{Outcome: record.OK, Code: s.Status}
	case s.Output > 0:
		const message = "the server counted output tokens but sent no text; ask for more of them"
		return s.failure(record.ReasonBadStream, message)
	default:
		return s.failure(record.ReasonBadStream, "the stream held no output")
	}
}

func (r *Reply) failure(reason, message string) Verdict {
	return Verdict{record.Failed, r.Status, reason, message}
}

// shedSilently is a rejection that came with no status of its own.
func shedSilently(message string) Verdict {
	return Verdict{record.Rejected, http.StatusServiceUnavailable, record.ReasonShed, message}
}
