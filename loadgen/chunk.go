package loadgen

import (
	"strings"

	"github.com/tidwall/gjson"
)

// chunk is what one event says, in any of the three APIs. Its strings point
// into the event. A count of -1 was not given.
type chunk struct {
	generated bool // it carries content, reasoning or a tool call
	finish    string
	fault     string // the JSON object that describes an error, if there is one
	native    bool   // from /generate, where output counts the tokens so far
	prompt    int
	output    int
	cached    int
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
			c.generated = c.generated || v.Str != ""
		case "delta":
			c.generated = c.generated || hasOutput(v)
		case "finish_reason":
			c.readFinish(v)
		}
		return true
	})
}

func hasOutput(delta gjson.Result) (found bool) {
	delta.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "content", "reasoning", "reasoning_content", "refusal", "tool_calls", "function_call":
			found = v.Str != "" || v.Type == gjson.JSON && strings.Trim(v.Raw, "[]{} \t\r\n") != ""
		}
		return !found
	})
	return found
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
