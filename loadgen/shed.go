package loadgen

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/model/record"
)

// verdict is how an attempt ended.
type verdict struct {
	outcome record.Outcome
	code    int // the status that counts, which may have come inside a 200
	reason  string
	message string // not yet scrubbed
}

// phrases are what servers say when a status alone would mislead or says too
// little. The first that matches decides. All are lower case.
var phrases = []struct {
	outcome record.Outcome
	reason  string
	texts   []string
}{
	{record.Failed, record.ReasonOutage, []string{
		"no_available_workers", "no available workers", "server_selection_failed", "no available servers", // SGLang's router
		"rejected-no-endpoints", "rejected-shutting-down", // llm-d
		"loading model",                           // llama.cpp
		"no healthy upstream", "upstream connect", // Envoy
		"no server is available",                                                              // HAProxy
		"enginedeaderror",                                                                     // vLLM
		"model is not ready", "model not ready", "no instances found", "no workers available", // Dynamo
	}},
	{record.Failed, record.ReasonBadRequest, []string{"using priority is disabled", "insufficient_quota"}},
	{record.Failed, reasonTransfer, []string{"kvtransfererror"}},
	{record.Rejected, record.ReasonQueueTimeout, []string{
		"waiting timeout reached", // SGLang
		"_queue_timeout",          // its router
		"rejected-ttl-expired",    // llm-d
	}},
	{record.Rejected, record.ReasonInFlight, []string{
		"admission_queue_full",                          // SGLang's router
		"currently busy and cannot accept new requests", // vLLM
		"model is overloaded",                           // TGI, with 422 in a chat stream
	}},
	{record.Rejected, record.ReasonTokenBacklog, []string{"prefill token backlog limit"}}, // vLLM
	{record.Rejected, record.ReasonQueueFull, []string{
		"queue is full", "aborted by a higher priority request", // SGLang, llm-d's simulator
		"scheduler_queue_full", // SGLang's router
		"rejected-saturated",   // llm-d
	}},
}

// relayedStatus finds a worker's status in the error of a prefill/decode
// router, which turns the statuses it does not know into 500.
var relayedStatus = regexp.MustCompile(`(?i)(?:prefill|decode) server error \((\d{3})`)

// judgeError classifies a refusal from its HTTP status, its headers, and the
// body or event that described it.
func judgeError(status int, header http.Header, body string) verdict {
	code, message := describe(body)
	if status != http.StatusOK {
		code = status
	}
	if m := relayedStatus.FindStringSubmatch(message); m != nil {
		code, _ = strconv.Atoi(m[1])
	}
	why := header.Get("X-Llm-D-Request-Dropped-Reason") + " " + header.Get("X-Smg-Error-Code")
	v := verdict{record.Failed, cmp.Or(code, status), record.ReasonServerError, cmp.Or(message, strings.TrimSpace(why), http.StatusText(code))}

	said := strings.ToLower(why + " " + body[:min(len(body), maxStrayBytes)])
	for _, p := range phrases {
		for _, text := range p.texts {
			if strings.Contains(said, text) {
				v.outcome, v.reason = p.outcome, p.reason
				if v.outcome == record.Rejected && (code == 0 || code == http.StatusUnprocessableEntity) {
					v.code = http.StatusTooManyRequests // what TGI says outside a stream
				}
				return v
			}
		}
	}
	switch {
	case code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable || code == 529:
		v.outcome, v.reason = record.Rejected, record.ReasonShed
	case code == http.StatusRequestTimeout:
		v.outcome, v.reason = record.Rejected, record.ReasonQueueTimeout
	case code == http.StatusBadGateway || code == http.StatusGatewayTimeout:
		v.reason = record.ReasonOutage
	case code >= 300 && code < 500:
		v.reason = record.ReasonBadRequest
	}
	return v
}

var (
	pageTitle = regexp.MustCompile(`(?is)<title>(.*?)</title>`)
	// errorTypes stand in for a status where an error has none.
	errorTypes = map[string]int{
		"overloaded": 429, "rate_limit_error": 429, "ratelimiterror": 429, "rate_limit_exceeded": 429, "too_many_requests": 429,
		"service_unavailable": 503, "serviceunavailableerror": 503, "overloaded_error": 529,
	}
)

// describe finds the status, or 0, and the message in any of the shapes that errors take.
func describe(body string) (code int, message string) {
	body = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(body), "data:"))
	if m := pageTitle.FindStringSubmatch(body); m != nil && strings.HasPrefix(body, "<") {
		return 0, m[1]
	}
	if rest, ok := strings.CutPrefix(body, "{'error'"); ok { // SGLang's router quotes this one key wrongly
		body = `{"error"` + rest
	}
	root := gjson.Parse(body)
	if !root.IsObject() {
		return 0, body
	}
	for _, object := range []gjson.Result{root.Get("error"), root} {
		for _, key := range []string{"code", "status_code", "http_status_code", "status", "type", "error_type"} {
			v := object.Get(key)
			if n := int(v.Int()); n >= 400 && n < 600 {
				code = cmp.Or(code, n)
			}
			code = cmp.Or(code, errorTypes[strings.ToLower(v.Str)])
		}
	}
	for _, path := range []string{"error.message", "error", "message", "detail", "detail.0.msg"} {
		message = cmp.Or(message, root.Get(path).Str)
	}
	return code, message
}

// retryAfter reads Retry-After as seconds or as a date. It returns 0 for neither.
func retryAfter(header http.Header, now time.Time) time.Duration {
	const longest = 24 * time.Hour
	value := header.Get("Retry-After")
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), longest)
	}
	return 0
}
