package codec

import "github.com/tidwall/gjson"

// responses is OpenAI's Responses API.
type responses struct{}

func (responses) Layout() Layout {
	return Layout{
		Name:  "responses",
		Path:  "/v1/responses",
		Words: Wrapping{`"input":[{"role":"user","content":"`, `"}]`},
		Messages: func(dst []byte, messages []Message) []byte {
			return appendList(append(dst, `"input":`...), messages, asItem)
		},
		Model:       "model",
		MaxTokens:   "max_output_tokens",
		LeastTokens: 16,                               // OpenAI's own
		Extras:      Fields{"store": []byte("false")}, // or the server keeps every reply
	}
}

// asItem names a message's type, without which llama.cpp refuses an assistant's.
func asItem(dst []byte, m Message) []byte {
	dst = asText(dst, m)
	return append(dst[:len(dst)-len("}")], `,"type":"message"}`...)
}

// Decode takes output from the deltas alone: the events that close an item or the reply repeat it.
func (responses) Decode(data []byte) (Event, bool) {
	return decodeTyped(data, func(e *Event, kind string, root gjson.Result) {
		switch kind {
		case "response.output_text.delta", "response.refusal.delta":
			e.readText(root.Get("delta"))
		case "response.reasoning_text.delta", "response.reasoning_summary_text.delta", "response.reasoning.delta":
			e.readReasoning(root.Get("delta"))
		case "response.output_item.added":
			if root.Get("item.type").Str == "function_call" {
				e.readArguments(root, "item.arguments")
			}
		case "response.function_call_arguments.delta":
			e.readArguments(root, "delta")
		case "response.completed", "response.incomplete", "response.failed":
			e.readResponseEnd(root.Get("response"))
		case "":
			if root.Get("object").Str == "response" {
				e.readItems(root.Get("output"))
				e.readResponseEnd(root)
			}
		}
	})
}

func (e *Event) readArguments(event gjson.Result, path string) {
	e.Calls = []Call{{Index: int(event.Get("output_index").Int()), Arguments: event.Get(path).Str}}
}

func (e *Event) readResponseEnd(response gjson.Result) {
	e.readUsage(response.Get("usage"))
	e.Last = true
	switch e.Finish = response.Get("status").Str; e.Finish {
	case "failed":
		e.Finish = FinishError
	case "cancelled":
		e.Finish = FinishAbort
	}
	if fault := response.Get("error"); fault.IsObject() {
		e.Fault = fault.Raw
	}
}

// readItems reads the output of a reply that was not streamed.
func (e *Event) readItems(items gjson.Result) {
	for _, item := range items.ForEach {
		switch item.Get("type").Str {
		case "reasoning":
			e.readReasoning(item.Get("content"))
			e.readReasoning(item.Get("summary"))
		case "message":
			for _, part := range item.Get("content").ForEach {
				e.readText(part.Get("text"))
				e.readText(part.Get("refusal"))
			}
		case "function_call":
			e.Calls = append(e.Calls, Call{Index: len(e.Calls), Arguments: item.Get("arguments").Str})
		}
	}
}
