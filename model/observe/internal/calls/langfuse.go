package calls

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// langfuse reads observations, as its export to blob storage names their fields and as its API does.
var langfuse = format{
	title: "Langfuse's observations",
	marks: func(r *row) bool {
		return r.has("type") && (r.has("start_time") || r.has("startTime"))
	},
	columns: []string{
		"start_time", "type", "usage_details", "end_time", "completion_start_time", "id", "trace_id", "session_id",
		"provided_model_name", "model_parameters", "level", "status_message", "input",
	},
	read: readLangfuse,
}

func readLangfuse(r *row, e *entry) {
	if r.text("type") != "GENERATION" {
		e.skip = notACall
		return
	}
	e.id, e.model = r.text("id"), r.text("provided_model_name", "providedModelName", "model")
	e.Session, e.Identity = hash(r.text("session_id", "sessionId")), hash(r.text("trace_id", "traceId"))
	e.setText(r.get("input").Raw)
	e.setMoments(r.moment("start_time", "startTime"), r.moment("completion_start_time", "completionStartTime"),
		r.moment("end_time", "endTime"))
	if e.ttft == 0 {
		e.ttft = r.duration(time.Second, "time_to_first_token")
	}
	e.Limit = r.tokensIn(r.object("model_parameters", "modelParameters").Get("max_tokens"), "max_tokens")
	readUsage(r, e, r.object("usage_details", "usageDetails", "usage"))
	if r.text("level") == "ERROR" {
		e.failAsNamed("", 0, r.text("status_message", "statusMessage"))
	}
}

// readUsage adds up the kinds of input and of output, which Langfuse keeps apart: input leaves out
// input_cached_tokens. Some clients count those in both, which shows in the total.
func readUsage(r *row, e *entry, usage gjson.Result) {
	e.Cached = r.cachedIn(firstOf(usage, "input_cached_tokens", "cache_read_input_tokens", "input_cache_read"))
	e.Prompt, e.Output = r.tokensIn(usage.Get("input"), "input"), r.tokensIn(usage.Get("output"), "output")
	if r.tokensIn(usage.Get("total"), "total") == e.Prompt+e.Output && e.Cached <= e.Prompt {
		return
	}
	usage.ForEach(func(kind, tokens gjson.Result) bool {
		switch {
		case kind.Str == "input" || kind.Str == "output":
		case strings.Contains(kind.Str, "input"):
			e.Prompt += r.tokensIn(tokens, "the input")
		case strings.Contains(kind.Str, "output"):
			e.Output += r.tokensIn(tokens, "the output")
		}
		return true
	})
}
