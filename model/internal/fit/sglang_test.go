package fit

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

// These runs were measured on SGLang itself. validation/sglang/keep_runs.py copies them here.
const recordedRuns = "../../testdata/sglang/runs"

func openRecorded(t *testing.T, pattern string) (runs []*record.Run) {
	t.Helper()
	dirs, _ := filepath.Glob(filepath.Join(recordedRuns, pattern))
	for _, dir := range dirs {
		run, err := record.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		runs = append(runs, run)
	}
	if len(runs) == 0 {
		t.Fatalf("no run matches %s", pattern)
	}
	return runs
}

func TestPredictsRecordedSGLang(t *testing.T) {
	fitted := mustFit(t, nil, openRecorded(t, "calibration/*")...)
	// The rig's cost curve, which the fit never sees, gives this for a chunk with no context.
	const chunk, truePass = 2048, 0.1016
	c := fitted.Deployment.Costs()
	var work engine.Work
	work.AddChunk(0, chunk)
	if pass := c.Time(work); offBy(pass, truePass) > 0.03 {
		t.Errorf("a full pass is fitted at %.4f s, and takes %.4f s", pass, truePass)
	}

	for _, name := range []string{"poisson-0.5", "long-burst", "long-replies", "prefixes", "limit"} {
		t.Run(name, func(t *testing.T) {
			run := openRecorded(t, name)[0]
			s, err := sim.Replay(run)
			if err != nil {
				t.Fatal(err)
			}
			d := fitted.Deployment.Clone()
			d.MaxQueuedRequests = run.Server.MaxQueuedRequests
			result, err := sim.Simulate(t.Context(), s, d, sim.Trial{Seed: s.Seed})
			if err != nil {
				t.Fatal(err)
			}
			got, want := result.Summary, run.Summary(record.Targets{})
			if offBy(got.TTFT.Mean, want.TTFT.Mean) > 0.08 || offBy(got.TTFT.P99, want.TTFT.P99) > 0.1 {
				t.Errorf("predicted TTFT %+v, measured %+v", got.TTFT, want.TTFT)
			}
			if math.Abs(got.RejectedRate-want.RejectedRate) > 0.02 || math.Abs(got.HitRate-want.HitRate) > 0.02 {
				t.Errorf("predicted %.3f rejected and %.3f hits, measured %.3f and %.3f",
					got.RejectedRate, got.HitRate, want.RejectedRate, want.HitRate)
			}
		})
	}
}

// In these runs the rig's HTTP front end was the limit for the bursts of tiny prompts.
func TestABusyFrontEndDoesNotSteerTheRate(t *testing.T) {
	d := mustFit(t, nil, openRecorded(t, "../busy-front-end/*")...).Deployment
	wantKeys(t, d, within{rateKey, 20_000, 0.07}, within{"frontend.per_request", 0.007, 0.3})
}
