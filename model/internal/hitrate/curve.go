// Package hitrate gives the hit rate of an LRU prefix cache at every size, from one pass over a scenario.
// The method is in stack.go.
package hitrate

import (
	"context"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// MaxRequests bounds a scenario, whose every segment is held in memory.
	MaxRequests = 20_000_000

	// Enough is the share of the best possible gain at which more memory stops paying.
	Enough = 0.95

	// closedLoopService is how long a reply takes where clients wait for one. With none, their time would never
	// run out.
	closedLoopService = time.Second

	requestsBetweenChecks = 1024 // of the context
)

// Curve is a scenario's hit rate against cache size, in tokens.
type Curve struct {
	// Requests and PromptTokens are those that count, after the warm-up.
	Requests     int
	PromptTokens int64
	// DistinctTokens is what a cache needs to hold every prompt as a tree, and AllTokens to hold each whole.
	DistinctTokens, AllTokens int64

	reuse  reuse
	opaque int  // requests with a reported hit but no prefix identity
	blind  bool // some stream is recorded, and says nothing of its prefixes
}

// Replay takes the requests in the order in which they would reach a server that answers at once.
func Replay(ctx context.Context, s *scenarios.Scenario) (Curve, error) {
	var service time.Duration
	if slices.ContainsFunc(s.Streams, isClosedLoop) {
		service = closedLoopService
	}
	c := Curve{blind: !s.KnowsPrefixes()}
	stack := newStack()
	driver := s.Start(scenarios.Draw{Seed: s.Seed})
	for n := range MaxRequests {
		if n%requestsBetweenChecks == 0 && ctx.Err() != nil {
			return Curve{}, ctx.Err()
		}
		if _, more := driver.Peek(); !more {
			break
		}
		a := driver.Pop()
		stack.touch(a.Prompt, a.PromptTokens, !a.Warmup)
		c.count(a)
		driver.Done(a, a.At+service, scenarios.Result{OK: true})
	}
	reuse, err := stack.reuse(ctx)
	c.reuse, c.DistinctTokens = reuse, stack.total
	return c, err
}

func isClosedLoop(stream scenarios.Stream) bool { return stream.Arrivals.Concurrency > 0 }

func (c *Curve) count(a *scenarios.Attempt) {
	c.AllTokens += int64(a.PromptTokens)
	if !a.Warmup {
		c.Requests++
		c.PromptTokens += int64(a.PromptTokens)
	}
	if a.CachedTokens > 0 {
		c.opaque++
	}
}

// At is the hit rate of a cache of so many tokens.
func (c Curve) At(tokens int) float64 {
	size := min(int64(tokens), c.reuse.deepest())
	return float64(c.reuse.hits(size)) / float64(max(c.PromptTokens, 1))
}

// Max is the hit rate of a cache without end.
func (c Curve) Max() float64 { return c.At(math.MaxInt) }

// Full is the smallest cache that reaches Max.
func (c Curve) Full() int { return int(c.reuse.deepest()) }

// Knee is the smallest cache that gains Enough of Max.
func (c Curve) Knee() int { return c.SizeFor(Enough * c.Max()) }

// SizeFor is the smallest cache that reaches a hit rate, or else the one that comes nearest.
func (c Curve) SizeFor(rate float64) int {
	return sort.Search(c.Full(), func(tokens int) bool { return c.At(tokens) >= rate })
}

// Ladder gives round sizes over about three decades, up to the first that holds all reuse.
func (c Curve) Ladder() []int {
	const rungs = 16
	top := c.Full()
	if top == 0 {
		top = int(c.DistinctTokens)
	}
	var sizes []int
	for decade := 100; ; decade *= 10 {
		for _, lead := range []int{10, 15, 20, 30, 50, 70} {
			sizes = append(sizes, lead*decade)
			if lead*decade >= top {
				return sizes[max(0, len(sizes)-rungs):]
			}
		}
	}
}

// Blind reports whether the scenario may have reuse that it does not describe.
func (c Curve) Blind() bool { return c.blind || c.opaque > 0 }

// Warnings says what the curve cannot see. It is never nil.
func (c Curve) Warnings() []record.Warning {
	const fix = "so the curve counts them as distinct. A trace with prefix hashes would show their reuse."
	switch {
	case c.opaque > 0:
		return []record.Warning{warn.NoPrefixIdentity.Newf(
			"%s requests report cached tokens but not which prefix they share, %s", units.Count(c.opaque), fix)}
	case c.blind:
		return []record.Warning{warn.NoPrefixIdentity.Newf("the recorded requests do not say what they share, %s", fix)}
	default:
		return []record.Warning{}
	}
}
