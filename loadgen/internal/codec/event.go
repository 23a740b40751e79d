package codec

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// Unreported stands for a count that the server did not give.
const Unreported = -1

// Counts are the server's own counts of a request's tokens. Output includes Reasoning.
type Counts struct{ Prompt, Output, Cached, Reasoning int }

// NoCounts has every count Unreported.
func NoCounts() Counts { return Counts{Unreported, Unreported, Unreported, Unreported} }

// Update takes in what a later event says. No count falls during a reply.
func (c *Counts) Update(later Counts) {
	c.Prompt = max(c.Prompt, later.Prompt)
	c.Output = max(c.Output, later.Output)
	c.Cached = max(c.Cached, later.Cached)
	c.Reasoning = max(c.Reasoning, later.Reasoning)
}

// Event is what one event of a reply says, in any API.
type Event struct {
	Counts
	Text     []byte // a piece of the answer; valid as long as the event's data
	Calls    []Call
	Reasoned bool // it carries reasoning
	Opaque   bool // it carries output of some other kind
	Blank    bool // it has a place for text, which is empty
	// NamesRole is true of the event that opens a chat reply, and with some servers of all.
	NamesRole bool
	// RunningCount means that Output counts the tokens so far, so a rise is output even without text.
	RunningCount bool
	Finish       string // why the reply ended, if this says so
	Last         bool   // the API sends nothing after it
	Fault        string // the JSON object that describes an error, if there is one

	text  span // of the latest text or reasoning in the event's data
	texts int  // how many of those it has
}

// Call is a piece of a tool call. The pieces of one have the same Index.
type Call struct {
	Index     int
	Arguments string
}

type span struct{ start, end int }

// Generated reports whether the event carries output of any kind.
func (e *Event) Generated() bool { return len(e.Text) > 0 || e.Reasoned || e.Opaque || e.Calls != nil }

func (e *Event) readText(value gjson.Result) {
	e.Text = append(e.Text, value.Str...)
	e.Blank = e.Blank || value.Raw == `""`
	e.place(value)
}

func (e *Event) readReasoning(value gjson.Result) {
	e.Reasoned = e.Reasoned || holdsAnything(value)
	e.place(value)
}

// place notes where a piece of output lies, if it is a text.
func (e *Event) place(value gjson.Result) {
	if value.Str != "" {
		const quote = len(`"`)
		e.text = span{value.Index + quote, value.Index + len(value.Raw) - quote}
		e.texts++
	}
}

// holdsAnything is true of any text, list or object that is not empty.
func holdsAnything(value gjson.Result) bool {
	return value.Str != "" || value.Type == gjson.JSON && strings.Trim(value.Raw, "[]{} \t\r\n") != ""
}

// The finish reasons of a reply that did not end well.
const (
	FinishAbort = "abort"
	FinishError = "error"
)

// decodeObject reads an event in a single walk. It finds the errors, which
// have one shape in every API, and hands each other member to read.
func decodeObject(data string, read func(e *Event, key string, value gjson.Result)) (Event, bool) {
	e := Event{Counts: NoCounts()}
	root := gjson.Parse(data)
	if !root.IsObject() || tooDeep(data) || !gjson.Valid(data) {
		return e, false
	}
	for key, value := range root.ForEach {
		if signalsError(key.Str, value) {
			e.Fault = data
		} else {
			read(&e, key.Str, value)
		}
	}
	return e, true
}

// decodeTyped is decodeObject for the APIs whose events say what type they are of.
func decodeTyped(data []byte, read func(e *Event, kind string, root gjson.Result)) (Event, bool) {
	text, kind := string(data), ""
	e, ok := decodeObject(text, func(_ *Event, key string, value gjson.Result) {
		if key == "type" {
			kind = value.Str
		}
	})
	if ok && e.Fault == "" {
		read(&e, kind, gjson.Parse(text))
	}
	return e, ok
}

func signalsError(key string, value gjson.Result) bool {
	switch key {
	case "error":
		return value.IsObject() || value.Str != ""
	case "object", "type":
		return value.Str == "error"
	}
	return false
}

// tooDeep guards gjson.Valid, which recurses once for each level of nesting.
func tooDeep(data string) bool {
	const levels = 100_000 // far below what overflows a goroutine's stack
	return len(data) > levels && strings.Count(data, "[")+strings.Count(data, "{") > levels
}

// readFinish takes a finish reason as a word, or as an object that may explain an abort.
func (e *Event) readFinish(reason gjson.Result) {
	if !reason.IsObject() {
		e.Finish = reason.Str
		return
	}
	e.Finish = reason.Get("type").Str
	if e.Finish == FinishAbort {
		e.Fault = reason.Raw
	}
}

// readUsage takes the counts of tokens from an object, under any of the names that servers give them.
func (e *Event) readUsage(usage gjson.Result) {
	total := Unreported
	for key, value := range usage.ForEach {
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			e.Prompt = count(value)
		case "completion_tokens", "output_tokens":
			e.Output = count(value)
		case "cached_tokens", "prompt_cache_hit_tokens":
			e.Cached = count(value)
		case "prompt_tokens_details", "input_tokens_details":
			e.Cached = max(e.Cached, count(value.Get("cached_tokens")))
		case "reasoning_tokens":
			e.Reasoning = max(e.Reasoning, count(value))
		case "completion_tokens_details", "output_tokens_details":
			e.Reasoning = max(e.Reasoning, count(value.Get("reasoning_tokens")))
		case "total_tokens":
			total = count(value)
		}
	}
	// Some servers count reasoning in the total alone. One token more may be an end mark.
	if beyond := total - e.Prompt - e.Output; e.Prompt > 0 && e.Output >= 0 && beyond > 1 {
		e.Output += beyond
		e.Reasoning = max(e.Reasoning, beyond)
	}
}

// count returns a plausible number of tokens, or Unreported.
func count(value gjson.Result) int {
	if value.Type != gjson.Number || value.Num < 0 || value.Num > textfile.MaxTokens {
		return Unreported
	}
	return int(value.Num)
}
