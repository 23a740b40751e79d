package codec

import (
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
)

// anthropic is Anthropic's Messages API.
type anthropic struct{}

func (anthropic) Layout() Layout {
	return Layout{
		Name:      "anthropic",
		Path:      "/v1/messages",
		Words:     Wrapping{`"messages":[{"role":"user","content":"`, `"}]`},
		Messages:  appendWithSystemApart,
		Model:     "model",
		MaxTokens: "max_tokens",
		Header:    http.Header{"Anthropic-Version": {"2023-06-01"}},
		KeyHeader: "X-Api-Key",
	}
}

// appendWithSystemApart is for an API whose messages have no system role.
func appendWithSystemApart(dst []byte, messages []Message) []byte {
	system := slices.DeleteFunc(slices.Clone(messages), func(m Message) bool { return !isSystem(m) })
	if len(system) > 0 {
		dst = append(joinedIn("system")(dst, system), ',')
	}
	return appendList(append(dst, `"messages":`...), slices.DeleteFunc(slices.Clone(messages), isSystem), asText)
}

func (anthropic) Decode(data []byte) (Event, bool) {
	return decodeTyped(data, func(e *Event, kind string, root gjson.Result) {
		switch kind {
		case "message_start":
			e.readMessageUsage(root.Get("message.usage"))
		case "content_block_start":
			// A streamed call's input is a placeholder here, and follows in the deltas.
			e.readBlock(root.Get("content_block"), int(root.Get("index").Int()), "")
		case "content_block_delta":
			delta := root.Get("delta")
			e.readBlock(delta, int(root.Get("index").Int()), delta.Get("partial_json").Str)
		case "message_delta":
			e.readMessageUsage(root.Get("usage"))
			e.Finish = root.Get("delta.stop_reason").Str
		case "message_stop":
			e.Last = true
		case "message": // a reply that was not streamed
			for _, block := range root.Get("content").ForEach {
				e.readBlock(block, len(e.Calls), block.Get("input").Raw)
			}
			e.readMessageUsage(root.Get("usage"))
			e.Finish = root.Get("stop_reason").Str
		}
	})
}

// readBlock reads a block of content or a delta of one. If that is a call, it has the index and the arguments.
func (e *Event) readBlock(block gjson.Result, index int, arguments string) {
	switch block.Get("type").Str {
	case "text_delta":
		e.readText(block.Get("text"))
	case "text":
		if text := block.Get("text"); text.Str != "" { // an empty one only opens the block
			e.readText(text)
		}
	case "thinking", "thinking_delta":
		e.readReasoning(block.Get("thinking"))
	case "tool_use", "input_json_delta":
		e.Calls = append(e.Calls, Call{Index: index, Arguments: arguments})
	}
}

// readMessageUsage adds up the prompt, since input_tokens leaves out what was read from the cache or written to it.
func (e *Event) readMessageUsage(usage gjson.Result) {
	e.readUsage(usage)
	e.Cached = count(usage.Get("cache_read_input_tokens"))
	if e.Prompt != Unreported {
		e.Prompt += max(e.Cached, 0) + max(count(usage.Get("cache_creation_input_tokens")), 0)
	}
}
