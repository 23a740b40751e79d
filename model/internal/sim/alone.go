package sim

import (
	"context"
	"time"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

// Alone gives each request of s an idle server that has cached every earlier prompt, so no fleet of d does better.
// It shows each to see, and stops early if that returns false.
func Alone(
	ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, see func(*record.Request) bool,
) record.Summary {
	costs, chunk := d.Costs(), float64(d.ChunkTokens())
	driver, tally := s.Start(scenarios.Draw{Seed: s.Seed}), record.NewTally(slo.Targets(s))
	seen := everything{}
	var r record.Request
	for a, more := driver.Pop(), true; a != nil && more && ctx.Err() == nil; a = driver.Pop() {
		r = record.Request{
			Conversation: a.Conversation, Turn: a.Turn, Stream: s.Streams[a.Stream].Name, Warmup: a.Warmup,
			Scheduled: a.At, Sent: a.At, Final: true, PromptTokens: a.PromptTokens, OutputTokens: a.OutputTokens,
		}
		if !d.KV.NoPrefixCache {
			r.CachedTokens = min(max(seen.hit(a), a.CachedTokens), a.PromptTokens-1)
		}
		prompt, cached, output := float64(r.PromptTokens), float64(r.CachedTokens), float64(r.OutputTokens)
		ttft := costs.Latency + costs.Intake + costs.Tokenize*prompt + prefillTime(&costs, cached, prompt-cached, chunk)
		step := costs.Time(engine.Work{Decoding: 1, DecodeContext: prompt + output/2})
		r.TTFT = inSeconds(ttft)
		r.E2E = inSeconds(ttft + step*(output-1)/max(d.Speculation.AcceptLength, 1))
		tally.Add(&r)
		more = see(&r)
		driver.Done(a, a.At+r.E2E, scenarios.Result{OK: true})
	}
	return tally.Summary()
}

func inSeconds(s float64) time.Duration {
	return time.Duration(min(s, MaxTime.Seconds()) * float64(time.Second))
}

// everything is a cache of segments that never evicts, up to a size that no fleet's reaches.
type everything map[uint64]struct{}

// hit returns the tokens of a that are known, and learns the rest.
func (e everything) hit(a *scenarios.Attempt) (tokens int) {
	const mostSegments = 1 << 21
	if len(e) > mostSegments {
		clear(e)
	}
	fresh := 0
	for i := len(a.Prompt) - 1; i >= 0; i-- {
		if _, known := e[a.Prompt[i].ID]; known {
			break
		}
		e[a.Prompt[i].ID] = struct{}{}
		fresh += a.Prompt[i].Tokens
	}
	if a.Turn > 0 { // the server also keeps its last reply
		fresh = min(fresh, a.Prompt[len(a.Prompt)-1].Tokens)
	}
	return a.PromptTokens - fresh
}
