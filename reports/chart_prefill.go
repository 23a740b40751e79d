package reports

import (
	"cmp"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// defaultLongestPrompt ends the model's curve when nothing says what lengths matter.
const defaultLongestPrompt = 32_000

// prefillRate is new tokens against their rate, for a request that did not queue.
func prefillRate(r *record.Request) point {
	tokens := float64(r.PromptTokens - max(0, r.CachedTokens))
	return point{tokens, tokens / r.TTFT.Seconds()}
}

// prefillChart shows the speed of requests that had the server to themselves, beside the model's.
func prefillChart(views []*runView, d *model.Deployment) *chart {
	c := &chart{
		Title: "Prefill rate against prompt length", Wide: true,
		Caption: "Prompt tokens over TTFT, on an idle server with nothing cached. Fixed costs slow short prompts, and attention long ones.",
		x:       axis{name: "prompt length (tokens)", whole: true}, y: axis{name: "prefill rate (tokens/s)"},
	}
	longest := 0
	for _, v := range views {
		if v.Run.Kind == record.Predicted {
			continue
		}
		var points []point
		for i := range v.Run.Requests {
			r := &v.Run.Requests[i]
			if r.Outcome != record.OK || r.Warmup || r.TTFT <= 0 || r.PromptTokens <= 0 {
				continue
			}
			longest = max(longest, r.PromptTokens)
			alone := v.Run.Concurrency == 1 || v.timed() && v.backlog.alone[i]
			// A few cached tokens are a chat template. More would change the cost of the rest.
			if alone && r.CachedTokens*10 < r.PromptTokens {
				points = append(points, prefillRate(r))
			}
		}
		name := "measured"
		if len(views) > 1 {
			name = v.shortLabel()
		}
		inks := []colour{blue, green, purple, grey}
		c.add(series{name: name, kind: dots, colour: inks[len(c.series)%len(inks)], points: thin(points, v.dots)})
	}
	if d != nil {
		longest = cmp.Or(max(longest, d.Fit.MaxPromptTokens), defaultLongestPrompt)
		c.add(series{name: "model", kind: line, colour: orange, dashed: true, points: modelledRates(d, longest)})
	}
	if len(c.series) == 1 && flat(c.series[0].points) {
		c.series = nil // one number needs no chart
	}
	return c
}

// modelledRates sends the model one prompt at a time, so that the curve is the engine's own. It is
// empty for a deployment that cannot be simulated, which the predictions will have reported.
func modelledRates(d *model.Deployment, longest int) []point {
	const steps = 48
	entries := make([]scenarios.Entry, steps)
	for i := range entries {
		// Squares put more points among short prompts, where the curve bends.
		entries[i] = scenarios.Entry{PromptTokens: max(1, longest*(i+1)*(i+1)/(steps*steps)), OutputTokens: 1}
	}
	var points []point
	keep := func(r *record.Request) {
		if r.Outcome == record.OK && r.TTFT > 0 {
			points = append(points, prefillRate(r))
		}
	}
	sweep := new(scenarios.Scenario).Replay([]scenarios.Replayed{{Name: "lengths", Entries: entries, Concurrency: 1}})
	if _, err := model.Simulate(sweep, d, model.Trial{Record: keep}); err != nil {
		return nil
	}
	return points
}

// flat reports whether the points have one length or one rate, give or take a percent.
func flat(points []point) bool {
	xs, ys := newExtent(), newExtent()
	for _, p := range points {
		xs.include(p.x)
		ys.include(p.y)
	}
	return xs.high < 1.01*xs.low || ys.high < 1.01*ys.low
}
