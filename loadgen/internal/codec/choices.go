package codec

import "github.com/tidwall/gjson"

const streamOptionsField = "stream_options"

// askForUsage makes a chat or completions stream end with its token counts.
func askForUsage() Fields { return Fields{streamOptionsField: []byte(`{"include_usage":true}`)} }

// decodeChoices reads an event of the chat or the completions API. They differ
// only in where a choice holds its output, and either place is accepted.
func decodeChoices(data []byte) (Event, bool) {
	return decodeObject(string(data), func(e *Event, key string, value gjson.Result) {
		switch key {
		case "choices":
			for _, choice := range value.ForEach {
				e.readChoice(choice)
			}
		case "usage":
			e.readUsage(value)
		case "timings": // llama.cpp's, where its usage has no cached tokens
			if e.Cached == Unreported {
				e.Cached = count(value.Get("cache_n"))
			}
		}
	})
}

func (e *Event) readChoice(choice gjson.Result) {
	var delta gjson.Result
	for key, value := range choice.ForEach {
		switch key.Str {
		case "text":
			e.readText(value)
		case "delta":
			delta = value
		case "message": // of a reply that was not streamed; beside a delta, it repeats the output so far
			if !delta.Exists() {
				delta = value
			}
		case "finish_reason":
			e.readFinish(value)
		}
	}
	e.readDelta(delta)
}

func (e *Event) readDelta(delta gjson.Result) {
	for key, value := range delta.ForEach {
		switch key.Str {
		case "role":
			e.NamesRole = value.Str != ""
		case "content":
			e.readContent(value)
		case "refusal":
			e.readText(value)
		case "reasoning", "reasoning_content", "reasoning_details", "reasoning_text", "thinking", "thinking_blocks":
			e.readReasoning(value)
		case "audio":
			e.Opaque = holdsAnything(value)
		case "function_call":
			if holdsAnything(value) {
				e.Calls = append(e.Calls, Call{Arguments: argumentsOf(value)})
			}
		case "tool_calls":
			e.readCalls(value)
		}
	}
}

// readContent takes a text, or a list of parts, of which some may be reasoning.
func (e *Event) readContent(content gjson.Result) {
	if !content.IsArray() {
		e.readText(content)
		return
	}
	for _, part := range content.ForEach {
		e.readReasoning(part.Get("thinking"))
		e.readText(part.Get("text"))
	}
}

// readCalls numbers calls by their place where they have no index, as in a reply that was not streamed.
func (e *Event) readCalls(calls gjson.Result) {
	for _, call := range calls.ForEach {
		index := len(e.Calls)
		if given := call.Get("index"); given.Type == gjson.Number {
			index = int(given.Int())
		}
		if holdsAnything(call) {
			e.Calls = append(e.Calls, Call{Index: index, Arguments: argumentsOf(call.Get("function"))})
		}
	}
}

// argumentsOf also takes an object, which some servers send in place of its text.
func argumentsOf(function gjson.Result) string { return function.Get("arguments").String() }
