package plot

import (
	"cmp"
	"context"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// defaultLongestPrompt ends the model's curve when nothing says what lengths matter.
	defaultLongestPrompt = 32_000
	// A prompt counts as uncached if under one in so many of its tokens was. Those few are a chat template, and more
	// would change the cost of the rest.
	templateOneIn = 10
)

// Prefill shows the speed of requests that had the server to themselves, beside that of d unless it is nil.
func Prefill(ctx context.Context, runs []*Run, d *model.Deployment) *chart.Chart {
	c := &chart.Chart{
		Title: "Prefill rate against prompt length", Wide: true,
		Caption: "Prompt tokens over TTFT, on an idle server with nothing cached. " +
			"Fixed costs slow short prompts, and attention long ones.",
		X: chart.Axis{Name: "prompt length (tokens)", Whole: true},
		Y: chart.Axis{Name: "prefill rate (tokens/s)"},
	}
	inks := []chart.Colour{chart.Blue, chart.Green, chart.Purple, chart.Grey} // orange is the model's
	longest := 0
	for _, r := range runs {
		if r.Kind == record.Predicted {
			continue
		}
		name := "measured"
		if len(runs) > 1 {
			name = r.ShortLabel()
		}
		points, ownLongest := r.measuredRates()
		longest = max(longest, ownLongest)
		ink := inks[len(c.Series)%len(inks)]
		c.Add(chart.Series{Name: name, Kind: chart.Dots, Colour: ink, Points: chart.Thin(points, r.Dots)})
	}
	if d != nil {
		longest = cmp.Or(max(longest, d.Fit.MaxPromptTokens), defaultLongestPrompt)
		points := modelledRates(ctx, d, longest)
		c.Add(chart.Series{Name: "model", Kind: chart.Line, Colour: chart.Orange, Dashed: true, Points: points})
	}
	if len(c.Series) == 1 && chart.Flat(c.Series[0].Points) {
		c.Series = nil // one number needs no chart
	}
	return c
}

// measuredRates has a point for each uncached prompt that was served alone. It also returns the longest prompt that
// was served at all.
func (r *Run) measuredRates() (points []chart.Point, longest int) {
	for i, request := range r.All() {
		if !hasRate(request) {
			continue
		}
		longest = max(longest, request.PromptTokens)
		alone := r.Concurrency == 1 || r.timed() && r.backlog().alone[i]
		uncached := request.CachedTokens*templateOneIn < request.PromptTokens
		if alone && uncached {
			points = append(points, rateOf(request))
		}
	}
	return points, longest
}

func hasRate(r *record.Request) bool {
	return r.Outcome == record.OK && !r.Warmup && r.TTFT > 0 && r.PromptTokens > 0
}

// rateOf is new tokens against their rate, for a request that did not queue.
func rateOf(r *record.Request) chart.Point {
	tokens := float64(r.PromptTokens - max(0, r.CachedTokens))
	return chart.At(tokens, tokens/r.TTFT.Seconds())
}

// modelledRates sends the model one prompt at a time, so that the curve comes from the engine's own cost of a pass,
// with its chunks and its front end. It is empty for a deployment that cannot be simulated, which the predictions will
// have reported.
func modelledRates(ctx context.Context, d *model.Deployment, longest int) (points []chart.Point) {
	const steps = 48
	var entries []scenarios.Entry
	for step := 1; step <= steps; step++ {
		// Squares put more points among short prompts, where the curve bends.
		tokens := max(1, longest*step*step/(steps*steps))
		entries = append(entries, scenarios.Entry{PromptTokens: tokens, OutputTokens: 1})
	}
	keep := func(r *record.Request) {
		if hasRate(r) {
			points = append(points, rateOf(r))
		}
	}
	stream := scenarios.Replayed{Name: "lengths", Entries: entries, Concurrency: 1}
	oneAtATime := new(scenarios.Scenario).Replay([]scenarios.Replayed{stream})
	if _, err := model.SimulateContext(ctx, oneAtATime, d, model.Trial{Record: keep}); err != nil {
		return nil
	}
	return points
}
