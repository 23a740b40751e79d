package calls

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/model/record"
)

// liteLLM reads a StandardLoggingPayload, and a row of the table LiteLLM_SpendLogs, which has most of the same names.
var liteLLM = format{
	title: "LiteLLM's log",
	marks: func(r *row) bool { return r.has("startTime") && r.has("prompt_tokens") },
	columns: []string{
		"startTime", "prompt_tokens", "completion_tokens", "endTime", "completionStartTime", "request_id", "call_type",
		"model", "model_group", "api_base", "metadata", "cache_hit", "team_id", "session_id", "status", "messages",
	},
	read: readLiteLLM,
}

func readLiteLLM(r *row, e *entry) {
	kind := r.text("call_type")
	if kind != "" && !containsAny(kind, "completion", "responses", "messages", "generate_content") {
		e.skip = otherKind
	}
	if strings.EqualFold(r.text("cache_hit"), "true") {
		e.skip = fromCache
	}
	metadata := r.object("metadata")
	e.id, e.host = r.text("request_id", "id"), r.text("api_base")
	e.model, e.alias = r.text("model_group", "model"), r.text("model")
	e.stream.tenant = cmp.Or(r.text("team_id"), metadata.Get("user_api_key_team_id").Str)
	e.Session, e.Identity = hash(r.text("session_id")), hash(r.text("trace_id"))
	if text := r.get("messages").Raw; !strings.Contains(text, "redacted-by-litellm") {
		e.setText(text)
	}

	e.setMoments(r.moment("startTime"), r.moment("completionStartTime"), r.moment("endTime"))
	if r.has("stream") && !r.get("stream").Bool() {
		e.ttft = 0
	}
	e.Prompt, e.Output = r.tokens("prompt_tokens"), r.tokens("completion_tokens")
	e.Cached = r.cachedIn(metadata.Get("usage_object.prompt_tokens_details.cached_tokens"))
	asked := r.object("model_parameters")
	e.Limit = r.tokensIn(firstOf(asked, "max_completion_tokens", "max_tokens"), "max_tokens")
	e.stream.Priority = int(firstOf(asked, "priority", "extra_body.priority").Int())

	failure := r.object("error_information")
	if !failure.Exists() {
		failure = metadata.Get("error_information")
	}
	status, class := int(failure.Get("error_code").Int()), failure.Get("error_class").Str
	switch ending := strings.ToLower(r.text("status")); {
	case ending != "" && ending != "success" && ending != "failure":
		r.bad("status", "success or failure")
	case status == statusClientClosed, class == "Timeout": // which it reports as a 408
		e.Outcome = record.Abandoned
	case ending == "failure":
		e.fail(status, cmp.Or(failure.Get("error_message").Str, r.text("error_str")))
	}
}

func containsAny(text string, words ...string) bool {
	for _, word := range words {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

// firstOf returns the first of an object's paths that holds anything.
func firstOf(object gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if v := object.Get(path); v.Type != gjson.Null {
			return v
		}
	}
	return gjson.Result{}
}
