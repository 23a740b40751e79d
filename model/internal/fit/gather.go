package fit

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spillway-llm/spillway/internal/servers/stored"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/fit/logfit"
	"github.com/spillway-llm/spillway/model/internal/totals"
	"github.com/spillway-llm/spillway/model/record"
)

// begin gathers the evidence, and makes a first candidate of what is known.
func begin(ctx context.Context, in Input) (*fitting, error) {
	f := &fitting{Draft: estimate.NewDraft(), seen: in.Observed}
	for _, run := range in.Runs {
		f.take(run)
	}
	for _, path := range in.Totals {
		if err := f.readTotals(ctx, path); err != nil {
			return nil, err
		}
	}
	if err := f.settle(ctx, in); err != nil {
		return nil, err
	}
	if _, err := f.Deployment.EngineConfig(); err != nil {
		return nil, err
	}
	if err := f.gather(ctx); err != nil {
		return nil, err
	}

	f.best = candidate{d: *f.Deployment}
	f.best.leastAttention = f.leastAttentionTokens()
	f.best.d.Overlap = f.searchOn(f.problem).overlaps()[0]
	// Where no client hung up, the runs cannot show how soon the server would notice.
	reported := f.reportedEngine != "" && f.reportedEngine == f.best.d.Engine
	if reported && f.shape.Abandoned == 0 && f.Open("abort_poll") {
		f.best.d.AbortPoll = f.best.profile().Defaults.AbortPoll
	}
	for _, t := range shownTerms(f.shape).Terms() {
		f.best.free[t] = f.Open(t.Key())
	}
	return f, nil
}

// settle fills the draft with the keys that were given, then those that the runs' server
// reported, and then those that the logs state.
func (f *fitting) settle(ctx context.Context, in Input) (err error) {
	known := in.Known
	if len(f.runs)+len(f.totals)+len(f.seen.Spells) > 0 {
		server, mixed := f.server()
		if mixed {
			f.Warn(warn.DifferentServers,
				"the runs come from servers with different models or settings: fit each server's runs alone")
		}
		f.Settle(known, stored.Settings(server))
		known, f.reportedEngine = f.Deployment, server.Engine
	} else if len(in.Logs) == 0 {
		return errors.New("no run has send times: measure with spillway run, or import a result that records them")
	}
	if len(in.Logs) > 0 {
		f.logs, err = logfit.Read(ctx, in.Logs, f.Draft, known)
	}
	return err
}

// inherit passes on the first warning of each kind, since what weakens the evidence weakens the fit.
func (f *fitting) inherit(name string, warnings []record.Warning) {
	for _, w := range warnings {
		if !slices.ContainsFunc(f.Warnings, func(seen record.Warning) bool { return seen.Code == w.Code }) {
			w.Message = name + ": " + w.Message
			f.Warnings = append(f.Warnings, w)
		}
	}
}

func (f *fitting) readTotals(ctx context.Context, path string) error {
	read, err := totals.Read(ctx, path)
	for i := range read {
		f.inherit(read[i].Name, read[i].Warnings)
	}
	f.totals = append(f.totals, read...)
	return err
}

// take keeps run if it can be used.
func (f *fitting) take(run *record.Run) {
	f.inherit(nameOf(run), run.Warnings)
	if run.Warned(record.WarnNoSendTimes) {
		f.Warn(warn.RunSkipped, "%s has no send times, so it shows nothing of the queue and was left out", nameOf(run))
		return
	}
	if run.Kind == record.Predicted {
		f.Warn(warn.PredictedRun, "%s is a prediction, so this fit says nothing of a real server", nameOf(run))
	}
	f.runs = append(f.runs, run)
}

func nameOf(run *record.Run) string { return cmp.Or(run.Name, "a run") }

// server returns what the last run or total that knows says of the server, and whether
// they disagree on something that changes its speed.
func (f *fitting) server() (last record.Server, mixed bool) {
	accounts := []record.Server{f.seen.Server}
	for i := range f.totals {
		accounts = append(accounts, f.totals[i].Server)
	}
	for _, run := range f.runs {
		accounts = append(accounts, run.Server)
	}
	for _, s := range accounts {
		if s == (record.Server{}) {
			continue
		}
		otherServer := differ(s.Engine, last.Engine) || differ(s.Model, last.Model)
		otherSettings := differ(s.TP, last.TP) || differ(s.ChunkTokens, last.ChunkTokens)
		mixed = mixed || otherServer || otherSettings
		last = s
	}
	return last, mixed
}

// differ reports whether a and b are both known, and not the same.
func differ[T comparable](a, b T) bool {
	var unknown T
	return a != unknown && b != unknown && a != b
}

// gather makes the problem of the evidence.
func (f *fitting) gather(ctx context.Context) (err error) {
	ranks := f.Deployment.Ranks()
	all := &evidence.Set{Runs: make([]evidence.Run, len(f.runs))}
	for i, run := range f.runs {
		if all.Runs[i], err = evidence.Gather(ctx, run, ranks == 1); err != nil {
			return err
		}
	}
	for i := range f.totals {
		all.Totals = append(all.Totals, evidence.NewTotal(&f.totals[i], 0))
	}
	if f.logs != nil {
		all.AddTimings(f.logs.Prefill, f.logs.Hidden)
		all.AddTimings(f.logs.Decode, cost.Set{})
	}
	all.AddObserved(f.seen)
	all = all.Sample(ctx, finalSize)
	f.problem = newProblem(all, all.Shape(ranks))
	if f.shape.Answered == 0 && f.logs == nil {
		return errors.New("no request got a first token, so there is nothing to fit: " +
			"run a lighter load, or allow a longer client.timeout")
	}
	return ctx.Err()
}

// shownTerms are the costs that a load of this shape can tell apart. The rarer
// ones are left for the search to add.
func shownTerms(s *evidence.Shape) cost.Set {
	if s.FewTotals > 0 {
		two := s.FewTotals > 1
		return cost.Set{
			cost.Token: true, cost.Step: s.ShowsDecode(),
			cost.Latency: two, cost.StepRequest: two && s.ShowsBatching(),
		}
	}
	prefills := len(s.Rates) > 0
	return cost.Set{
		cost.Latency:     s.Answered > 0,
		cost.Pass:        prefills && !s.Hidden[cost.Pass] && (!s.OneSize() || s.Overlapping),
		cost.Token:       prefills,
		cost.Attention:   prefills && !s.Hidden[cost.Attention] && !s.OneLength(),
		cost.Step:        s.ShowsDecode(),
		cost.StepRoot:    s.ShowsBatching(),
		cost.StepRequest: s.ShowsBatching(),
		cost.StepToken:   s.ShowsDecode(),
	}
}
