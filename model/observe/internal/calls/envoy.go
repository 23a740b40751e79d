package calls

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// envoy reads the JSON access log of Envoy AI Gateway. Operators choose its names, so it takes those
// of the documented example and those of the metadata that the example reads.
var envoy = format{
	title: "Envoy's access log",
	marks: func(r *row) bool { return r.has("start_time") && r.has("response_code") },
	read:  readEnvoy,
}

func readEnvoy(r *row, e *entry) {
	e.model, e.alias = r.text("gen_ai.request.model", "genai_model_name", "model"), r.text("gen_ai.response.model")
	e.Prompt = r.tokens("gen_ai.usage.input_tokens", "llm_input_token", "genai_tokens_input", "input_tokens")
	e.Output = r.tokens("gen_ai.usage.output_tokens", "llm_output_token", "genai_tokens_output", "output_tokens")
	e.Cached = r.cachedIn(r.get("gen_ai.usage.cache_read.input_tokens", "llm_cached_input_token"))
	switch path := r.text("x-envoy-origin-path", "request.path", "path"); {
	case e.model == "" && e.Prompt == 0:
		e.skip = notACall
	case containsAny(path, "embeddings", "rerank"):
		e.skip = otherKind
	}
	e.Sent, e.e2e = r.moment("start_time"), r.duration(time.Millisecond, "duration")
	e.ttft = r.duration(time.Millisecond, "token_latency_ttft")
	e.host, e.Session, e.Identity = r.text("upstream_host"), hash(r.text("session.id")), hash(r.text("x-request-id"))
	e.Bytes = int32(min(max(r.get("bytes_received").Int(), 0), 1<<30))

	status, flags := int(r.get("response_code").Int()), strings.Split(r.text("response_flags"), ",")
	switch complete := status == http.StatusOK && e.Output > 0; {
	case complete: // a client may hang up as soon as it has the last token
	case slices.Contains(flags, "DC"), slices.Contains(flags, "UT"): // the client left, or the route timed out
		e.Outcome = record.Abandoned
	case status != http.StatusOK:
		e.fail(status, "")
	}
}
