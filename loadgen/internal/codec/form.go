package codec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Fields are the members of a JSON object.
type Fields map[string]json.RawMessage

const (
	ignoreEOSField = "ignore_eos"
	priorityField  = "priority"
	streamField    = "stream"
)

// limitFields decide what is measured, so the user may not set them, nor the field of the prompt.
var limitFields = []string{"n", "max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens"}

// promptFields are those of all APIs.
var promptFields = []string{"messages", "prompt", "text", "input", "input_ids"}

// Options are what all the requests of a stream share.
type Options struct {
	Model      string // empty leaves it out
	TokenIDs   bool
	Priorities bool   // every request carries its priority
	Body       Fields // the user's fields; null removes one of ours
	NewerLimit bool   // limit the output by the layout's NewerMaxTokens
}

// Request is what differs from one request to the next.
type Request struct {
	Prompt    func(dst []byte) []byte // appends words, or a JSON array of ids; the same each time
	Messages  []Message               // a real prompt, in place of Prompt
	MaxTokens int
	Priority  int // in the server's own order
}

// Form holds the parts of a body that never change, so that no request is marshalled.
type Form struct {
	IgnoresEOS bool     // the server is told to generate every token that is asked for
	Priorities bool     // requests carry a priority
	Optional   []string // the fields of ours that a run can do without
	Streams    bool     // the reply is asked for token by token
	Expects    Expectation

	// A body is head, the priority, the prompt in its wrapping, middle, the output limit and tail.
	head, middle, tail string
	wrapping           Wrapping
	messages           func([]byte, []Message) []byte
}

// Expectation is what a request obliges its reply to be.
type Expectation struct{ JSON, Call bool }

// expectationOf knows how each API, and vLLM's own fields, ask for JSON or for a tool call.
func expectationOf(top Fields) Expectation {
	get := func(field, path string) gjson.Result { return gjson.GetBytes(top[field], path) }
	namesJSON := func(kind gjson.Result) bool { return strings.HasPrefix(kind.Str, "json") }
	formats := []gjson.Result{
		get("response_format", "type"), get("text", "format.type"),
		get("output_format", "type"), get("output_config", "format.type"),
	}
	hasSchema := top["guided_json"] != nil || get("structured_outputs", "json").Exists()
	choice := cmp.Or(get("tool_choice", "type").Str, gjson.ParseBytes(top["tool_choice"]).Str)
	return Expectation{
		JSON: hasSchema || slices.ContainsFunc(formats, namesJSON),
		Call: slices.Contains([]string{"required", "any", "function", "tool"}, choice),
	}
}

// NewForm reports a mistake in the user's fields, starting with its key.
func NewForm(layout Layout, o Options) (Form, error) {
	top, sampling, err := mergeFields(layout, o)
	if err != nil {
		return Form{}, err
	}
	if o.NewerLimit {
		layout.MaxTokens = layout.NewerMaxTokens
	}
	f := Form{
		Streams:    string(top[streamField]) == "true",
		Expects:    expectationOf(top),
		messages:   layout.Messages,
		IgnoresEOS: string(sampling[ignoreEOSField]) == "true",
		head:       "{" + top.members(),
		middle:     `,"` + layout.MaxTokens + `":`,
		tail:       "}",
		wrapping:   layout.Words,
	}
	if o.TokenIDs {
		f.wrapping = layout.IDs
	}
	if layout.Sampling != "" {
		f.middle = `,"` + layout.Sampling + `":{` + sampling.members() + `"` + layout.MaxTokens + `":`
		f.tail = "}}"
	}
	if f.Priorities, err = sendsPriorities(o); err != nil {
		return Form{}, err
	}
	for _, name := range slices.Concat([]string{ignoreEOSField}, slices.Sorted(maps.Keys(layout.Extras))) {
		if top[name] != nil && o.Body[name] == nil {
			f.Optional = append(f.Optional, name)
		}
	}
	if f.Priorities {
		f.Optional = append(f.Optional, priorityField)
	}
	return f, nil
}

// mergeFields lays the user's fields over ours. The two results are one map
// unless the API has an object for sampling.
func mergeFields(layout Layout, o Options) (top, sampling Fields, err error) {
	top = Fields{streamField: []byte("true")}
	maps.Copy(top, layout.Extras)
	switch string(o.Body[streamField]) {
	case "", "true":
	case "false":
		delete(top, streamOptionsField) // servers refuse it without a stream
	default:
		return nil, nil, fmt.Errorf("%s: give true or false", streamField)
	}
	if layout.Model != "" && o.Model != "" {
		top[layout.Model] = quote(o.Model)
	}
	if layout.Sampling == "" {
		top[ignoreEOSField] = []byte("true")
		return top, top, top.override(o.Body)
	}

	if err := top.override(o.Body); err != nil {
		return nil, nil, err
	}
	given := Fields{}
	if value, ok := o.Body[ignoreEOSField]; ok { // at the top it would do nothing
		given[ignoreEOSField] = value
	}
	if raw, ok := top[layout.Sampling]; ok && json.Unmarshal(raw, &given) != nil {
		return nil, nil, fmt.Errorf(`%s: give a JSON object, such as '{"temperature":0}'`, layout.Sampling)
	}
	delete(top, ignoreEOSField)
	delete(top, layout.Sampling)
	sampling = Fields{ignoreEOSField: []byte("true")}
	return top, sampling, sampling.override(given)
}

func sendsPriorities(o Options) (bool, error) {
	given, isGiven := o.Body[priorityField]
	if o.Priorities && isGiven && !isNull(given) {
		return false, fmt.Errorf("%[1]s: the scenario's streams have their own priorities; "+
			"leave it out, or send none with %[1]s=null", priorityField)
	}
	return o.Priorities && !isGiven, nil
}

// Append appends the body of a request to dst.
func (f *Form) Append(dst []byte, r Request) []byte {
	dst = append(dst, f.head...)
	if f.Priorities {
		dst = append(dst, `"`+priorityField+`":`...)
		dst = strconv.AppendInt(dst, int64(r.Priority), 10)
		dst = append(dst, ',')
	}
	if r.Messages != nil {
		dst = f.messages(dst, r.Messages)
	} else {
		dst = append(r.Prompt(append(dst, f.wrapping.Before...)), f.wrapping.After...)
	}
	dst = append(dst, f.middle...)
	dst = strconv.AppendInt(dst, int64(r.MaxTokens), 10)
	return append(dst, f.tail...)
}

func (f Fields) override(given Fields) error {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value := given[key]
		// In the Responses API, text is an object that describes the reply.
		isPrompt := slices.Contains(promptFields, key) && (key != "text" || !gjson.ParseBytes(value).IsObject())
		switch {
		case isPrompt || slices.Contains(limitFields, key):
			return fmt.Errorf("%s: Spillway sets this field itself; prompts and lengths belong in the scenario", key)
		case !json.Valid(value):
			return fmt.Errorf("%s: the value is not JSON", key)
		case isNull(value):
			delete(f, key)
		default:
			f[key] = value
		}
	}
	return nil
}

// members lists the fields in order, each followed by a comma.
func (f Fields) members() string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(&b, "%s:%s,", quote(key), f[key])
	}
	return b.String()
}

func isNull(value json.RawMessage) bool { return string(value) == "null" }

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always marshals
	return quoted
}
