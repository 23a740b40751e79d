package loadgen

import (
	"slices"
	"time"

	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// sampleSize keeps the look at a scenario before a run to a small part of a second.
	sampleSize = 50_000
	dryRunSize = 5_000_000
	// nominalReply stands in for the server where the schedule depends on it.
	nominalReply = time.Second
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
	w := Workload{ClosedLoop: s.ClosedLoop()}
	whole := walk(s, cfg.draw(s), dryRunSize, func(a *scenarios.Attempt) {
		w.Requests++
		w.PromptTokens += a.PromptTokens
		w.OutputTokens += a.OutputTokens
		w.LongestPrompt = max(w.LongestPrompt, a.PromptTokens)
		w.Duration = a.At.Seconds()
	})
	if !whole {
		scale := max(float64(s.Size())/float64(max(cfg.Shards, 1)*w.Requests), 1)
		for _, n := range []*int{&w.Requests, &w.PromptTokens, &w.OutputTokens} {
			*n = int(min(float64(*n)*scale, 1<<62))
		}
		w.Duration, w.Estimated = w.Duration*scale, true
	}
	return w
}

// walk visits up to most of a scenario's requests, and reports whether those were all.
func walk(s *scenarios.Scenario, draw scenarios.Draw, most int, visit func(*scenarios.Attempt)) bool {
	driver := s.Start(draw)
	var open []*scenarios.Attempt
	for n := 0; ; {
		at, more := driver.Peek()
		switch {
		case len(open) > 0 && (!more || open[0].At+nominalReply <= at):
			driver.Done(open[0], open[0].At+nominalReply, scenarios.Result{OK: true})
			open = open[1:]
		case !more || n == most:
			return !more
		default:
			a := driver.Pop()
			visit(a)
			open = append(open, a)
			n++
		}
	}
}

// sizes are the lengths that matter in a scenario.
type sizes struct{ longPrompt, meanOutput int }

func sample(s *scenarios.Scenario) sizes {
	var prompts []int
	output := 0
	walk(s, Config{}.draw(s), sampleSize, func(a *scenarios.Attempt) {
		prompts, output = append(prompts, a.PromptTokens), output+a.OutputTokens
	})
	if len(prompts) == 0 {
		return sizes{}
	}
	slices.Sort(prompts)
	return sizes{prompts[len(prompts)*99/100], output / len(prompts)}
}

// checkContext refuses a scenario of which nothing fits the server, and warns if some of it does not.
func (c *client) checkContext(s *scenarios.Scenario) error {
	limit := c.server.ContextTokens
	if limit == 0 {
		return nil
	}
	var all, over, longest int
	walk(s, c.draw(s), sampleSize, func(a *scenarios.Attempt) {
		all++
		if tokens := a.PromptTokens + a.OutputTokens; tokens > limit || c.inputTokens > 0 && a.PromptTokens > c.inputTokens {
			over, longest = over+1, max(longest, tokens)
		}
	})
	switch {
	case over > 0 && over == all && !c.SkipPreflight:
		return inputErrorf("no request fits the server's context of %d tokens (prompt and output reach %d): "+
			"lower prompt_tokens in the scenario, or send it anyway with --skip-preflight", limit, longest)
	case over > 0:
		c.warn("context_limit", "%d of the first %d requests do not fit the server's context of %d tokens (prompt and output reach %d); expect them to fail",
			over, all, limit, longest)
	}
	return nil
}
