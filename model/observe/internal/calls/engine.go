package calls

import (
	"slices"
	"sync"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/record"
)

// engineExport reads what SGLang writes with --export-metrics-to-file, and the events of --log-requests as JSON.
var engineExport = format{
	title: "an engine's request export",
	marks: func(r *row) bool {
		exported := r.has("finish_reason") && (r.has("request_parameters") || r.has("e2e_latency"))
		return exported || r.has("event") && r.has("rid")
	},
	read: readExport, ownFolder: true,
}

var exportingEngine = sync.OnceValue(func() string {
	all := servers.All()
	return all[slices.IndexFunc(all, func(p *servers.Profile) bool { return p.Monitoring.Exports })].Name
})

func readExport(r *row, e *entry) {
	if r.has("event") {
		if r.text("event") != "request.finished" {
			e.skip = notACall
			return
		}
		r.addAll(r.get("out").Get("meta_info"))
	}
	asked := r.object("request_parameters", "obj")
	e.id, e.stream.Priority = r.text("id", "rid"), int(asked.Get("priority").Int())
	e.setText(firstOf(asked, "text", "input_ids").Raw)
	e.Prompt, e.Output = r.tokens("prompt_tokens"), r.tokens("completion_tokens")
	e.Cached = r.cachedIn(r.get("cached_tokens"))
	e.Limit = r.tokensIn(asked.Get("sampling_params.max_new_tokens"), "max_new_tokens")

	e.Sent, e.e2e = r.moment("request_received_ts"), r.duration(time.Second, "e2e_latency")
	if replied := r.moment("response_sent_to_client_ts"); e.Sent == 0 && replied > 0 { // as for a rejection
		e.Sent = replied - e.e2e
	}
	if e.Sent == 0 {
		r.bad("request_received_ts", "there: "+servers.MetricsHint())
	}
	if e.Prompt == 0 {
		e.Prompt = r.tokensIn(asked.Get("input_ids.#"), "input_ids")
	}
	if stream := asked.Get("stream"); stream.Bool() || !stream.Exists() { // otherwise tokens are reported in batches
		e.ttft = r.duration(time.Second, "first_token_latency")
	}
	if ending := r.object("finish_reason"); ending.Get("type").Str == "abort" {
		if status := int(ending.Get("status_code").Int()); status == 0 {
			e.Outcome = record.Abandoned
		} else {
			e.fail(status, ending.Get("message").Str)
		}
	}
}
