package fit

import (
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/solve"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

// candidate is one explanation of the evidence: a structure, and costs for it.
// A copy may be changed without changing the original.
type candidate struct {
	d    deploy.Deployment // its costs count only where they are not free
	free cost.Set
	solve.Point
	leastAttention float64 // tokens
	// slowdown lengthens every pass by this share, to see how the residuals respond.
	slowdown float64
}

func (c *candidate) profile() *servers.Profile { return estimate.Profile(&c.d) }

// knownEngine reports whether c names an engine whose flags are known, and so not the generic one.
func (c *candidate) knownEngine() bool {
	return c.d.Engine != "" && c.profile().Takes("max_running_requests")
}

// leastAttentionTokens keeps attention from standing in for the whole cost of a token. It takes
// a context near a transformer's width to equal the rest, and GPUs serve none that is narrower.
// Totals have too few lengths to show a curve, so they are held to what common models have.
func (f *fitting) leastAttentionTokens() float64 {
	const anywhere, onGPU = 256, 2048
	switch c := &f.best; {
	case len(f.runs) == 0 && f.logs == nil:
		return usualAttentionTokens
	case !c.knownEngine() || c.fixedSlots():
		return anywhere
	}
	return onGPU
}

// usualAttentionTokens is the context that doubles a token's cost in the narrowest of the common models.
const usualAttentionTokens = 8192

// longestIntake, in seconds, is more than a web server in Python takes over a request. A longer one
// would stand in for some other wait, and then cap the rate of short requests where nothing does.
const longestIntake = 0.012

// config is the engine that c describes.
func (c *candidate) config() engine.Config {
	cfg, _ := c.d.EngineConfig() // begin has checked that the host tier can be sized
	costs := &cfg.Costs
	for _, t := range c.free.Terms() {
		*t.In(costs) = c.Costs[t]
	}
	if c.free[cost.Intake] {
		costs.Intake = min(costs.Intake, longestIntake)
	}
	switch {
	case !c.free[cost.Attention]: // its key is a ratio to the cost of a token
		costs.Attention = costs.Token * stats.Inverse(float64(c.d.Prefill.AttentionTokens))
	case c.free[cost.Token]: // a sum, as a clamp would have no slope
		costs.Token += c.leastAttention * costs.Attention
	}
	if c.slowdown != 0 {
		cfg.Slowdown = func(time.Duration) float64 { return 1 + c.slowdown }
	}
	return cfg
}
