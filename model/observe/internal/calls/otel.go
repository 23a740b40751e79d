package calls

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/model/record"
)

// otel reads OpenTelemetry's GenAI spans: as OTLP's JSON, which the collector's file exporter writes, or one
// an object, as an SDK prints them. The engines' own spans have the conventions' older names.
var otel = format{
	title: "OpenTelemetry spans",
	marks: func(r *row) bool {
		return r.has("resourceSpans") || r.has("attributes") && (r.has("startTimeUnixNano") || r.has("start_time"))
	},
	split: splitSpans,
	read:  readSpan,
}

// splitSpans makes r each span of an object in turn, with its attributes as fields.
func splitSpans(r *row, each func()) {
	batches := r.get("resourceSpans")
	if !batches.Exists() {
		addAttributes(r, r.get("attributes"))
		each()
		return
	}
	for _, batch := range batches.Array() {
		for _, scope := range batch.Get("scopeSpans").Array() {
			scope.Get("spans").ForEach(func(_, span gjson.Result) bool {
				r.reset()
				r.addAll(span)
				addAttributes(r, r.get("attributes"))
				each()
				return true
			})
		}
	}
}

func addAttributes(r *row, attributes gjson.Result) {
	if attributes.IsObject() {
		r.addAll(attributes)
		return
	}
	attributes.ForEach(func(_, attribute gjson.Result) bool {
		attribute.Get("value").ForEach(func(_, value gjson.Result) bool { // its one field is named for its type
			r.add(attribute.Get("key").Str, value)
			return false
		})
		return true
	})
}

var (
	promptAttributes = []string{"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"}
	outputAttributes = []string{"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"}
	cachedAttributes = []string{"gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cached_tokens"}
	// Spans of other operations, such as an agent's, may add up the tokens of those within them.
	generating = []string{"", "chat", "text_completion", "generate_content", "completion", "acompletion"}
)

func readSpan(r *row, e *entry) {
	status := r.object("status")
	code := firstOf(status, "code", "status_code").String()
	failed := code == "2" || strings.HasSuffix(code, "ERROR") || r.get("error.type").Exists()
	e.model, e.alias = r.text("gen_ai.request.model", "gen_ai.response.model"), r.text("gen_ai.response.model")
	isCall := r.get(promptAttributes...).Exists() || failed && e.model != ""
	if !isCall || !slices.Contains(generating, r.text("gen_ai.operation.name")) {
		e.skip = notACall
		return
	}
	e.setMoments(r.moment("startTimeUnixNano", "start_time"), 0, r.moment("endTimeUnixNano", "end_time"))
	e.ttft = r.duration(time.Second, "gen_ai.response.time_to_first_chunk", "gen_ai.latency.time_to_first_token")
	e.Prompt, e.Output = r.tokens(promptAttributes...), r.tokens(outputAttributes...)
	e.Cached, e.Limit = r.cachedIn(r.get(cachedAttributes...)), r.tokens("gen_ai.request.max_tokens")
	e.Session = hash(r.text("gen_ai.conversation.id", "session.id"))
	if address := r.text("server.address"); address != "" {
		e.host = address + ":" + r.text("server.port")
	}
	trace := cmp.Or(r.text("traceId"), r.object("context").Get("trace_id").Str)
	e.Identity = hash(trace)
	e.setText(r.get("gen_ai.input.messages").Raw)
	if failed {
		e.failAsNamed(r.text("error.type"), int(r.get("http.response.status_code").Int()),
			firstOf(status, "message", "description").Str)
	} else {
		e.id = trace // a client, a gateway and the engine may each have a span for one call
	}
}

// failAsNamed is fail for an error that may be known only by its type, or by a status within its message.
func (e *entry) failAsNamed(kind string, status int, message string) {
	if code, err := strconv.Atoi(kind); err == nil {
		status = code
	}
	if m := statusInText.FindStringSubmatch(message); m != nil && status == 0 {
		status, _ = strconv.Atoi(m[1])
	}
	words := strings.ToLower(kind + " " + message)
	switch {
	case status == 0 && containsAny(words, "timeout", "timed out", "cancel"):
		e.Outcome = record.Abandoned
	case status == 0 && containsAny(words, "ratelimit", "rate limit", "rate_limit", "unavailable", "overloaded"):
		e.Outcome = record.Rejected
	default:
		e.fail(status, message)
	}
}

var statusInText = regexp.MustCompile(`(?i)(?:^|code|status|http)["':= ]*([45]\d\d)\b`)
