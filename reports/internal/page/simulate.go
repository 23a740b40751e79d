package page

import (
	"context"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/scenarios"
)

// simulate gives the draw of a scenario that predict would, or nil: a page does without it.
func simulate(ctx context.Context, s *scenarios.Scenario, d *model.Deployment) *plot.Run {
	if s == nil || d == nil {
		return nil
	}
	p, err := model.PredictContext(ctx, s, d, model.PredictOptions{Replications: 1, Keep: true, Packed: true})
	if err != nil {
		return nil
	}
	r := &plot.Run{Run: p.Run, Summary: p.Summary, Dots: mostDots}
	r.HoldTo(s)
	return r
}

func (d *document) addSimulated(ctx context.Context, s section, r *plot.Run) error {
	if r == nil {
		return nil
	}
	s.Intro = "Predicted by the model."
	return d.addTimeline(ctx, s, r)
}
