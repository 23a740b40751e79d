package observe

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/observe/internal/traffic"
	"github.com/spillway-llm/spillway/scenarios"
)

// Change compares one figure with that of an earlier deployment or scenario.
type Change struct {
	Of     string  `json:"of"` // server or traffic
	Figure string  `json:"figure"`
	Unit   string  `json:"unit"` // s, /s, tokens, or empty for a count
	Before float64 `json:"before"`
	Now    float64 `json:"now"`
	// Noise is the relative change that chance alone could give, and Changed says that this one is larger.
	Noise   float64 `json:"noise"`
	Changed bool    `json:"changed"`
}

const (
	// noiseDeviations keep a false alarm rare, with several figures compared each time.
	noiseDeviations = 3
	// leastNoise is the model's own error, which no interval of a cost holds.
	leastNoise = 0.05
)

// compare adds the changes, whose Noise is given as one standard deviation, and warns of the real ones.
func (o *Observation) compare(code warn.Code, of, advice string, changes ...Change) {
	var real []string
	for _, c := range changes {
		if c.Before <= 0 || c.Now <= 0 {
			continue
		}
		if c.Of = of; c.Unit != "" {
			c.Noise = max(noiseDeviations*c.Noise, leastNoise)
		}
		if c.Changed = math.Abs(math.Log(c.Now/c.Before)) > math.Log1p(c.Noise); c.Changed {
			real = append(real, fmt.Sprintf("%s by %+.0f%%", c.Figure, 100*(c.Now/c.Before-1)))
		}
		o.Drift = append(o.Drift, c)
	}
	if len(real) > 0 {
		o.warn(code, "the %s has changed by more than noise (%s): %s", of, strings.Join(real, ", "), advice)
	}
}

// compareServer goes by what the costs add up to on this traffic, since single costs can stand in for each other.
func (o *Observation) compareServer(before, now *deploy.Deployment, totals traffic.Totals) {
	if now == nil || before.Prefill.TokensPerS == 0 {
		return
	}
	m := &o.Check.Measured
	prompt, output := ratio(totals.Prompts, totals.Requests), ratio(totals.Outputs, totals.Requests)
	cached := o.Check.Replay.HitRate * prompt
	running := max(m.Throughput.Requests*(m.E2E.Mean-m.TTFT.Mean)/float64(now.Ranks()), 1) // by Little's law
	step := func(d *deploy.Deployment) float64 {
		cfg, _ := d.EngineConfig() // its costs hold even if its host tier cannot be sized
		work := engine.Work{Decoding: running, DecodeContext: running * (prompt + output/2)}
		return cfg.Costs.Time(work) / max(cfg.AcceptLength, 1)
	}
	drift := math.Hypot(before.Fit.RunDrift, now.Fit.RunDrift)
	o.compare(warn.ServerChanged, "server", "plan again with the new deployment",
		Change{
			Figure: "a usual prompt's TTFT when idle", Unit: "s",
			Before: idleTTFT(before, prompt, cached), Now: idleTTFT(now, prompt, cached),
			Noise: math.Hypot(math.Hypot(before.Fit.PrefillError, now.Fit.PrefillError), drift),
		},
		Change{
			Figure: "a usual decode step", Unit: "s", Before: step(before), Now: step(now),
			Noise: math.Hypot(math.Hypot(before.Fit.DecodeError, now.Fit.DecodeError), drift),
		},
		Change{Figure: "replicas", Before: float64(before.Replicas), Now: float64(max(now.Replicas, 1))})
}

func idleTTFT(d *deploy.Deployment, prompt, cached float64) float64 {
	cfg, _ := d.EngineConfig()
	c, chunk := &cfg.Costs, float64(max(d.ChunkTokens(), 1))
	seconds := c.Latency + c.Intake + c.Tokenize*prompt
	for done := cached; done < prompt; done += chunk {
		var work engine.Work
		work.AddChunk(done, min(chunk, prompt-done))
		seconds += c.Time(work)
	}
	return seconds
}

// compareTraffic compares a draw of each scenario. Their noise is that of a count and of a mean.
func (o *Observation) compareTraffic(ctx context.Context, earlier *scenarios.Scenario) {
	if earlier == nil {
		return
	}
	const enough = 2_000_000
	a, b := traffic.Draw(ctx, earlier, earlier.Seed, enough), traffic.Draw(ctx, o.Traffic, o.Traffic.Seed, enough)
	if a.Requests == 0 || b.Requests == 0 {
		return
	}
	clumpsA, clumpsB := a.Requests/clumping(earlier), b.Requests/clumping(o.Traffic)
	meanOf := func(figure string, sumA, squaresA, sumB, squaresB float64) Change {
		spreadA, spreadB := squaresA*a.Requests/(sumA*sumA)-1, squaresB*b.Requests/(sumB*sumB)-1
		return Change{
			Figure: figure, Unit: "tokens", Before: sumA / a.Requests, Now: sumB / b.Requests,
			Noise: math.Sqrt(max(spreadA/a.Requests+spreadB/b.Requests, 0)),
		}
	}
	o.compare(warn.TrafficChanged, "traffic", "plan again with the new scenario",
		Change{
			Figure: "the rate", Unit: "/s", Noise: math.Sqrt(1/clumpsA + 1/clumpsB),
			Before: ratio(a.Requests, a.Last.Seconds()), Now: ratio(b.Requests, b.Last.Seconds()),
		},
		meanOf("the mean prompt", a.Prompts, a.PromptSquares, b.Prompts, b.PromptSquares),
		meanOf("the mean reply", a.Outputs, a.OutputSquares, b.Outputs, b.OutputSquares))
}

// clumping is by how much bursts and conversations raise the variance of a count, at most.
func clumping(s *scenarios.Scenario) (most float64) {
	for _, st := range s.Streams {
		most = max(most, max(st.Arrivals.CV*st.Arrivals.CV, 1)*float64(max(st.Turns, 1)))
	}
	return most
}
