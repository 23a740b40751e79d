package history

import (
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
)

// Engines count the same things under other names and at other moments. This file picks the best count of each.

// Answered is how many requests got a first token.
func (f Fleet) Answered(span Span) float64 {
	switch {
	case f.countsAnswers():
		return f.Tally(servers.TTFT, span).Count + f.Tally(unstreamedTTFT, span).Count
	case f.Has(servers.Queued):
		return max(f.Increase(servers.Queued, span)-f.backlogGrowth(span), 0)
	}
	return f.Finished(span)
}

func (f Fleet) countsAnswers() bool { return f.Has(servers.TTFT) || f.Has(unstreamedTTFT) }

// Admitted is how many requests joined a queue.
func (f Fleet) Admitted(span Span) float64 { return max(f.Answered(span)+f.backlogGrowth(span), 0) }

// Finished is how many requests ended.
func (f Fleet) Finished(span Span) float64 {
	switch {
	case f.Has(servers.E2E):
		return f.Tally(servers.E2E, span).Count
	case f.Has(servers.Finished) || f.Has(servers.Stopped):
		return f.Increase(servers.Finished, span) + f.Increase(servers.Stopped, span)
	case f.countsAnswers() || f.Has(servers.Queued):
		return max(f.Answered(span)-f.growth(servers.Running, span), 0)
	}
	return 0
}

func (f Fleet) growth(q servers.Quantity, span Span) float64 {
	return f.Level(q, span.To) - f.Level(q, span.From)
}

// Backlog is how many requests were waiting at a moment.
func (f Fleet) Backlog(moment time.Duration) float64 {
	return f.Level(servers.Waiting, moment) + f.Level(servers.NotStarted, moment)
}

func (f Fleet) backlogGrowth(span Span) float64 { return f.Backlog(span.To) - f.Backlog(span.From) }

// Prompts tallies the lengths of prompts, cached tokens included.
func (f Fleet) Prompts(span Span) Tally {
	switch {
	case f.Has(servers.PromptLengths):
		return f.Tally(servers.PromptLengths, span)
	case f.Has(servers.PromptTokens):
		return Tally{f.Finished(span), f.Increase(servers.PromptTokens, span)}
	}
	return Tally{f.Increase(servers.Queued, span), f.Increase(servers.QueuedTokens, span)}
}

// Outputs tallies the lengths of replies.
func (f Fleet) Outputs(span Span) Tally {
	switch {
	case f.Has(servers.OutputLengths):
		return f.Tally(servers.OutputLengths, span)
	case f.Has(servers.DecodedTokens):
		return Tally{f.Finished(span), f.Increase(servers.DecodedTokens, span)}
	}
	answered := f.Answered(span) // each got its first token from prefill
	return Tally{answered, answered + f.Increase(servers.StepTokens, span)}
}

// Prefilled is the prompt tokens, cached ones included, of about the requests that were answered in a span.
func (f Fleet) Prefilled(span Span) float64 {
	switch {
	case f.Has(servers.ComputedTokens):
		return f.Increase(servers.ComputedTokens, span) + f.Increase(servers.CachedTokens, span)
	case f.Has(servers.PromptTokens):
		return f.Increase(servers.PromptTokens, span)
	}
	return f.Prompts(span).Sum
}

// AnsweredPrompts tallies the prompts of the requests that were answered in a span, as nearly as can be told.
// Most counters move only when a request ends, which may be several scrapes later.
func (f Fleet) AnsweredPrompts(span Span) Tally {
	if f.Has(servers.ComputedTokens) || f.Has(servers.LookedUpTokens) {
		return Tally{f.Answered(span), f.Prefilled(span)}
	}
	return f.Prompts(span)
}

// ITL tallies the times between tokens. An engine that speculates may count one for each step.
func (f Fleet) ITL(span Span) Tally {
	switch {
	case f.Has(servers.ITL) || !f.Has(servers.TTFT):
		return f.Tally(servers.ITL, span)
	case f.Has(servers.E2E):
		e2e := f.Tally(servers.E2E, span)
		decoding := max(e2e.Mean()-f.Tally(servers.TTFT, span).Mean(), 0)
		return Tally{e2e.Count * (f.Outputs(span).Mean() - 1), e2e.Count * decoding}
	}
	// By Little's law: the time that requests spent running, over the tokens that they got.
	var running float64
	for _, r := range f {
		for _, step := range r.steps(Span{r.scrapeBefore(span.From), r.scrapeAfter(span.To)}) {
			if part := step.Within(span); part.Length() > 0 {
				running += Fleet{r}.Level(servers.Running, part.From+part.Length()/2) * part.Length().Seconds()
			}
		}
	}
	return Tally{f.Outputs(span).Sum, running}
}

// HitRate is the share of prompt tokens that were found in a cache, if that is known.
func (f Fleet) HitRate(span Span) (rate float64, known bool) {
	all, hits := f.Prefilled(span), f.Increase(servers.DeviceHitTokens, span)+f.Increase(servers.HostHitTokens, span)
	switch {
	case f.Has(servers.ComputedTokens):
		hits = f.Increase(servers.CachedTokens, span)
	case f.Has(servers.LookedUpTokens):
		all = f.Increase(servers.LookedUpTokens, span)
	case f.Has(servers.PassTokens):
		hits = all - f.Increase(servers.PassTokens, span)
	case !f.Has(servers.DeviceHitTokens):
		return 0, false
	}
	return min(max(Tally{all, hits}.Mean(), 0), 1), true
}

// Rejected is how many attempts the engines turned away, and whether that is only an estimate.
//
// An engine that counts no rejection may count arrivals. What arrived, was valid, and neither
// got a first token nor is still on its way to one must have been rejected or abandoned.
func (f Fleet) Rejected(span Span) (rejected float64, estimated bool) {
	counted := f.Increase(servers.InFlightRejected, span) + f.Increase(servers.BacklogRejected, span)
	if !f.Has(servers.Received) || !f.countsAnswers() {
		return counted, false
	}
	arrived := f.Increase(servers.Received, span) - f.Increase(servers.Invalid, span)
	return arrived - f.Answered(span) - f.backlogGrowth(span), true
}

// RouterRejected is how many attempts a router turned away before any engine saw them.
func (h *History) RouterRejected(span Span) float64 {
	return h.router.Increase(servers.RouterRejected, span)
}

// Tokens is the prompt and output tokens that were served in each of some spans.
func (f Fleet) Tokens(parts []Span) []float64 {
	tokens := make([]float64, len(parts))
	for i, part := range parts {
		tokens[i] = f.Prefilled(part) + f.Outputs(part).Sum
	}
	return tokens
}

// LimitReached guesses the engine's limit on requests from the most that a replica held at any scrape.
// inFlight says that the limit counts running requests too, and is for a whole replica.
func (f Fleet) LimitReached(span Span, inFlight bool) (most float64) {
	if !inFlight {
		return max(f.Peak(servers.Waiting, span), f.Peak(servers.NotStarted, span))
	}
	for _, r := range f {
		for _, step := range r.steps(span) {
			most = max(most, Fleet{r}.Backlog(step.To)+Fleet{r}.Level(servers.Running, step.To))
		}
	}
	return most
}
