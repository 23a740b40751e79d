package holdout

import (
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

func server(t *testing.T, sets ...string) *model.Deployment {
	t.Helper()
	base := []string{"prefill.tokens_per_s=10000", "decode.step=20ms", "fit.quality=good"}
	d, err := (&model.Deployment{Version: 1}).With(append(base, sets...)...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// measure stands in for a run of so many requests, which never meet.
func measure(t *testing.T, d *model.Deployment, requests int) *record.Run {
	t.Helper()
	entries := make([]scenarios.Entry, requests)
	for i := range entries {
		entries[i] = scenarios.Entry{At: time.Duration(i) * time.Second, PromptTokens: 1000 + 20*i, OutputTokens: 10}
	}
	load := new(scenarios.Scenario).Replay([]scenarios.Replayed{{Name: "check", Entries: entries}})
	p, err := model.Predict(load, d, model.PredictOptions{Replications: 1, Keep: true})
	if err != nil {
		t.Fatal(err)
	}
	return &record.Run{Requests: p.Run.Requests}
}

func TestOnlyAClearMissLowersTheGrade(t *testing.T) {
	stallOne := func(run *record.Run) {
		run.Requests[7].TTFT += time.Second
		run.Requests[7].E2E += time.Second
	}
	rejectAThird := func(run *record.Run) {
		for i := 0; i < len(run.Requests); i += 3 {
			run.Requests[i].Outcome = record.Rejected
		}
	}
	for name, c := range map[string]struct {
		truth, fitted  []string
		requests       int
		change         func(*record.Run)
		verdict, grade string
	}{
		"the same server": {nil, nil, 48, nil, passed, "good"},
		"a small error":   {[]string{"prefill.tokens_per_s=9500"}, nil, 48, nil, passed, "good"},
		"one stall":       {nil, nil, 48, stallOne, passed, "good"},
		"slower prefill":  {[]string{"prefill.tokens_per_s=8300"}, nil, 48, nil, missed, "fair"},
		"far faster":      {[]string{"prefill.tokens_per_s=20000"}, nil, 48, nil, missed, "poor"},
		"slower decode":   {[]string{"decode.step=40ms"}, nil, 48, nil, missed, "poor"},
		"a fair fit": {[]string{"prefill.tokens_per_s=8300"}, []string{"fit.quality=fair"},
			48, nil, missed, "poor"},
		"a wide interval": {[]string{"prefill.tokens_per_s=8300"}, []string{"fit.mean_error=0.2"},
			48, nil, passed, "good"},
		"an unknown limit": {nil, nil, 48, rejectAThird, missed, "poor"},
		"too few requests": {[]string{"prefill.tokens_per_s=5000"}, nil, 5, nil, inconclusive, "good"},
	} {
		run := measure(t, server(t, c.truth...), c.requests)
		if c.change != nil {
			c.change(run)
		}
		fitted := &model.Fitted{Deployment: server(t, c.fitted...)}
		check, err := Predict(t.Context(), run, fitted.Deployment)
		if err != nil {
			t.Fatal(err)
		}
		check.Grade(fitted)
		grade, warned := fitted.Deployment.Fit.Quality, len(fitted.Warnings) > 0
		if check.Verdict != c.verdict || grade != c.grade || warned != (c.verdict == missed) {
			t.Errorf("%s: %s and %s, with %v: %+v", name, check.Verdict, grade, fitted.Warnings, check.Figures)
		}
	}
}
