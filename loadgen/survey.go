package loadgen

import (
	"context"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen/internal/calibrate"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// sampleSize keeps the look at a scenario before a run to a small part of a second.
	sampleSize = 50_000
	// dryRunSize keeps a dry run to a few seconds.
	dryRunSize = 5_000_000
	// maxEstimate keeps a total that was scaled up within an int.
	maxEstimate = 1 << 62
	// nominalReply stands in for the server where the schedule depends on it.
	nominalReply = time.Second
	// requestsPerLook at the context take about a millisecond.
	requestsPerLook = 1024
)

// Workload is what a run would send if every attempt succeeded.
type Workload struct {
	Requests      int     `json:"requests"`
	PromptTokens  int     `json:"prompt_tokens"`
	OutputTokens  int     `json:"output_tokens"`
	LongestPrompt int     `json:"longest_prompt_tokens"`
	Duration      float64 `json:"duration_s"` // until the last request is sent
	// ClosedLoop means that sends wait for replies, which were taken to last a second.
	ClosedLoop bool `json:"closed_loop"`
	// Estimated means that the totals are scaled up from the first five million requests.
	Estimated bool `json:"estimated"`
}

// DryRun counts the share of a scenario that cfg would send. It sends nothing.
func DryRun(s *scenarios.Scenario, cfg Config) Workload {
	w, _ := DryRunContext(context.Background(), s, cfg) // only its context can make it fail
	return w
}

// DryRunContext is DryRun, but ends with the context's error when that does.
func DryRunContext(ctx context.Context, s *scenarios.Scenario, cfg Config) (Workload, error) {
	w := Workload{ClosedLoop: s.ClosedLoop()}
	whole, err := walk(ctx, s.Start(cfg.draw(s)), dryRunSize, func(a *scenarios.Attempt) {
		w.Requests++
		w.PromptTokens += a.PromptTokens
		w.OutputTokens += a.OutputTokens
		w.LongestPrompt = max(w.LongestPrompt, a.PromptTokens)
		w.Duration = a.At.Seconds()
	})
	if err != nil {
		return Workload{}, err
	}
	if !whole {
		perShard := float64(s.Size()) / float64(max(cfg.Shards, 1))
		w.scale(max(perShard/float64(w.Requests), 1))
	}
	return w, nil
}

func (w *Workload) scale(factor float64) {
	for _, total := range []*int{&w.Requests, &w.PromptTokens, &w.OutputTokens} {
		*total = int(min(float64(*total)*factor, maxEstimate))
	}
	w.Duration *= factor
	w.Estimated = true
}

// walk visits up to most of a driver's requests, and reports whether those were all.
func walk(ctx context.Context, driver *scenarios.Driver, most int, visit func(*scenarios.Attempt)) (bool, error) {
	var open []*scenarios.Attempt // in the order in which they end
	for visited := 0; ; {
		next, more := driver.Peek()
		replyComesFirst := len(open) > 0 && (!more || open[0].At+nominalReply <= next)
		switch {
		case replyComesFirst:
			driver.Done(open[0], open[0].At+nominalReply, scenarios.Result{OK: true})
			open = open[1:]
		case !more || visited == most:
			return !more, nil
		case visited%requestsPerLook == 0 && ctx.Err() != nil:
			return false, ctx.Err()
		default:
			a := driver.Pop()
			visit(a)
			open = append(open, a)
			visited++
		}
	}
}

// lengthsOf finds the 99th percentile of a scenario's prompts, and its mean output.
func lengthsOf(ctx context.Context, s *scenarios.Scenario) (*calibrate.Lengths, error) {
	var prompts []int
	output := 0
	_, err := walk(ctx, s.Start(Config{}.draw(s)), sampleSize, func(a *scenarios.Attempt) {
		prompts = append(prompts, a.PromptTokens)
		output += a.OutputTokens
	})
	if len(prompts) == 0 {
		return &calibrate.Lengths{}, err
	}
	slices.Sort(prompts)
	return &calibrate.Lengths{LongPrompt: prompts[len(prompts)*99/100], MeanOutput: output / len(prompts)}, err
}

// checkScenario says where this server will not treat the scenario as it was meant.
func (c *client) checkScenario(ctx context.Context, s *scenarios.Scenario) error {
	if slices.ContainsFunc(c.lanes, func(l *lane) bool { return l.sender.Form.Priorities }) {
		c.warnings = append(c.warnings, c.facts.CheckPriorities(c.api.Layout().Path)...)
	}
	heldToLength := false
	for i := range s.Streams {
		heldToLength = heldToLength || s.Streams[i].OutputLimit > 0 && c.laneOf(i).sender.Form.IgnoresEOS
	}
	if heldToLength {
		c.warn(warn.ExactLengths.Newf("the scenario has an output_limit, but a real model cannot be made to stop " +
			"at a given length, so each request asks for its exact length, with ignore_eos. " +
			"A server that reserves KV for replies admits these differently from requests that may stop early"))
	}
	return c.checkLengths(ctx, s)
}

// checkLengths refuses a scenario of which nothing fits the server's context, and warns if some of it does not.
func (c *client) checkLengths(ctx context.Context, s *scenarios.Scenario) error {
	limit, inputLimit := c.facts.Server.ContextTokens, c.facts.InputTokens
	if limit == 0 {
		return nil
	}
	var all, over, longest int
	_, err := walk(ctx, s.Start(c.draw(s)), sampleSize, func(a *scenarios.Attempt) {
		all++
		tokens := a.PromptTokens + a.OutputTokens
		promptTooLong := inputLimit > 0 && a.PromptTokens > inputLimit
		if tokens > limit || promptTooLong {
			over++
			longest = max(longest, tokens)
		}
	})
	switch {
	case err != nil || over == 0:
		return err
	case over == all && !c.SkipPreflight:
		return inputErrorf("no request fits the server's context of %d tokens (prompt and output reach %d): "+
			"lower prompt_tokens in the scenario, or send it anyway with --skip-preflight", limit, longest)
	}
	c.warn(warn.ContextLimit.Newf("%d of the first %d requests do not fit the server's context of %d tokens "+
		"(prompt and output reach %d); expect them to fail", over, all, limit, longest))
	return nil
}
