package loadgen

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// form holds the parts of a request body that never change. A body is head,
// the prompt, middle, the output length and tail, so that none is marshalled.
type form struct{ head, middle, tail string }

// fields are the members of a JSON object.
type fields map[string]json.RawMessage

// measuredFields decide what is measured, so Config.Body may not set them.
var measuredFields = []string{
	"messages", "prompt", "text", "input_ids", "stream", "n", "max_tokens", "max_completion_tokens", "max_new_tokens",
}

func newForm(cfg Config) (form, error) {
	top := fields{"stream": []byte("true")}
	sampling := fields{"ignore_eos": []byte("true")}
	if cfg.API != SGLang {
		maps.Copy(top, sampling)
		top["stream_options"] = []byte(`{"include_usage":true}`)
		if cfg.Model != "" {
			top["model"], _ = json.Marshal(cfg.Model) // a string always marshals
		}
	}
	if err := top.override(cfg.Body); err != nil {
		return form{}, err
	}
	f := form{head: "{" + top.members(), middle: `,"max_tokens":`, tail: "}"}
	switch cfg.API {
	case Chat:
		f.head += `"messages":`
	case Completions:
		f.head += `"prompt":`
	case SGLang:
		var given fields
		if raw, ok := top["sampling_params"]; ok && json.Unmarshal(raw, &given) != nil {
			return form{}, inputErrorf(`--body sampling_params: give a JSON object, such as '{"temperature":0}'`)
		}
		if err := sampling.override(given); err != nil {
			return form{}, err
		}
		delete(top, "sampling_params")
		key := `"text":`
		if cfg.TokenIDs {
			key = `"input_ids":`
		}
		f = form{"{" + top.members() + key, `,"sampling_params":{` + sampling.members() + `"max_new_tokens":`, "}}"}
	}
	return f, nil
}

func (f fields) override(given fields) error {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch value := given[key]; {
		case slices.Contains(measuredFields, key):
			return inputErrorf("--body %s: Spillway sets this field itself; lengths belong in the scenario", key)
		case !json.Valid(value):
			return inputErrorf("--body %s: the value is not JSON", key)
		case string(value) == "null":
			delete(f, key)
		default:
			f[key] = value
		}
	}
	return nil
}

// members lists the fields in order, each followed by a comma.
func (f fields) members() string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(f)) {
		name, _ := json.Marshal(key) // a string always marshals
		b.WriteString(string(name) + ":" + string(f[key]) + ",")
	}
	return b.String()
}

// fill appends a body to dst. The prompt is appended as a JSON value.
func (f form) fill(dst []byte, prompt func([]byte) []byte, maxTokens int) []byte {
	dst = append(prompt(append(dst, f.head...)), f.middle...)
	return append(strconv.AppendInt(dst, int64(maxTokens), 10), f.tail...)
}
