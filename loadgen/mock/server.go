// Package mock puts HTTP and a wall clock around the simulated engine, so that
// clients and pipelines can be tried with no GPU. It answers as SGLang, vLLM or
// llama.cpp would, and sheds load as they and their routers do.
//
// The mock runs the predictor's engine, so their agreement says nothing about
// accuracy.
//
// Read generation.go for the life of a request, clock.go for how the engine is
// driven, and dialect.go for what differs between engines.
package mock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
)

const (
	defaultModel         = "simulated"
	defaultContextTokens = 1 << 20

	// Beyond these, simulated time would overflow or stand still.
	minSpeed, maxSpeed = 0.001, 1000
)

// Config describes the server to imitate. The zero value is an SGLang server
// that answers at once.
type Config struct {
	Engine engine.Config
	// Dialect is whose replies to give: "sglang" (the default), "vllm",
	// "llama.cpp" or "generic".
	Dialect string
	// Speed is simulated seconds per real second. Zero means 1.
	Speed float64
	// Model is the served model's name. Requests may name any model.
	Model string
	// ContextTokens is the longest sequence. Zero means what the KV pool holds,
	// up to 1,048,576.
	ContextTokens int
	// RetryAfter, in simulated time, goes with the router's refusals. Zero sends none.
	RetryAfter time.Duration

	// These are only reported by /server_info.
	TP            int
	DPAttention   bool
	KVDtype       string
	HiCacheSizeGB float64
	HiCacheRatio  float64
}

// Server is an http.Handler. It is safe for concurrent use, and holds no
// goroutine or timer while it has no request.
type Server struct {
	config  Config
	dialect *dialect
	clock   *clock
	metrics *metrics
	routes  *http.ServeMux
}

// New returns an idle server with empty caches.
func New(c Config) (*Server, error) {
	d, ok := dialects[cmp.Or(c.Dialect, "sglang")]
	if !ok {
		return nil, fmt.Errorf("unknown dialect %q: use sglang, vllm, llama.cpp or generic", c.Dialect)
	}
	c.Speed = cmp.Or(c.Speed, 1)
	if !(c.Speed >= minSpeed && c.Speed <= maxSpeed) { // written so as to refuse NaN
		return nil, fmt.Errorf("speed must be between %v and %v, not %v", minSpeed, maxSpeed, c.Speed)
	}
	if c.ContextTokens < 0 {
		return nil, fmt.Errorf("the context must be above 0 tokens, not %d", c.ContextTokens)
	}
	c.Model = cmp.Or(c.Model, defaultModel)
	c.ContextTokens = cmp.Or(c.ContextTokens, poolContext(c.Engine))
	c.Engine.EveryToken = true

	s := &Server{config: c, dialect: d, clock: newClock(c.Engine, c.Speed), routes: http.NewServeMux()}
	s.metrics = newMetrics(s)
	s.routes.HandleFunc("POST /v1/chat/completions", s.generation(chatAPI))
	s.routes.HandleFunc("POST /v1/completions", s.generation(completionsAPI))
	s.routes.HandleFunc("POST /tokenize", s.tokenize)
	s.routes.HandleFunc("GET /v1/models", s.models)
	s.routes.HandleFunc("GET /health", s.health)
	s.routes.Handle("GET /metrics", s.metrics.handler)
	d.addRoutes(s)
	return s, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Spillway-Simulated", "true")
	s.routes.ServeHTTP(w, r)
}

func poolContext(e engine.Config) int {
	pool := cmp.Or(e.DeviceTokens, defaultContextTokens)
	if e.Scheduler == engine.LlamaCpp && e.DeviceTokens > 0 {
		pool /= max(e.MaxRunning, 1)
	}
	return min(pool, defaultContextTokens)
}

// routed reports whether a router or proxy stands in front of the engine.
func (s *Server) routed() bool {
	e := s.config.Engine
	return e.Replicas > 1 || e.DecodeRanks > 0 || e.Router.MaxConcurrent > 0
}

// object is a JSON object, for replies that are not sent per token.
type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(marshal(v)) // a client that has gone needs no answer
}

// marshal encodes values made here, which hold nothing that JSON refuses.
func marshal(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}

// orNull gives JSON's null for a limit that is not set.
func orNull(n int) any {
	if n == 0 {
		return nil
	}
	return n
}
