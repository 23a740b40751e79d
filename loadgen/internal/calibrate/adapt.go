package calibrate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
)

const (
	// mostRounds bounds the fits. A key that is in doubt after so many probes will stay so.
	mostRounds = 3
	// A round leaves half its spare time for another, if that half is so many times what a fit takes.
	fitsPerRound = 3
	// A probe needs time for a few requests: leastRequests of middling length, and leastProbeSeconds at any speed.
	leastRequests, middlingPrompt = 8, 512
	leastProbeSeconds             = 1
)

// attentionKey is also in doubt while the prompts fall short of the goal, which a fit cannot know.
const attentionKey = "prefill.attention_tokens"

// probe is a load that pins some keys of a deployment.
type probe struct {
	keys  []string
	least float64 // seconds in which it first shows something new; infinite if it never would
	run   func(seconds float64) error
}

// probes come in the order in which their keys matter to a prediction.
func (c *calibration) probes() []probe {
	const rate = "prefill.tokens_per_s"
	few := max(leastRequests*c.prefill.at(min(middlingPrompt, c.longest)), leastProbeSeconds)
	ifCaches := func(seconds float64) float64 {
		if !c.caches {
			return math.Inf(1)
		}
		return seconds
	}
	return []probe{
		{[]string{rate, "prefill.overhead", "prefill.min_pass", "frontend.latency"}, few, c.lonePrompts},
		{[]string{attentionKey}, c.prefill.at(c.nextLong()) / plannedShare, c.longPrompts},
		{[]string{"decode.step"}, few, c.loneDecode},
		{[]string{"decode.per_1k_tokens"}, 2 * few, c.longContexts},
		{[]string{"decode.per_request", "decode.per_root_request"},
			max(c.secondsForLargerBatch(), few), c.largeBatches},
		{[]string{rate, "frontend.tokens_per_s"}, ifCaches(few), c.cachedPrompts},
		{[]string{"prefill.overhead"}, few, c.burst}, // a queue pays for each pass, and not for the front end
		{[]string{"hicache.load_tokens_per_s"}, c.secondsToSpill(), c.hostLoads},
		{[]string{"max_queued_requests"}, c.secondsForLargerFlood(), c.limit},
		// Each run has its own text, so a search for the cache's size starts anew.
		{[]string{"kv.device_tokens"}, max(2*c.prefixSeconds, few), c.prefixes},
	}
}

// adapt spends the time until the deadline on what is still unknown, and ends early if nothing is.
func (c *calibration) adapt() error {
	var wanted, probed []string
	for round := 1; round <= mostRounds; round++ {
		unknown, fitSeconds, err := c.ask()
		if err != nil {
			return err
		}
		wanted = keysOf(c.probes(), unknown)
		// The caller fits once more at the end.
		chosen, spare := c.choose(unknown, secondsUntil(c.deadline)-fitSeconds)
		probed = append(probed, keysOf(chosen, unknown)...)

		worthARound := fitsPerRound*fitSeconds + leastProbeSeconds
		if round < mostRounds && spare/2 > worthARound {
			spare /= 2
		}
		before := len(c.Runs)
		if err := c.runProbes(chosen, spare); err != nil {
			return err
		}
		if len(c.Runs) == before || secondsUntil(c.deadline) < worthARound {
			break
		}
	}
	wanted = slices.DeleteFunc(wanted, func(key string) bool { return slices.Contains(probed, key) })
	if len(wanted) > 0 {
		c.Warnings = append(c.Warnings,
			warn.ShortBudget.Newf("no time was left to probe %s; raise --budget", strings.Join(wanted, ", ")))
	}
	return nil
}

// runProbes gives each the time that it needs, and an equal part of what is spare.
func (c *calibration) runProbes(probes []probe, spare float64) error {
	for _, p := range probes {
		seconds := min(p.least+spare/float64(len(probes)), secondsUntil(c.deadline))
		if seconds < p.least/2 { // those before it overran
			continue
		}
		if err := p.run(seconds); err != nil {
			return err
		}
	}
	return nil
}

// ask returns the keys in doubt, and the seconds that it took to learn them. A fit that outlasts the deadline is
// cut off, and names none.
func (c *calibration) ask() (unknown []string, seconds float64, err error) {
	began := time.Now()
	ctx, cancel := context.WithDeadline(c.ctx, c.deadline)
	defer cancel()
	unknown, err = c.Unknown(ctx, slices.Clone(c.Runs))
	switch {
	case c.ctx.Err() != nil:
		return nil, 0, c.ctx.Err()
	case ctx.Err() != nil:
		c.Warnings = append(c.Warnings, warn.ShortBudget.Newf(
			"the time ran out during a fit, so what it leaves in doubt was not probed; raise --budget"))
		return nil, 0, nil
	case err != nil:
		return nil, 0, fmt.Errorf("fitting the calibration so far: %w", err)
	}
	if c.fallsShort() && !slices.Contains(unknown, attentionKey) {
		unknown = append(slices.Clip(unknown), attentionKey)
	}
	return unknown, time.Since(began).Seconds(), nil
}

// pins reports whether p can show more of key.
func (p probe) pins(key string) bool { return slices.Contains(p.keys, key) && !math.IsInf(p.least, 1) }

// keysOf returns those of the keys that some of the probes pin.
func keysOf(probes []probe, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !slices.ContainsFunc(probes, func(p probe) bool { return p.pins(key) })
	})
}

// choose takes the probes of the unknown keys that fit in so many seconds, and returns the time that they can spare.
func (c *calibration) choose(unknown []string, seconds float64) (chosen []probe, spare float64) {
	for _, p := range c.probes() {
		if slices.ContainsFunc(unknown, p.pins) && p.least <= seconds {
			chosen, seconds = append(chosen, p), seconds-p.least
		}
	}
	return chosen, seconds
}
