// Package shed tells a server that sheds load from one that is broken, so that
// measured and imported runs judge the same reply alike.
package shed

import (
	"net/http"
	"strings"
)

// phrases are what servers say when a status alone would mislead or says too
// little. The first that matches decides. All are lower case.
var phrases = []struct {
	rejected bool
	reason   string
	texts    []string
}{
	{false, "outage", []string{
		"no_available_workers", "no available workers", "server_selection_failed", "no available servers", // SGLang's router
		"rejected-no-endpoints", "rejected-shutting-down", // llm-d
		"loading model",                           // llama.cpp
		"no healthy upstream", "upstream connect", // Envoy
		"no server is available",                                                              // HAProxy
		"enginedeaderror",                                                                     // vLLM
		"model is not ready", "model not ready", "no instances found", "no workers available", // Dynamo
	}},
	{false, "bad_request", []string{"using priority is disabled", "insufficient_quota"}},
	{false, "kv_transfer", []string{"kvtransfererror"}},
	{true, "queue_timeout", []string{
		"waiting timeout reached", // SGLang
		"_queue_timeout",          // its router
		"rejected-ttl-expired",    // llm-d
	}},
	{true, "in_flight", []string{
		"admission_queue_full",                          // SGLang's router
		"currently busy and cannot accept new requests", // vLLM
		"model is overloaded",                           // TGI, with 422 in a chat stream
	}},
	{true, "token_backlog", []string{"prefill token backlog limit"}}, // vLLM
	{true, "queue_full", []string{
		"queue is full", "aborted by a higher priority request", // SGLang, llm-d's simulator
		"scheduler_queue_full", // SGLang's router
		"rejected-saturated",   // llm-d
	}},
}

// Judge explains an error from its status, or 0, and the server's words. The
// reason is one of a record's.
func Judge(code int, said string) (reason string, rejected bool) {
	said = strings.ToLower(said)
	for _, p := range phrases {
		for _, text := range p.texts {
			if strings.Contains(said, text) {
				return p.reason, p.rejected
			}
		}
	}
	switch {
	case code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable || code == 529:
		return "shed", true
	case code == http.StatusRequestTimeout:
		return "queue_timeout", true
	case code == http.StatusBadGateway || code == http.StatusGatewayTimeout:
		return "outage", false
	case code >= 300 && code < 500:
		return "bad_request", false
	}
	return "server_error", false
}
