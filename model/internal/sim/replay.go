package sim

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

var errNoRequests = errors.New("the run has no requests")

// Replay returns the load of a run as a scenario, for predicting that run. It reads
// no TTFT and no end time. Where send times depended on the replies (turns, retries,
// a closed loop), it does not read those either, and the clients are simulated again.
func Replay(run *record.Run) (*scenarios.Scenario, error) {
	if len(run.Requests) == 0 {
		return nil, errNoRequests
	}
	if run.Warned(record.WarnNoSendTimes) && run.Concurrency == 0 {
		return nil, errors.New("the run has no send times, so its load cannot be replayed: describe it in a scenario")
	}
	s := &scenarios.Scenario{Name: run.Name, Seed: run.Seed}
	if len(run.Scenario) > 0 {
		var err error
		if s, err = scenarios.Parse("run.json", run.Scenario); err != nil {
			return nil, err
		}
		s.Seed = run.Seed
		if whole := run.Complete && run.Shards <= 1; whole && s.ClosedLoop() && !usesFiles(s) {
			return s, nil
		}
	}
	return s.Replay(recordedStreams(run)), nil
}

func usesFiles(s *scenarios.Scenario) bool {
	return len(s.Files("")) > 0
}

// recordedStreams lists the first attempts of a run, by stream.
func recordedStreams(run *record.Run) []scenarios.Replayed {
	var streams []scenarios.Replayed
	index, output := map[string]int{}, TypicalOutput(run)
	for i := range run.Requests {
		r := &run.Requests[i]
		if r.Try > 0 {
			continue
		}
		at, ok := index[r.Stream]
		if !ok {
			at, index[r.Stream] = len(streams), len(streams)
			streams = append(streams, scenarios.Replayed{Name: r.Stream, Concurrency: run.Concurrency})
		}
		streams[at].Entries = append(streams[at].Entries, entryOf(r, run.Kind, output))
	}
	for _, s := range streams {
		slices.SortStableFunc(s.Entries, func(a, b scenarios.Entry) int { return cmp.Compare(a.At, b.At) })
	}
	return streams
}

func entryOf(r *record.Request, kind record.Kind, typicalOutput int) scenarios.Entry {
	entry := scenarios.Entry{
		At: r.Sent, Prompt: r.Prompt, PromptTokens: max(r.PromptTokens, 1),
		OutputTokens: OutputOf(r, typicalOutput), Priority: r.Priority, Warmup: r.Warmup,
	}
	if r.MayStop {
		entry.OutputLimit = max(r.MaxTokens, entry.OutputTokens)
	}
	if kind != record.Imported {
		return entry
	}
	entry.Session = r.Conversation + 1
	if r.Prompt == nil || r.Turn > 0 {
		entry.CachedTokens = max(r.CachedTokens, 0) // all that is known of its sharing, or of its last reply's
	}
	return entry
}

// OutputOf is the length of r's reply, or what it would have been.
func OutputOf(r *record.Request, typical int) int {
	switch {
	case r.Outcome == record.OK:
		return max(r.OutputTokens, 1)
	case r.MayStop && r.MaxTokens > typical: // its limit says little of its length
		return max(typical, r.OutputTokens)
	}
	return cmp.Or(r.MaxTokens, typical)
}

// TypicalOutput is the mean length of the replies that were served.
func TypicalOutput(run *record.Run) int {
	var sum, n int
	for i := range run.Requests {
		if r := &run.Requests[i]; r.Outcome == record.OK {
			sum, n = sum+r.OutputTokens, n+1
		}
	}
	return max(sum/max(n, 1), 1)
}
