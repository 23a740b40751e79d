package reply

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/loadgen/internal/codec"
)

// maxCheckedBytes bounds the JSON that a reply keeps until its end. A longer one is not checked.
const maxCheckedBytes = 256 << 10

// A server that does not parse reasoning leaves it in the text, between these. Some templates supply the first.
var thinkStart, thinkEnd = []byte("<think>"), []byte("</think>")

// callMarks start a tool call as models write it. A text that starts with one is a call that the server did not parse.
var callMarks = []string{"<tool_call>", "[TOOL_CALLS]", "<|python_tag|>", "<function=", "<｜tool▁calls▁begin｜>"}

// content is what a reply has said, as far as that is judged.
type content struct {
	reasoned bool // some reasoning was shown
	thinking bool // the text is reasoning, until thinkEnd
	leaked   bool // the answer starts with one of callMarks

	text  []byte         // the answer, if it should be JSON
	calls map[int][]byte // their arguments, by index
	bytes int            // of both
}

// read takes in an event's output, which came at s.last.
func (s *stream) read(event *codec.Event) {
	s.reasoned = s.reasoned || event.Reasoned
	text := s.afterReasoning(event.Text)
	if s.Answer.IsZero() {
		text = bytes.TrimLeft(text, " \t\r\n") // blank lines follow the reasoning
		s.leaked = slices.ContainsFunc(callMarks, func(mark string) bool { return bytes.HasPrefix(text, []byte(mark)) })
		counted := !event.Generated() // in an API that only counts its tokens
		if len(text) > 0 || event.Calls != nil || event.Opaque || counted {
			s.Answer = s.last
		}
	}
	if s.want.JSON && s.hasRoom(len(text)) {
		s.text = append(s.text, text...)
	}
	for _, call := range event.Calls {
		const entryBytes = 64
		if s.calls == nil {
			s.calls = map[int][]byte{}
		}
		if _, known := s.calls[call.Index]; (known || s.hasRoom(entryBytes)) && s.hasRoom(len(call.Arguments)) {
			s.calls[call.Index] = append(s.calls[call.Index], call.Arguments...)
		}
	}
}

func (c *content) hasRoom(bytes int) bool {
	c.bytes += bytes
	return c.bytes <= maxCheckedBytes
}

// afterReasoning returns the part of a text that belongs to the answer.
func (s *stream) afterReasoning(text []byte) []byte {
	if s.Answer.IsZero() && bytes.HasPrefix(bytes.TrimSpace(text), thinkStart) {
		s.thinking, s.reasoned = true, true
	}
	if _, after, ends := bytes.Cut(text, thinkEnd); ends {
		s.thinking, s.reasoned, s.Answer, s.text = false, true, time.Time{}, s.text[:0]
		return after
	}
	if s.thinking {
		return nil
	}
	return text
}

// settleContent judges a finished reply.
func (s *stream) settleContent() {
	s.CalledTool = s.calls != nil
	switch {
	case s.Answer.IsZero() || s.bytes > maxCheckedBytes:
	case s.CalledTool:
		for _, arguments := range s.calls {
			s.Malformed = s.Malformed || len(arguments) > 0 && !s.parses(arguments)
		}
	case s.want.Call || s.leaked:
		s.Malformed = true
	case s.want.JSON:
		s.Malformed = !s.parses(s.text)
	}
}

// parses allows anything after the JSON if the server was told to go on past the reply's end.
func (s *stream) parses(text []byte) bool {
	if s.want.PastEnd {
		return json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)) == nil
	}
	return json.Valid(text)
}
