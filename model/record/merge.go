package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/ctxsort"
	"github.com/spillway-llm/spillway/internal/warn"
)

const (
	// startTolerance is how far apart shards may start and still be said to have
	// made their scenario's load between them.
	startTolerance = time.Second
	// maxMissingNamed keeps one shard of a thousand from listing all the others.
	maxMissingNamed = 10
)

// Merge joins all the shards of one run, given in any order, on one time line.
// It refuses shards that are missing, repeated, or from different runs.
func Merge(shards []*Run) (*Run, error) { return MergeContext(context.Background(), shards) }

// MergeContext is Merge, but gives up with the error of ctx once that has ended.
func MergeContext(ctx context.Context, shards []*Run) (*Run, error) {
	if err := checkShards(shards); err != nil {
		return nil, err
	}
	shards = slices.SortedFunc(slices.Values(shards), func(a, b *Run) int { return cmp.Compare(a.Shard, b.Shard) })
	meta, err := mergeMeta(shards)
	if err != nil {
		return nil, err
	}
	merged := &Run{Meta: meta, Samples: mergeSamples(shards, meta.Start)}
	if merged.Requests, err = mergeRequests(ctx, shards, meta.Start); err != nil {
		return nil, err
	}
	return merged, nil
}

func mergeMeta(shards []*Run) (Meta, error) {
	byStart := func(a, b *Run) int { return a.Start.Compare(b.Start) }
	first, last := slices.MinFunc(shards, byStart), slices.MaxFunc(shards, byStart)
	spread := last.Start.Sub(first.Start)
	if spread > startTolerance && spread > lastEnd(shards, first.Start, last) {
		return Meta{}, fmt.Errorf("shard %d started %v after shard %d, when the others had ended, "+
			"so the server never had their load together; run them again with a common start time",
			last.Shard, spread.Round(time.Millisecond), first.Shard)
	}

	meta := shards[0].Meta
	meta.Start = first.Start
	meta.Shard, meta.Shards, meta.Concurrency, meta.Warnings = 0, 0, 0, nil
	var stopped []string
	for _, shard := range shards {
		meta.Concurrency += shard.Concurrency
		meta.inheritWarnings(shard)
		if !shard.Complete {
			stopped = append(stopped, fmt.Sprintf("shard %d: %s", shard.Shard, cmp.Or(shard.Stopped, "it was killed")))
		}
	}
	meta.Complete, meta.Stopped = len(stopped) == 0, strings.Join(stopped, "; ")
	if spread > startTolerance {
		meta.Warnings = append(meta.Warnings, warn.ShardStartsDiffer.Newf(
			"the shards started up to %v apart, so the load was not quite the scenario's; "+
				"give them a common start time", spread.Round(time.Millisecond)))
	}
	return meta, nil
}

// inheritWarnings takes the shard's warnings of the kinds that m lacks.
func (m *Meta) inheritWarnings(shard *Run) {
	for _, w := range shard.Warnings {
		if !m.Warned(w.Code) {
			w.Message = fmt.Sprintf("shard %d: %s", shard.Shard, w.Message)
			m.Warnings = append(m.Warnings, w)
		}
	}
}

// lastEnd returns when the shards other than one ended, counted from start.
func lastEnd(shards []*Run, start time.Time, except *Run) (end time.Duration) {
	for _, shard := range shards {
		if shard == except {
			continue
		}
		shift := shard.Start.Sub(start)
		for i := range shard.Requests {
			r := &shard.Requests[i]
			end = max(end, shift+r.Sent+r.E2E)
		}
	}
	return end
}

// mergeRequests counts the shards' times from start, and numbers their attempts anew.
func mergeRequests(ctx context.Context, shards []*Run, start time.Time) ([]Request, error) {
	total := 0
	for _, shard := range shards {
		total += len(shard.Requests)
	}
	all := make([]Request, 0, total)
	for _, shard := range shards {
		shift := shard.Start.Sub(start)
		for _, r := range shard.Requests {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			r.Seq = len(all) // breaks ties in the sort
			r.Scheduled += shift
			r.Dispatched += shift
			r.Sent += shift
			all = append(all, r)
		}
	}
	if err := ctxsort.Func(ctx, all, func(a, b Request) int { return earlierDispatch(&a, &b) }); err != nil {
		return nil, err
	}
	for i := range all {
		all[i].Seq = i
	}
	return all, nil
}

// mergeSamples takes each server's scrapes from one shard alone. Shards that
// scrape the same server saw the same queue, which must not count twice.
func mergeSamples(shards []*Run, start time.Time) (all []Sample) {
	scraper := map[string]*Run{}
	for _, shard := range shards {
		for _, s := range shard.Samples {
			if scraper[s.Source] == nil {
				scraper[s.Source] = shard
			}
			if scraper[s.Source] == shard {
				s.At += shard.Start.Sub(start)
				all = append(all, s)
			}
		}
	}
	slices.SortStableFunc(all, earlierSample)
	return all
}

// checkShards lists every problem, naming runs by their place in the list.
func checkShards(shards []*Run) error {
	if len(shards) == 0 {
		return errors.New("there is nothing to merge")
	}
	var problems []error
	for i, run := range shards {
		if isShard := run.Shards >= 2 && run.Shard >= 0 && run.Shard < run.Shards; !isShard {
			problems = append(problems, fmt.Errorf("run %d is not a shard: merge joins the parts of a run made with "+
				"--shard I/N, while fit and report take several whole runs", i+1))
		}
	}
	if problems != nil {
		return errors.Join(problems...)
	}

	place := map[int]int{} // of each shard in the list, from 1
	for i, run := range shards {
		problems = append(problems, mismatches(run, shards[0], i+1)...)
		if earlier := place[run.Shard]; earlier > 0 {
			problems = append(problems, fmt.Errorf("runs %d and %d are both shard %d/%d; give each shard once",
				earlier, i+1, run.Shard, run.Shards))
		}
		place[run.Shard] = i + 1
	}
	return errors.Join(append(problems, missingShards(place, shards[0].Shards))...)
}

// mismatches lists what sets the run at that place apart from the first.
func mismatches(run, first *Run, place int) (problems []error) {
	// A shard that does not know its model agrees with any.
	model, firstModel := cmp.Or(run.Server.Model, first.Server.Model), cmp.Or(first.Server.Model, run.Server.Model)
	for _, fact := range []struct {
		name      string
		got, want any
	}{
		{"number of shards", run.Shards, first.Shards},
		{"workload fingerprint", run.Fingerprint, first.Fingerprint},
		{"seed", run.Seed, first.Seed},
		{"kind", run.Kind, first.Kind},
		{"API", run.API, first.API},
		{"model", model, firstModel},
	} {
		if fact.got != fact.want {
			problems = append(problems, fmt.Errorf(
				"run %d does not match run 1: its %s is %q, not %q; give every shard the same scenario and options",
				place, fact.name, fmt.Sprint(fact.got), fmt.Sprint(fact.want)))
		}
	}
	return problems
}

func missingShards(place map[int]int, shards int) error {
	var missing []string
	for shard := range shards {
		if place[shard] > 0 {
			continue
		}
		if len(missing) == maxMissingNamed {
			missing = append(missing, "and more")
			break
		}
		missing = append(missing, fmt.Sprintf("%d/%d", shard, shards))
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("missing shard %s; give all %d, since a part would understate the load",
		strings.Join(missing, ", "), shards)
}

func earlierDispatch(a, b *Request) int {
	return cmp.Or(cmp.Compare(a.Dispatched, b.Dispatched), cmp.Compare(a.Seq, b.Seq))
}
