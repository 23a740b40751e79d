package mock

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

const (
	maxBodyBytes = 64 << 20
	// Each item of a body takes far more memory than its text. These are beyond any real request's.
	maxContainers = 100_000   // objects and lists, such as messages
	maxItems      = 4_000_000 // in all of them, such as token ids
)

type api int

const (
	chatAPI api = iota
	completionsAPI
	generateAPI
)

func (a api) path() string {
	return [...]string{chatAPI: "/v1/chat/completions", completionsAPI: "/v1/completions", generateAPI: "/generate"}[a]
}

// The model never stops by itself, so a request without a limit gets these.
var defaultOutputTokens = [...]int{chatAPI: 128, completionsAPI: 16, generateAPI: 128}

// body holds the fields of all three APIs that matter here.
type body struct {
	Messages []struct {
		Role    string          `json:"role"`
		Content json.RawMessage `json:"content"`
	} `json:"messages"`
	Prompt   json.RawMessage `json:"prompt"`
	Text     json.RawMessage `json:"text"`
	InputIDs json.RawMessage `json:"input_ids"`
	Content  json.RawMessage `json:"content"` // llama.cpp's /tokenize

	MaxTokens           *int `json:"max_tokens"`
	MaxCompletionTokens *int `json:"max_completion_tokens"`
	SamplingParams      struct {
		MaxNewTokens *int `json:"max_new_tokens"`
		IgnoreEOS    bool `json:"ignore_eos"`
	} `json:"sampling_params"`
	IgnoreEOS bool   `json:"ignore_eos"`
	N         int    `json:"n"`
	Priority  *int32 `json:"priority"`

	Stream        bool `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ReturnCachedTokensDetails bool   `json:"return_cached_tokens_details"`
	CacheSalt                 string `json:"cache_salt"`
}

// request is what is kept of a body while it is served: no text.
type request struct {
	api          api
	prompt       *prompt
	outputTokens int
	ignoreEOS    bool   // so the scheduler knows how long the output will be
	priority     *int32 // in the dialect's own order
	tokenIDs     bool   // the prompt came as ids

	stream, usage, tiers bool
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, fmt.Errorf("the body is over %d MiB", maxBodyBytes>>20)
	}
	return data, err
}

// readText reads the text that /tokenize is given.
func readText(w http.ResponseWriter, r *http.Request) (string, error) {
	data, err := readBody(w, r)
	if err != nil {
		return "", err
	}
	b, err := parseBody(data)
	if err != nil {
		return "", err
	}
	text, ok := stringOf(firstGiven(b.Prompt, b.Content))
	if !ok {
		return "", errors.New("prompt or content must be a string")
	}
	return text, nil
}

func parseBody(data []byte) (*body, error) {
	if containers, items := countItems(data); containers > maxContainers || items > maxItems {
		return nil, fmt.Errorf("the body has over %d objects and lists, or over %d values", maxContainers, maxItems)
	}
	b := new(body)
	err := json.Unmarshal(data, b)
	var wrong *json.UnmarshalTypeError
	switch {
	case errors.As(err, &wrong):
		return nil, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "the body"), wrong.Value)
	case err != nil:
		return nil, fmt.Errorf("the body is not JSON: %w", err)
	}
	return b, nil
}

// countItems counts the brackets and the commas outside the strings of a JSON text.
func countItems(data []byte) (containers, items int) {
	if len(data) <= maxContainers {
		return 0, 0 // too short to have too many
	}
	inString := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString:
		case c == '{' || c == '[':
			containers++
		case c == ',':
			items++
		}
	}
	return containers, items
}

func parseRequest(a api, data []byte) (*request, error) {
	b, err := parseBody(data)
	if err != nil {
		return nil, err
	}
	r := &request{
		api: a, prompt: newPrompt(b.CacheSalt), outputTokens: defaultOutputTokens[a],
		ignoreEOS: b.IgnoreEOS, priority: b.Priority,
		stream: b.Stream, usage: b.StreamOptions.IncludeUsage, tiers: b.ReturnCachedTokensDetails,
	}
	limit := cmp.Or(b.MaxCompletionTokens, b.MaxTokens)
	switch a {
	case chatAPI:
		err = r.addMessages(b)
	case completionsAPI:
		err = r.addPrompt("prompt", b.Prompt)
	case generateAPI:
		limit, r.ignoreEOS = b.SamplingParams.MaxNewTokens, b.SamplingParams.IgnoreEOS
		err = r.addPrompt("text or input_ids", firstGiven(b.Text, b.InputIDs))
	}
	switch {
	case err != nil:
		return nil, err
	case b.N > 1:
		return nil, errors.New("the simulated server gives one choice: leave n out")
	case limit != nil && *limit < 1:
		return nil, fmt.Errorf("the limit on output tokens must be at least 1, not %d", *limit)
	case limit != nil:
		r.outputTokens = *limit
	}
	return r, nil
}

func firstGiven(values ...json.RawMessage) json.RawMessage {
	for _, v := range values {
		if len(v) > 0 && string(v) != "null" {
			return v
		}
	}
	return nil
}

func (r *request) addMessages(b *body) error {
	if len(b.Messages) == 0 {
		return errors.New("messages must hold at least one message")
	}
	for i, m := range b.Messages {
		text, isText := stringOf(m.Content)
		var parts []struct {
			Text string `json:"text"`
		}
		if len(m.Content) > 0 && !isText && json.Unmarshal(m.Content, &parts) != nil {
			return fmt.Errorf("messages[%d].content must be a string or a list of parts", i)
		}
		r.prompt.openMessage(m.Role)
		r.prompt.addText(text)
		for _, part := range parts {
			r.prompt.addText(part.Text)
		}
		r.prompt.closeMessage()
	}
	r.prompt.openMessage("assistant")
	return nil
}

// addPrompt reads a string or token ids, alone or as a batch of one.
func (r *request) addPrompt(field string, value json.RawMessage) error {
	var (
		ids   []int
		batch []json.RawMessage
	)
	if isBatch(value) && json.Unmarshal(value, &batch) == nil && len(batch) == 1 {
		value = batch[0]
	}
	switch text, isText := stringOf(value); {
	case isText:
		r.prompt.addText(text)
	case json.Unmarshal(value, &ids) == nil:
		r.tokenIDs = true
		for _, id := range ids {
			r.prompt.addToken(id)
		}
	default:
		return fmt.Errorf("%s must be one string or one list of token ids", field)
	}
	if r.prompt.tokens == 0 {
		return fmt.Errorf("%s must not be empty", field)
	}
	return nil
}

// stringOf decodes a valid JSON value. Most prompts have no escapes, and are
// spared a second scan.
func stringOf(value json.RawMessage) (text string, ok bool) {
	if len(value) == 0 || value[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1]), true
	}
	err := json.Unmarshal(value, &text)
	return text, err == nil
}

// isBatch tells a list of prompts from a list of ids without parsing it.
func isBatch(value json.RawMessage) bool {
	if len(value) == 0 || value[0] != '[' {
		return false
	}
	for _, c := range value[1:] {
		if c > ' ' {
			return c == '"' || c == '['
		}
	}
	return false
}
