package model

import (
	"math"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

func TestHiddenReasoningIsNotTakenForPrefill(t *testing.T) {
	const step = 20 * time.Millisecond
	run := &record.Run{Meta: record.Meta{Kind: record.Measured, Complete: true}}
	for i := range 30 {
		tokens, at := 200*(1+i%10), time.Duration(i)*5*time.Second
		prefill := time.Duration(tokens) * time.Second / 10_000
		run.Requests = append(run.Requests, record.Request{
			Seq: i, Conversation: i, Final: true, Scheduled: at, Sent: at,
			PromptTokens: tokens, OutputTokens: 40, HiddenTokens: 20, TTFT: prefill + 20*step, E2E: prefill + 39*step,
		})
	}
	fitted, err := Fit([]*record.Run{run}, nil)
	if err != nil {
		t.Fatal(err)
	}
	replay, _ := Replay(run)
	p, err := Predict(replay, fitted.Deployment, PredictOptions{Replications: 1})
	if err != nil || math.Abs(p.TTFT.Mean/0.11-1) > 0.05 || math.Abs(p.ITL.Mean/step.Seconds()-1) > 0.05 {
		t.Errorf("%v: a mean TTFT of %v and an ITL of %v, want 0.11 and 0.02", err, p.TTFT.Mean, p.ITL.Mean)
	}
}
