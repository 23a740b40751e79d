package evaluate

import (
	"cmp"
	"math"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
)

const (
	// Where nothing bounds a batch, it counts as full once the fixed cost of its steps is a fifth of all the work.
	amortised = 4
	// mostRunning is above the slots that any engine gives a rank by itself.
	mostRunning = 2048

	// busyPasses are the pass that runs and the next. With requests for both, a rank never idles.
	busyPasses = 2
	// slack lets a cap keep every rank full although replies and prompts vary.
	slack = 1.25

	tiny = 1e-6 // stands in for a time or a rate of 0
)

// Size is how much of a workload a deployment takes, by a sum over mean requests. Searches start from it.
type Size struct {
	// Prefill is the seconds that a request takes of a rank.
	Prefill float64
	// Busy is the requests before their first token that keep one rank's prefill busy.
	Busy int
	// Running is the requests that one full rank decodes together.
	Running float64
	// Held is the requests in flight that keep the whole fleet full, and Capacity those it then completes a second.
	Held, Capacity float64
}

// Measure works out the size of d.
func (w *Workload) Measure(d *deploy.Deployment) Size {
	cfg, err := d.EngineConfig()
	if err != nil {
		w.Fail(err)
		return Size{Busy: 1, Held: 1, Capacity: 1}
	}
	perPass := int(math.Ceil(float64(cfg.ChunkTokens) / w.NewTokens))
	if cfg.PrefillRequests > 0 {
		perPass = min(perPass, cfg.PrefillRequests)
	}
	s := Size{Prefill: max(w.NewTokens*cfg.Costs.Token, tiny), Busy: busyPasses * perPass}

	ranks := float64(d.Ranks())
	decodeRanks := cmp.Or(float64(cfg.DecodeRanks), ranks)
	steps := w.OutputTokens / max(1, cfg.AcceptLength)
	fixed := steps * (cfg.Costs.Step + cfg.Costs.StepRoot)
	own := steps * (cfg.Costs.StepRequest + cfg.Costs.StepToken*(w.PromptTokens+w.OutputTokens/2))
	var decode float64
	if fixed+own > 0 {
		s.Running = w.room(&cfg)
		if math.IsInf(s.Running, 1) {
			s.Running = min(max(1, amortised*fixed/(s.Prefill+own)), mostRunning)
		}
		decode = own + steps*(cfg.Costs.Step+cfg.Costs.StepRoot*math.Sqrt(s.Running))/s.Running
	}

	s.Capacity = ranks / (s.Prefill + decode)
	if cfg.DecodeRanks > 0 {
		s.Capacity = min(ranks/s.Prefill, decodeRanks/max(decode, tiny))
	}
	s.Held = slack*s.Running*decodeRanks + float64(s.Busy)*ranks
	return s
}

// room is the requests that the slots and the KV pool of a decoding rank hold. It is infinite if neither is known.
func (w *Workload) room(cfg *engine.Config) float64 {
	slots, pool := cfg.MaxRunning, cfg.DeviceTokens
	if cfg.DecodeRanks > 0 {
		slots, pool = cfg.DecodeMaxRunning, cfg.DecodeTokens
	}
	room := math.Inf(1)
	if pool > 0 {
		room = min(max(1, float64(pool)/(w.NewTokens+w.OutputTokens/2)), mostRunning)
	}
	if slots > 0 {
		room = min(room, float64(slots))
	}
	return room
}
