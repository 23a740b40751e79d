package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/record/importer"
)

// score is one run that was held out, beside each prediction of it.
type score struct {
	system, run string
	measured    record.Summary
	ours        *model.Prediction
	blind       record.Summary // fitted and replayed with none of the published settings
	oneRate     record.Summary
	undrifted   record.Summary // ours, at the speed that the held-out run itself shows
}

// score predicts each run from the system's other runs. A lone run is cut in two.
func (s system) score(dir string, verbose bool) ([]score, error) {
	var runs, bare []*record.Run
	for _, src := range s.runs {
		run, err := importer.Read(filepath.Join(dir, src.path), importer.Options{Concurrency: src.concurrency, SharedPrefixTokens: s.sharedPrefix})
		if err != nil {
			return nil, err
		}
		plain, err := importer.Read(filepath.Join(dir, src.path), importer.Options{})
		if err != nil {
			return nil, err
		}
		runs, bare = append(runs, run), append(bare, plain)
	}
	var scores []score
	for i, src := range s.runs {
		train, test := split(runs, i)
		one := score{system: s.name, run: strings.TrimSuffix(filepath.Base(src.path), ".csv"), measured: test.Summary(record.Targets{})}
		if len(runs) == 1 {
			one.run = "second half"
		}
		d, err := fit(train, s.settings, src.settings)
		if err != nil {
			return nil, err
		}
		if verbose {
			fmt.Printf("without %s: %s\n", one.run, must(d.MarshalJSON()))
		}
		one.ours = must(predict(test, d))
		one.oneRate = must(predict(asSent(test), oneRate(train, d))).Summary
		if src.settings != nil {
			one.undrifted = must(predict(test, must(atSpeedOf(test, d)))).Summary
		} else {
			train, test = split(bare, i)
			one.blind = must(predict(test, must(fit(train, nil, nil)))).Summary
		}
		scores = append(scores, one)
	}
	return scores, nil
}

// must is for steps that cannot fail once a run has loaded and been fitted.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// split holds out run i. Of a lone run the fit gets the first half of the requests
// and nothing else; the whole is replayed, and only the second half is scored.
func split(runs []*record.Run, i int) (train []*record.Run, test *record.Run) {
	if len(runs) > 1 {
		return slices.Delete(slices.Clone(runs), i, i+1), runs[i]
	}
	first, whole := *runs[0], *runs[0]
	first.Requests, whole.Requests = first.Requests[:len(first.Requests)/2], slices.Clone(whole.Requests)
	for j := range first.Requests {
		whole.Requests[j].Warmup = true
	}
	return []*record.Run{&first}, &whole
}

func fit(train []*record.Run, known, then []string) (*model.Deployment, error) {
	d, err := model.LoadDeployment("", known...)
	if err != nil {
		return nil, err
	}
	fitted, err := model.Fit(train, d)
	if err != nil {
		return nil, err
	}
	return fitted.Deployment.With(then...)
}

func predict(run *record.Run, d *model.Deployment) (*model.Prediction, error) {
	s, err := model.Replay(run)
	if err != nil {
		return nil, err
	}
	return model.Predict(s, d, model.PredictOptions{Keep: true})
}

// oneRate is the baseline: one FIFO server with the one tok/s figure that best gives
// the training runs' mean TTFTs, behind the same limit as like.
func oneRate(train []*record.Run, like *model.Deployment) *model.Deployment {
	d := &model.Deployment{Prefill: model.Prefill{MaxRequests: 1}, Router: like.Router}
	best, least := 0.0, math.Inf(1)
	for d.Prefill.TokensPerS = 100; d.Prefill.TokensPerS < 1e6; d.Prefill.TokensPerS *= 1.01 {
		var loss float64
		for _, run := range train {
			result := must(model.Simulate(must(model.Replay(asSent(run))), d, model.Trial{}))
			loss += math.Abs(math.Log(result.Summary.TTFT.Mean / run.Summary(record.Targets{}).TTFT.Mean))
		}
		if loss < least {
			best, least = d.Prefill.TokensPerS, loss
		}
	}
	d.Prefill.TokensPerS = best
	return d
}

// asSent replays a closed loop at its recorded times. The baseline has no decode, so its
// own loop would send far too fast.
func asSent(run *record.Run) *record.Run {
	open := *run
	open.Concurrency = 0
	return &open
}

// atSpeedOf scales all of d's costs by one factor, so that it keeps the server as busy
// as the run shows. That reads the held-out run, so it is no longer a prediction.
func atSpeedOf(run *record.Run, d *model.Deployment) (*model.Deployment, error) {
	scaled := d.Clone()
	for range 4 {
		p, err := predict(run, scaled)
		if err != nil {
			return nil, err
		}
		factor := busyPerToken(run) / busyPerToken(p.Run)
		scaled.Prefill.TokensPerS /= factor
		for _, cost := range []*time.Duration{&scaled.Prefill.Overhead, &scaled.Decode.Step, &scaled.Decode.PerRequest, &scaled.Decode.Per1KTokens} {
			*cost = time.Duration(float64(*cost) * factor)
		}
	}
	return scaled, nil
}

// busyPerToken is the time with some request in the server, over the prompt tokens served.
func busyPerToken(run *record.Run) float64 {
	var busy, until time.Duration
	var tokens int
	for _, r := range run.Requests {
		if r.Outcome == record.OK {
			busy += max(r.Sent+r.E2E-max(r.Sent, until), 0)
			until, tokens = max(until, r.Sent+r.E2E), tokens+r.PromptTokens
		}
	}
	return busy.Seconds() / float64(tokens)
}
