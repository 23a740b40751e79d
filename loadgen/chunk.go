package loadgen

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"
)

// chunk is what one event says, in any of the three APIs. Its strings point
// into the event. A count of -1 was not given.
type chunk struct {
	generated       bool // it carries content, reasoning or a tool call
	textAt, textEnd int  // where in the event the output's string lies, if it is one
	finish          string
	fault           string // the JSON object that describes an error, if there is one
	native          bool   // from /generate, where output counts the tokens so far
	prompt          int
	output          int
	cached          int
}

// parseChunk reads one event in a single walk, and reports whether it was a JSON object.
func parseChunk(data string) (c chunk, ok bool) {
	c = chunk{prompt: -1, output: -1, cached: -1}
	root := gjson.Parse(data)
	if !root.IsObject() || tooDeep(data) || !gjson.Valid(data) {
		return c, false
	}
	root.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "choices":
			v.ForEach(func(_, choice gjson.Result) bool {
				c.readChoice(choice)
				return true
			})
		case "text":
			c.generated = c.generated || v.Str != ""
		case "meta_info":
			c.native = true
			c.readCounts(v)
		case "usage":
			c.readCounts(v)
		case "timings":
			if c.cached < 0 {
				c.cached = count(v.Get("cache_n"))
			}
		case "error":
			if v.IsObject() || v.Str != "" {
				c.fault = data
			}
		case "object":
			if v.Str == "error" {
				c.fault = data
			}
		}
		return true
	})
	return c, true
}

// tooDeep guards gjson.Valid, which recurses once for each level of nesting.
func tooDeep(data string) bool {
	const levels = 100_000
	return len(data) > levels && strings.Count(data, "[")+strings.Count(data, "{") > levels
}

func (c *chunk) readChoice(choice gjson.Result) {
	choice.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "text":
			c.readOutput(v)
		case "delta":
			c.readDelta(v)
		case "finish_reason":
			c.readFinish(v)
		}
		return true
	})
}

func (c *chunk) readDelta(delta gjson.Result) {
	delta.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "content", "reasoning", "reasoning_content", "refusal", "tool_calls", "function_call":
			c.readOutput(v)
		}
		return !c.generated
	})
}

func (c *chunk) readOutput(v gjson.Result) {
	if v.Str != "" {
		c.generated, c.textAt, c.textEnd = true, v.Index+1, v.Index+len(v.Raw)-1
	} else if v.Type == gjson.JSON && strings.Trim(v.Raw, "[]{} \t\r\n") != "" {
		c.generated = true
	}
}

func (c *chunk) readFinish(v gjson.Result) {
	if !v.IsObject() {
		c.finish = v.Str
		return
	}
	if c.finish = v.Get("type").Str; c.finish == "abort" {
		c.fault = v.Raw
	}
}

func (c *chunk) readCounts(counts gjson.Result) {
	if !counts.IsObject() {
		return
	}
	counts.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens":
			c.prompt = count(v)
		case "completion_tokens":
			c.output = count(v)
		case "cached_tokens", "prompt_cache_hit_tokens":
			c.cached = count(v)
		case "prompt_tokens_details":
			c.cached = max(c.cached, count(v.Get("cached_tokens")))
		case "finish_reason":
			c.readFinish(v)
		}
		return true
	})
}

// count returns a plausible number of tokens, or -1.
func count(v gjson.Result) int {
	if v.Type != gjson.Number || v.Num < 0 || v.Num >= 1<<31 {
		return -1
	}
	return int(v.Num)
}

// frame is a token's event with its text cut out. Most servers send every token
// of a reply in one frame, so comparing with it saves parsing nearly all events.
type frame struct {
	bytes []byte
	cut   int
}

// learn takes the frame of an event, if a token was all that it held.
func (f *frame) learn(data []byte, c chunk) {
	const longest = 1 << 10
	bare := chunk{generated: true, textAt: c.textAt, textEnd: c.textEnd, prompt: -1, output: -1, cached: -1}
	if c == bare && c.textAt > 0 && len(data) <= longest {
		f.bytes, f.cut = append(append(f.bytes[:0], data[:c.textAt]...), data[c.textEnd:]...), c.textAt
	}
}

// holdsToken reports whether data is the frame around some plain text.
func (f *frame) holdsToken(data []byte) bool {
	n := len(data) - len(f.bytes)
	if f.cut == 0 || n <= 0 || !bytes.HasPrefix(data, f.bytes[:f.cut]) || !bytes.HasSuffix(data, f.bytes[f.cut:]) {
		return false
	}
	for _, b := range data[f.cut : f.cut+n] {
		if b == '"' || b == '\\' || b < ' ' {
			return false
		}
	}
	return true
}

// withoutHistory cuts from a /generate event, in place, the output that it
// repeats from the start. Its count of tokens says all that is needed.
func withoutHistory(data []byte) []byte {
	if i := bytes.LastIndex(data, []byte(`,"meta_info":{`)); i > 0 && bytes.HasPrefix(data, []byte(`{"text":`)) &&
		bytes.Contains(data[i:], []byte(`"completion_tokens":`)) {
		data[i] = '{'
		return data[i:]
	}
	return data
}
