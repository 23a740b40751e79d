package mock

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"
)

// openAIReply answers on /v1/chat/completions and /v1/completions.
type openAIReply struct {
	dialect *dialect
	style   *style
	request *request
	id      string
	model   string
	created int64

	// A token's event is its word between these, so that it needs no encoding.
	beforeWord, afterWord []byte
}

func newOpenAIReply(d *dialect, model string, r *request) *openAIReply {
	style := &d.completions
	if r.api == chatAPI {
		style = &d.chat
	}
	return &openAIReply{
		dialect: d, style: style, request: r,
		id: style.idPrefix + newID(), model: model, created: time.Now().Unix(),
	}
}

func newID() string {
	return fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
}

// with returns the fields of all its arguments; later ones win.
func with(objects ...object) object {
	all := object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}

func (o *openAIReply) envelope(choices ...object) object {
	kind := "text_completion"
	if o.request.api == chatAPI {
		kind = "chat.completion"
		if o.request.stream {
			kind += ".chunk"
		}
	}
	return with(o.dialect.envelope, object{
		"id": o.id, "object": kind, "created": o.created, "model": o.model,
		"choices": append([]object{}, choices...),
	})
}

// chunk is an event with one choice. A nil text means none.
func (o *openAIReply) chunk(text, finishReason any) object {
	choice := with(o.style.choice, object{"index": 0, "finish_reason": finishReason})
	switch {
	case o.request.api == chatAPI && text == nil:
		choice["delta"] = with(o.style.delta)
	case o.request.api == chatAPI:
		choice["delta"] = with(o.style.delta, object{"content": text})
	case text == nil:
		choice["text"] = ""
	default:
		choice["text"] = text
	}
	return with(o.style.chunk, o.envelope(choice))
}

func (o *openAIReply) appendTokens(b []byte, from int, p progress) []byte {
	if from == 0 {
		// The model's name cannot imitate this key: its quotes would be escaped.
		key := `"text":"`
		if o.request.api == chatAPI {
			key = `"content":"`
			role := with(o.style.choice, object{"index": 0, "finish_reason": nil, "delta": o.dialect.role})
			b = appendEvent(b, o.envelope(role))
		}
		event := appendEvent(nil, o.chunk("", nil))
		at := bytes.Index(event, []byte(key)) + len(key)
		o.beforeWord, o.afterWord = event[:at], event[at:]
	}
	for i := from; i < p.generated; i++ {
		if i == o.request.outputTokens-1 && o.style.finishWithToken {
			return appendEvent(b, o.chunk(outputWord(i), "length"))
		}
		b = append(append(append(b, o.beforeWord...), outputWord(i)...), o.afterWord...)
	}
	return b
}

func (o *openAIReply) appendEnd(b []byte, p progress, r *refusal) []byte {
	var events []object
	switch {
	case r != nil:
		events = append(events, object{"error": r.event})
	case !o.style.finishWithToken:
		events = append(events, o.chunk(nil, "length"))
	}
	if o.request.tiers && o.dialect.tiers && p.cached > 0 {
		events = append(events, with(o.style.chunk, o.envelope(), object{"sglext": object{"cached_tokens_details": tiers(p)}}))
	}
	switch {
	case o.style.usageWithFinish && r == nil:
		events[0]["usage"] = o.usage(p)
	case o.request.usage:
		events = append(events, with(o.envelope(), object{"usage": o.usage(p)}))
	}
	if o.dialect.timings && r == nil {
		events[len(events)-1]["timings"] = o.timings(p)
	}
	for _, event := range events {
		b = appendEvent(b, event)
	}
	return b
}

func (o *openAIReply) whole(p progress) object {
	text := string(appendOutput(nil, 0, p.generated))
	choice := with(o.style.choice, object{"index": 0, "finish_reason": "length"})
	if o.request.api == chatAPI {
		choice["message"] = with(o.style.delta, object{"role": "assistant", "content": text})
	} else {
		choice["text"] = text
	}
	answer := with(o.envelope(choice), object{"usage": o.usage(p)})
	if o.request.tiers && o.dialect.tiers && p.cached > 0 {
		answer["sglext"] = object{"cached_tokens_details": tiers(p)}
	}
	if o.dialect.timings {
		answer["timings"] = o.timings(p)
	}
	return answer
}

func (o *openAIReply) usage(p progress) object {
	prompt := o.request.prompt.tokens
	if p.generated == 0 {
		prompt = 0 // refused before it was counted
	}
	return with(o.dialect.usage, object{
		"prompt_tokens": prompt, "completion_tokens": p.generated, "total_tokens": prompt + p.generated,
		"prompt_tokens_details": object{"cached_tokens": p.cached},
	})
}

func tiers(p progress) object {
	return object{"device": p.cached - p.fromHost, "host": p.fromHost}
}

// timings are llama.cpp's, except that prompt_ms includes the wait for a slot.
func (o *openAIReply) timings(p progress) object {
	t := object{"cache_n": p.cached}
	add := func(phase string, tokens int, took time.Duration) {
		ms := max(took, time.Microsecond).Seconds() * 1000
		t[phase+"_n"], t[phase+"_ms"] = tokens, ms
		t[phase+"_per_token_ms"] = ms / float64(max(tokens, 1))
		t[phase+"_per_second"] = 1000 * float64(tokens) / ms
	}
	add("prompt", o.request.prompt.tokens-p.cached, p.firstToken.Sub(p.submitted))
	add("predicted", p.generated, p.last.Sub(p.firstToken))
	return t
}
