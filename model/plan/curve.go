package plan

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// maxCurveRequests bounds a curve's scenario, whose every segment is held in memory.
const maxCurveRequests = 20_000_000

// HitRates gives the hit rate of an LRU prefix cache at each of the sizes, in
// tokens, from one pass over the scenario. With no sizes it picks a ladder that
// spans the curve. The deployment only converts tokens to GB, and may be empty.
func HitRates(ctx context.Context, s *scenarios.Scenario, d *model.Deployment, sizes []int) (*Curve, error) {
	if size := float64(s.Size()); size > maxCurveRequests {
		return nil, fmt.Errorf("the scenario has about %s requests, and a curve takes at most %s: shorten its durations or lower its load",
			units.Count(int64(size)), units.Count(maxCurveRequests))
	}
	tier, err := newHostTier(d)
	if err != nil {
		return nil, err
	}
	c := replayLRU(ctx, s)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &Curve{
		Points: c.points(tier, sizes), Requests: c.requests, PromptTokens: c.promptTokens,
		MaxHitRate: c.maxHitRate(), FullTokens: int(c.reuse.deepest()),
		KneeTokens: c.sizeFor(enoughSaving * c.maxHitRate()), Warnings: c.warnings(),
	}, nil
}

// hitCurve is the result of replaying a scenario through an LRU stack.
type hitCurve struct {
	reuse        reuse
	requests     int
	promptTokens int64
	total        int64 // distinct tokens
	opaque       int   // requests with a reported hit but no prefix identity
}

// replayLRU takes the requests in the order in which they would reach a server that answers at once.
func replayLRU(ctx context.Context, s *scenarios.Scenario) hitCurve {
	var c hitCurve
	stack := lruStack{owner: map[uint64]int32{}}
	driver := s.Start(scenarios.Draw{Seed: s.Seed})
	var service time.Duration
	if hasClosedStream(s) {
		service = time.Second // or its clients would never see the time run out
	}
	for n := 0; n < maxCurveRequests && (n%1024 != 0 || ctx.Err() == nil); n++ {
		if _, more := driver.Peek(); !more {
			break
		}
		a := driver.Pop()
		stack.touch(a.Prompt, a.PromptTokens, !a.Warmup)
		if !a.Warmup {
			c.requests++
			c.promptTokens += int64(a.PromptTokens)
		}
		if a.CachedTokens > 0 {
			c.opaque++
		}
		driver.Done(a, a.At+service, scenarios.Result{OK: true})
	}
	c.reuse, c.total = stack.reuse(), stack.total
	return c
}

// hasClosedStream reports whether a faster server would be sent more requests.
func hasClosedStream(s *scenarios.Scenario) bool {
	return slices.ContainsFunc(s.Streams, func(stream scenarios.Stream) bool { return stream.Arrivals.Concurrency > 0 })
}

func (c hitCurve) hitRate(tokens int) float64 {
	return float64(c.reuse.hits(min(int64(tokens), c.reuse.deepest()))) / float64(max(c.promptTokens, 1))
}

func (c hitCurve) maxHitRate() float64 { return c.hitRate(math.MaxInt) }

// sizeFor is the smallest cache that reaches a hit rate, or else the one that comes nearest.
func (c hitCurve) sizeFor(rate float64) int {
	return sort.Search(int(c.reuse.deepest()), func(tokens int) bool { return c.hitRate(tokens) >= rate })
}

func (c hitCurve) points(h hostTier, sizes []int) []CurvePoint {
	if len(sizes) == 0 {
		sizes = c.ladder()
	}
	points := make([]CurvePoint, len(sizes))
	for i, tokens := range sizes {
		host := h.hostGB(tokens)
		points[i] = CurvePoint{Tokens: tokens, HitRate: c.hitRate(tokens), SizeGB: round(host/float64(ranks(h.d)), 3), HostGB: round(host, 3)}
	}
	return points
}

// ladder gives round sizes over the three decades below the one that holds all reuse.
func (c hitCurve) ladder() (sizes []int) {
	top := int(c.reuse.deepest())
	if top == 0 {
		top = int(c.total)
	}
	for decade := 100; ; decade *= 10 {
		for _, lead := range []int{10, 15, 20, 30, 50, 70} {
			if sizes = append(sizes, lead*decade); lead*decade >= top {
				return slices.Clone(sizes[max(0, len(sizes)-16):])
			}
		}
	}
}

func (c hitCurve) warnings() []record.Warning {
	if c.opaque == 0 {
		return []record.Warning{}
	}
	return []record.Warning{{Code: "no_prefix_identity", Message: fmt.Sprintf(
		"%s requests report cached tokens but not which prefix they share, so the curve counts them as distinct. A trace with prefix hashes would show their reuse.",
		units.Count(c.opaque))}}
}
