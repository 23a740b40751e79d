package mock

import (
	"fmt"
	"maps"
	"math"
	"net/http"

	"github.com/spillway-llm/spillway/model/engine"
)

// fault is why a request is not served, before it is put in an engine's words.
type fault struct {
	cause   engine.Cause // zero for a malformed request
	message string       // of a malformed request
	api     api

	promptTokens, contextTokens int
}

// refusal is a fault as the client sees it.
type refusal struct {
	status int
	header http.Header
	body   []byte
	// event is the error as a stream carries it. If inStream is set, a streaming
	// request gets it inside an HTTP 200 even before any token.
	event    object
	inStream bool
}

func (r *refusal) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.header)
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body)
}

// jsonRefusal has OpenAI's shape: the error under "error".
func jsonRefusal(status int, event object) *refusal {
	return &refusal{
		status: status, header: http.Header{"Content-Type": {"application/json"}},
		body: marshal(object{"error": event}), event: event,
	}
}

func openAIRefusal(status int, kind, message string) *refusal {
	return jsonRefusal(status, object{"message": message, "type": kind, "param": nil, "code": status})
}

func (d *dialect) badRequest(a api, message string) *refusal {
	return d.refuse(fault{api: a, message: message})
}

func (s *Server) refusal(cause engine.Cause, req *request) *refusal {
	var r *refusal
	switch {
	case cause != engine.RouterFull && cause != engine.RouterTimeout:
		return s.dialect.refuse(fault{cause: cause, api: req.api, promptTokens: req.prompt.tokens, contextTokens: s.config.ContextTokens})
	case !s.behindSGLangRouter():
		r = nginxRefusal(cause)
	case s.config.Engine.Router.RefillPerS > 0:
		r = bucketRefusal(cause)
	default:
		r = gatewayRefusal(cause)
	}
	if wait := s.clock.real(s.config.RetryAfter); wait > 0 {
		r.header.Set("Retry-After", fmt.Sprintf("%.0f", math.Ceil(wait.Seconds())))
	}
	return r
}

func (s *Server) behindSGLangRouter() bool { return s.routed() && s.dialect.owner == "sglang" }

func sglangRefusal(f fault) *refusal {
	status, message := http.StatusServiceUnavailable, "The request queue is full."
	switch f.cause {
	case 0:
		status, message = http.StatusBadRequest, f.message
	case engine.TooLong:
		status, message = http.StatusBadRequest, fmt.Sprintf(
			"Input length (%d tokens) exceeds the maximum allowed length (%d tokens). Use a shorter input or enable --allow-auto-truncate.",
			f.promptTokens, f.contextTokens-1)
	case engine.WaitingTimeout:
		message = "Request waiting timeout reached."
	default:
	}

	if status == http.StatusBadRequest && f.api == generateAPI {
		r := jsonRefusal(status, object{"message": message})
		r.event, r.inStream = object{"message": message, "type": "invalid_request_error", "code": status}, true
		return r
	}
	flat := object{"object": "error", "message": message, "type": "BadRequestError", "param": nil, "code": status}
	r := jsonRefusal(status, flat)
	if status == http.StatusServiceUnavailable {
		flat["type"] = "503"
		r.event, r.inStream = with(flat, object{"type": "SERVICE_UNAVAILABLE"}), true
	}
	r.body = marshal(flat)
	return r
}

func vllmRefusal(f fault) *refusal {
	const retry = " Please try again later or on a different instance."
	switch f.cause {
	case 0:
		return openAIRefusal(http.StatusBadRequest, "BadRequestError", f.message)
	case engine.TooLong:
		return jsonRefusal(http.StatusBadRequest, object{
			"message": fmt.Sprintf("This model's maximum context length is %d tokens. However, your prompt contains %d input tokens.", f.contextTokens, f.promptTokens),
			"type":    "BadRequestError", "param": "input_tokens", "code": http.StatusBadRequest,
		})
	case engine.BacklogFull:
		return openAIRefusal(http.StatusServiceUnavailable, "Service Unavailable", "The engine has reached its prefill token backlog limit."+retry)
	default:
		return openAIRefusal(http.StatusServiceUnavailable, "Service Unavailable", "The engine is currently busy and cannot accept new requests."+retry)
	}
}

func llamaCppRefusal(f fault) *refusal {
	switch f.cause {
	case 0:
		return jsonRefusal(http.StatusBadRequest, object{"code": http.StatusBadRequest, "message": f.message, "type": "invalid_request_error"})
	case engine.TooLong:
		return jsonRefusal(http.StatusBadRequest, object{
			"code": http.StatusBadRequest, "type": "exceed_context_size_error", "n_prompt_tokens": f.promptTokens, "n_ctx": f.contextTokens,
			"message": fmt.Sprintf("request (%d tokens) exceeds the available context size (%d tokens), try increasing it", f.promptTokens, f.contextTokens),
		})
	default:
		return nginxRefusal(f.cause) // llama.cpp sheds nothing itself
	}
}

func genericRefusal(f fault) *refusal {
	switch f.cause {
	case 0, engine.TooLong:
		return vllmRefusal(f)
	case engine.WaitingTimeout:
		return openAIRefusal(http.StatusServiceUnavailable, "ServiceUnavailableError", "Request waiting timeout reached.")
	default:
		return openAIRefusal(http.StatusTooManyRequests, "RateLimitError", "The request queue is full.")
	}
}

func nginxRefusal(cause engine.Cause) *refusal {
	status := http.StatusTooManyRequests
	if cause == engine.RouterTimeout || cause == engine.WaitingTimeout {
		status = http.StatusServiceUnavailable
	}
	title := fmt.Sprintf("%d %s", status, http.StatusText(status))
	return &refusal{
		status: status, header: http.Header{"Content-Type": {"text/html"}, "Server": {"nginx"}},
		body:  fmt.Appendf(nil, "<html>\r\n<head><title>%s</title></head>\r\n<body>\r\n<center><h1>%[1]s</h1></center>\r\n<hr><center>nginx</center>\r\n</body>\r\n</html>\r\n", title),
		event: object{"message": title, "code": status},
	}
}

// bucketRefusal is sglang-router's, whose limiter refills and explains nothing.
func bucketRefusal(cause engine.Cause) *refusal {
	if cause == engine.RouterTimeout {
		return &refusal{status: http.StatusRequestTimeout, header: http.Header{}}
	}
	return &refusal{status: http.StatusTooManyRequests, header: http.Header{}}
}

// gatewayRefusal is smg's, whose limiter is a hard cap.
func gatewayRefusal(cause engine.Cause) *refusal {
	status, kind, code, message := http.StatusTooManyRequests, "rate_limit_error", "admission_queue_full", "concurrency limit reached and queuing is disabled"
	if cause == engine.RouterTimeout {
		status, kind, code, message = http.StatusServiceUnavailable, "server_error", "admission_queue_timeout", "timed out waiting for an admission slot"
	}
	r := jsonRefusal(status, object{"type": kind, "code": code, "message": message, "param": nil})
	r.header.Set("X-Smg-Error-Code", code)
	return r
}
