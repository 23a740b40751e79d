// Package logfit turns scheduler logs into evidence for a fit.
//
// A log shows no request's latency, so nothing is replayed. It does show a server's
// settings, and how long some passes took and what they held.
//
// Read settle.go and tokensize.go for what a log states outright, chain.go for which passes
// can be timed, and clock.go, lockstep.go and timing.go for their times. prefill.go and
// decode.go choose among those, and summary.go does all that for vLLM's averages. incident.go
// and gaps.go write the notes and warnings.
//
// Once the context ends, every loop over the log is cut short and its result means
// nothing. The steps do not each report that: the caller looks at the context last.
package logfit

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"strings"

	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// Logs is what the logs of one deployment show. It writes to the draft of a fit.
type Logs struct {
	*estimate.Draft
	log *schedlog.Log

	// Prefill and Decode are the passes that could be timed, in order of time.
	Prefill, Decode []evidence.Timing
	// Hidden holds the costs that those timings are too coarse to show.
	Hidden cost.Set
	// Doubt is a relative error in the cost of prefill that their scatter would not show.
	Doubt float64

	longest int // the longest context of a timed pass
}

// Read reads the logs at the paths, and settles draft. That keeps the keys that
// known gives, which may be nil, and then those in the start-up lines.
func Read(ctx context.Context, paths []string, draft *estimate.Draft, known *deploy.Deployment) (*Logs, error) {
	log, err := readFiles(ctx, paths)
	if err != nil {
		return nil, err
	}
	if known == nil {
		known = &deploy.Deployment{}
	}
	name := strings.Join(paths, ", ")
	if known.Engine != "" && known.Engine != log.Engine.Name {
		return nil, fmt.Errorf("%s is a log of %s, but the deployment's engine is %s",
			name, log.Engine.Title, known.Engine)
	}

	f := &Logs{Draft: draft, log: log}
	f.settle(ctx, known)
	f.fitAcceptLength(ctx)
	if f.summarised() {
		f.timeSummaries(ctx)
	} else {
		f.timePrefill(ctx)
		f.keepSteps(stepTimings(ctx, log, f.Deployment.Speculation.AcceptLength))
	}
	if _, err := f.Deployment.With(); err != nil {
		return nil, fmt.Errorf("%s: its settings, with the keys that were given, make no valid deployment: %w",
			name, err)
	}
	return f, ctx.Err()
}

func readFiles(ctx context.Context, paths []string) (*schedlog.Log, error) {
	var files []schedlog.File
	seen := map[string]bool{} // a file that is named twice is no second replica
	for _, path := range paths {
		if seen[filepath.Clean(path)] {
			continue
		}
		seen[filepath.Clean(path)] = true
		file, err := textfile.OpenContext(ctx, path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		files = append(files, schedlog.File{Name: path, Text: file})
	}
	return schedlog.Read(files...)
}

// Describe adds what the logs saw to a draft whose costs are written. If they
// are all the evidence, it also says what they cannot show.
func (f *Logs) Describe(ctx context.Context, alone bool) {
	f.describePrefill()
	f.describeDecode()
	f.describeIncident(ctx)
	f.warnOfMissingLines()
	f.warnOfSettings()
	if alone {
		f.warnOfGaps()
	}
}

// paced yields each item and its index, but stops early once ctx has ended.
func paced[T any](ctx context.Context, items []T) iter.Seq2[int, *T] {
	const lookEvery = 1 << 14 // about a millisecond of work
	return func(yield func(int, *T) bool) {
		for i := range items {
			if i%lookEvery == 0 && ctx.Err() != nil || !yield(i, &items[i]) {
				return
			}
		}
	}
}

func eachBatch(ctx context.Context, queues []*schedlog.Queue, visit func(*schedlog.Batch)) {
	for _, q := range queues {
		for _, b := range paced(ctx, q.Batches) {
			visit(b)
		}
	}
}

// eachPair visits each line with the one before it in its queue.
func eachPair(ctx context.Context, queues []*schedlog.Queue, visit func(last, next *schedlog.Batch)) {
	for _, q := range queues {
		for i, b := range paced(ctx, q.Batches[1:]) {
			visit(&q.Batches[i], b)
		}
	}
}
