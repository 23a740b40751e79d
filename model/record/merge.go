package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// startTolerance is how far apart shards may start and still be said to have
// made their scenario's load between them.
const startTolerance = time.Second

// Merge joins all the shards of one run, given in any order, on one time line.
// It refuses shards that are missing, repeated, or from different runs.
func Merge(shards []*Run) (*Run, error) {
	if len(shards) == 0 {
		return nil, errors.New("there is nothing to merge")
	}
	if err := checkShards(shards); err != nil {
		return nil, err
	}
	shards = slices.SortedFunc(slices.Values(shards), func(a, b *Run) int { return cmp.Compare(a.Shard, b.Shard) })
	byStart := func(a, b *Run) int { return a.Start.Compare(b.Start) }
	first, last := slices.MinFunc(shards, byStart), slices.MaxFunc(shards, byStart)
	spread := last.Start.Sub(first.Start)
	if spread > startTolerance && spread > lastEnd(shards, first.Start, last) {
		return nil, fmt.Errorf("shard %d started %v after shard %d, when the others had ended, so the server never had their load together; run them again with a common start time",
			last.Shard, spread.Round(time.Millisecond), first.Shard)
	}

	merged := &Run{Meta: shards[0].Meta}
	merged.Shard, merged.Shards, merged.Concurrency = 0, 0, 0
	merged.Start, merged.Complete, merged.Warnings = first.Start, true, nil
	var stopped []string
	for _, shard := range shards {
		merged.include(shard)
		if !shard.Complete {
			merged.Complete = false
			stopped = append(stopped, fmt.Sprintf("shard %d: %s", shard.Shard, cmp.Or(shard.Stopped, "it was killed")))
		}
	}
	merged.Stopped = strings.Join(stopped, "; ")
	if spread > startTolerance {
		merged.Warnings = append(merged.Warnings, Warning{"shard_starts_differ", fmt.Sprintf(
			"the shards started up to %v apart, so the load was not quite the scenario's; give them a common start time", spread.Round(time.Millisecond))})
	}
	slices.SortStableFunc(merged.Samples, func(a, b Sample) int { return cmp.Compare(a.At, b.At) })
	slices.SortFunc(merged.Requests, func(a, b Request) int {
		return cmp.Or(cmp.Compare(a.Dispatched, b.Dispatched), cmp.Compare(a.Seq, b.Seq))
	})
	for i := range merged.Requests {
		merged.Requests[i].Seq = i
	}
	return merged, nil
}

// lastEnd returns when the shards other than one ended, counted from start.
func lastEnd(shards []*Run, start time.Time, except *Run) (end time.Duration) {
	for _, shard := range shards {
		for i := 0; shard != except && i < len(shard.Requests); i++ {
			r := &shard.Requests[i]
			end = max(end, shard.Start.Sub(start)+r.Sent+r.E2E)
		}
	}
	return end
}

func (r *Run) include(shard *Run) {
	shift := shard.Start.Sub(r.Start)
	r.Concurrency += shard.Concurrency
	r.Requests = slices.Grow(r.Requests, len(shard.Requests))
	for _, request := range shard.Requests {
		request.Seq = len(r.Requests)
		request.Scheduled += shift
		request.Dispatched += shift
		request.Sent += shift
		r.Requests = append(r.Requests, request)
	}
	// Shards that scrape the same server saw the same queue, which must not count twice.
	scraped := map[string]bool{}
	for _, s := range r.Samples {
		scraped[s.Source] = true
	}
	for _, s := range shard.Samples {
		if !scraped[s.Source] {
			s.At += shift
			r.Samples = append(r.Samples, s)
		}
	}
	for _, w := range shard.Warnings {
		if !r.Warned(w.Code) {
			r.Warnings = append(r.Warnings, Warning{w.Code, fmt.Sprintf("shard %d: %s", shard.Shard, w.Message)})
		}
	}
}

// checkShards lists every problem, naming runs by their place in the list.
func checkShards(shards []*Run) error {
	var problems []error
	for i, run := range shards {
		if run.Shards < 2 || run.Shard < 0 || run.Shard >= run.Shards {
			problems = append(problems, fmt.Errorf("run %d is not a shard: merge joins the parts of a run made with --shard I/N, while fit and report take several whole runs", i+1))
		}
	}
	if problems != nil {
		return errors.Join(problems...)
	}
	want, seen := shards[0], map[int]int{}
	for i, run := range shards {
		for _, fact := range []struct {
			name      string
			got, want any
		}{
			{"number of shards", run.Shards, want.Shards},
			{"workload fingerprint", run.Fingerprint, want.Fingerprint},
			{"seed", run.Seed, want.Seed},
			{"kind", run.Kind, want.Kind},
			{"API", run.API, want.API},
			{"model", cmp.Or(run.Server.Model, want.Server.Model), cmp.Or(want.Server.Model, run.Server.Model)},
		} {
			if fact.got != fact.want {
				problems = append(problems, fmt.Errorf("run %d does not match run 1: its %s is %q, not %q; give every shard the same scenario and options",
					i+1, fact.name, fmt.Sprint(fact.got), fmt.Sprint(fact.want)))
			}
		}
		if earlier, ok := seen[run.Shard]; ok {
			problems = append(problems, fmt.Errorf("runs %d and %d are both shard %d/%d; give each shard once", earlier+1, i+1, run.Shard, run.Shards))
		}
		seen[run.Shard] = i
	}
	var missing []string
	for shard := 0; shard < want.Shards && len(missing) <= 10; shard++ {
		if _, ok := seen[shard]; !ok {
			missing = append(missing, fmt.Sprintf("%d/%d", shard, want.Shards))
		}
	}
	if len(missing) > 10 {
		missing[10] = "and more"
	}
	if missing != nil {
		problems = append(problems, fmt.Errorf("missing shard %s; give all %d, since a part would understate the load", strings.Join(missing, ", "), want.Shards))
	}
	return errors.Join(problems...)
}
