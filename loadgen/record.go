package loadgen

import (
	"slices"

	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/loadgen/internal/codec"
	"github.com/spillway-llm/spillway/loadgen/internal/reply"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// mostAddedTokens is more than any template, set of tools or image adds to a prompt.
const mostAddedTokens = 1 << 20

// discardAbsurdCounts drops the counts that no tokenizer could give for what was sent.
func discardAbsurdCounts(a *scenarios.Attempt, r *reply.Reply) {
	if r.Prompt > min(mostTokensPerWord*a.PromptTokens+mostAddedTokens, textfile.MaxTokens) {
		r.Prompt, r.Cached = codec.Unreported, codec.Unreported
	}
	if r.Cached > max(r.Prompt, a.PromptTokens) {
		r.Cached = codec.Unreported
	}
	if r.Output > min(a.OutputTokens+mostAddedTokens, textfile.MaxTokens) {
		r.Output, r.Hidden = codec.Unreported, 0
	}
}

// recordOf prefers the server's counts of tokens to ours.
func (d *dispatcher) recordOf(a *scenarios.Attempt, r *reply.Reply) record.Request {
	rec := record.Request{
		Stream: d.scenario.Streams[a.Stream].Name, Conversation: a.Conversation, Turn: a.Turn, Try: a.Try,
		Warmup: a.Warmup, Priority: a.Priority, MayStop: !d.client.laneOf(a.Stream).sender.Form.IgnoresEOS,
		Scheduled: a.At, Sent: r.Sent.Sub(d.start), E2E: r.End.Sub(r.Sent), MaxGap: r.MaxGap,
		Outcome: r.Outcome, Status: r.Status, Code: r.Code, Reason: r.Reason, Error: r.Message,
		Prompt: a.Prompt, PromptTokens: a.PromptTokens, CachedTokens: r.Cached,
		MaxTokens: a.OutputTokens, OutputTokens: r.Pieces,
	}
	if r.Pieces > 0 {
		rec.TTFT = r.FirstToken.Sub(r.Sent)
	}
	if !r.Answer.IsZero() {
		rec.Answer = r.Answer.Sub(r.Sent)
	}
	if r.Outcome == record.OK {
		rec.Buffered, rec.CalledTool, rec.Malformed = r.Buffered, r.CalledTool, r.Malformed
		rec.Unanswered, rec.HiddenTokens = r.Answer.IsZero(), r.Hidden
	}
	if r.Output > 0 {
		rec.OutputTokens = r.Output
	}
	switch {
	case r.Prompt > 0:
		rec.PromptTokens = r.Prompt
		if r.Cached == codec.Unreported && d.client.facts.ReportsCache { // it leaves a count of 0 out
			rec.CachedTokens = 0
		}
	case r.Outcome != record.OK: // the prompt may never have been looked up
		rec.CachedTokens = codec.Unreported
	}
	return rec
}

// sizes holds the tokens of a dataset's segments, by ID. The scenario has only estimates of them.
type sizes map[uint64]int

// maxSizes bounds their memory. Further segments keep their estimates.
const maxSizes = 1 << 22

// correct makes the segments of r's prompt add up to the server's count. A segment keeps the size that
// it first had, so those that are new share the rest in proportion.
func (known sizes) correct(r *record.Request, counted bool) {
	r.Prompt = slices.Clone(r.Prompt)
	rest, estimated := r.PromptTokens, 0
	for _, segment := range r.Prompt {
		if tokens, ok := known[segment.ID]; ok {
			rest -= tokens
		} else {
			estimated += segment.Tokens
		}
	}
	total := 0
	for i := range r.Prompt {
		segment := &r.Prompt[i]
		if tokens, ok := known[segment.ID]; ok {
			segment.Tokens = tokens
		} else if len(known) < maxSizes {
			if counted {
				share := max(rest*segment.Tokens/estimated, 1)
				rest, estimated, segment.Tokens = rest-share, estimated-segment.Tokens, share
			}
			known[segment.ID] = segment.Tokens
		}
		total += segment.Tokens
	}
	if !counted {
		r.PromptTokens = total
	}
}
