package plan

import (
	"context"
	"fmt"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/hitrate"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// CurvePoint is the hit rate of an LRU prefix cache of one size.
type CurvePoint struct {
	Tokens  int     `json:"tokens"`
	HitRate float64 `json:"hit_rate"`
	// SizeGB is per rank, and HostGB for all ranks of a server. Both are 0 without a model.
	SizeGB float64 `json:"size_gb,omitempty"`
	HostGB float64 `json:"host_gb,omitempty"`
}

// Curve is a scenario's hit rate against cache size.
type Curve struct {
	Points       []CurvePoint `json:"curve"`
	Requests     int          `json:"requests"`
	PromptTokens int64        `json:"prompt_tokens"`
	// MaxHitRate is the hit rate of an unlimited cache, and FullTokens the smallest size that reaches it.
	MaxHitRate float64 `json:"max_hit_rate"`
	FullTokens int     `json:"full_tokens"`
	// KneeTokens is the smallest size that gains 95% of MaxHitRate.
	KneeTokens int              `json:"knee_tokens"`
	Warnings   []record.Warning `json:"warnings"`
}

// HitRates gives the hit rate of an LRU prefix cache at each of the sizes, in tokens, from one pass over the
// scenario. With no sizes it picks a ladder that spans the curve. The deployment only converts tokens to GB, and may
// be empty.
func HitRates(ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, sizes []int) (*Curve, error) {
	if size := s.Size(); size > hitrate.MaxRequests {
		return nil, fmt.Errorf("the scenario has about %s requests, and a curve takes at most %s: "+
			"shorten its durations or lower its load", units.Count(size), units.Count(hitrate.MaxRequests))
	}
	tier, err := hosttier.New(d)
	if err != nil {
		return nil, err
	}
	c, err := hitrate.Replay(ctx, s)
	if err != nil {
		return nil, err
	}
	return &Curve{
		Points: curvePoints(c, tier, sizes), Requests: c.Requests, PromptTokens: c.PromptTokens,
		MaxHitRate: c.Max(), FullTokens: c.Full(), KneeTokens: c.Knee(),
		Warnings: append(c.Warnings(), d.SizeWarnings()...),
	}, nil
}

func curvePoints(c hitrate.Curve, tier hosttier.Tier, sizes []int) []CurvePoint {
	if len(sizes) == 0 {
		sizes = c.Ladder()
	}
	points := make([]CurvePoint, len(sizes))
	for i, tokens := range sizes {
		host := tier.HostGB(tokens)
		points[i] = CurvePoint{
			Tokens: tokens, HitRate: c.At(tokens),
			SizeGB: round(host/float64(tier.Pools()), gbPlaces), HostGB: round(host, gbPlaces),
		}
	}
	return points
}
