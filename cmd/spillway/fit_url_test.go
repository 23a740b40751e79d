package main

import (
	"encoding/json"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

// fitMock calibrates a simulated server in virtual time. During the check it runs at that speed.
func fitMock(t *testing.T, checkSpeed float64, sets ...string) (live liveFit) {
	t.Helper()
	d, err := (&model.Deployment{Version: 1}).With(append([]string{
		"engine=sglang", "prefill.tokens_per_s=20000", "prefill.overhead=8ms", "prefill.chunk_tokens=2048",
		"decode.step=10ms", "decode.per_request=100us", "kv.device_tokens=131072", "max_queued_requests=32",
	}, sets...)...)
	check(t, err)
	synctest.Test(t, func(t *testing.T) {
		usual, err := newMock(d, 1, 0)
		check(t, err)
		other, err := newMock(d, checkSpeed, 0)
		check(t, err)
		var checking atomic.Bool
		cfg, server, _ := overPipes(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if checking.Load() && checkSpeed != 1 {
				other.ServeHTTP(w, r)
			} else {
				usual.ServeHTTP(w, r)
			}
		}))
		defer server.Close()
		cfg.Progress = func(p loadgen.Progress) { checking.Store(p.Phase == "calibrating: check") }
		live, err = fitLive(t.Context(), cfg, loadgen.Budget{}, nil)
		check(t, err)
	})
	return live
}

// shown is what fit prints of a calibration.
func shown(t *testing.T, live liveFit, f fitFlags) string {
	t.Helper()
	var out strings.Builder
	a := &app{stdout: &out, stderr: &out}
	check(t, a.fitResult(live.fitted, live.Runs, live.check, f).publish(t.Context()))
	return out.String()
}

func TestFitURLFindsTheServerAndPassesItsCheck(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sets                     []string
		mode                     string
		replicas, decodeReplicas int
	}{
		"one server": {nil, "colocated", 1, 0},
		"replicas":   {[]string{"router.kind=smg", "router.policy=round_robin", "replicas=3"}, "colocated", 3, 0},
		"PD":         {[]string{"router.kind=smg", "mode=pd", "replicas=2", "decode.replicas=3"}, "pd", 2, 3},
	} {
		live := fitMock(t, 1, c.sets...)
		d, text := live.fitted.Deployment, shown(t, live, fitFlags{})
		rightFleet := d.Mode == c.mode && max(d.Replicas, 1) == c.replicas && d.Decode.Replicas == c.decodeReplicas
		if !rightFleet || math.Abs(d.Prefill.TokensPerS/20000-1) > 0.05 || !strings.Contains(text, "The check passed") {
			t.Errorf("%s:\n%s", name, text)
		}
		if got := live.check.Measured.Requests; got < 40*c.replicas {
			t.Errorf("%s: a check of %d requests", name, got)
		}
	}
}

func TestAServerThatSlowsDownMissesTheCheck(t *testing.T) {
	t.Parallel()
	live := fitMock(t, 0.7)
	text := shown(t, live, fitFlags{})
	for _, want := range []string{"The check missed", "TTFT mean was", "The fit is poor", "quality: poor"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}

	var document struct {
		Check    struct{ Verdict string }
		Warnings []record.Warning
	}
	check(t, json.Unmarshal([]byte(shown(t, live, fitFlags{json: true})), &document))
	warned := slices.ContainsFunc(document.Warnings, func(w record.Warning) bool { return w.Code == "check_missed" })
	if document.Check.Verdict != "missed" || !warned {
		t.Errorf("%+v", document)
	}

	dir := t.TempDir()
	check(t, (&app{stderr: io.Discard}).keepRuns(t.Context(), live.Calibration, fitFlags{keep: dir}))
	numbered, _ := filepath.Glob(filepath.Join(dir, "[0-9]*"))
	if len(numbered) != len(live.fitted.Runs) || !record.IsRun(filepath.Join(dir, "check")) {
		t.Errorf("kept %v, and the check is a RUN: %t", numbered, record.IsRun(filepath.Join(dir, "check")))
	}
}

func TestKeysInDoubt(t *testing.T) {
	rate := func(low, high float64) []model.Estimate {
		return []model.Estimate{{Key: rateKey, Value: 100, Interval: &[2]float64{low, high}}}
	}
	for want, fitted := range map[string]*model.Fitted{
		"":      {Estimates: rate(99, 101), Warnings: []record.Warning{{Code: "engine_unknown"}}},
		rateKey: {Estimates: rate(92, 108)},
		"decode.per_1k_tokens max_queued_requests": {
			Unpinned: []string{"decode.per_1k_tokens"}, Warnings: []record.Warning{{Code: "no_rejections"}},
		},
	} {
		if got := strings.Join(keysInDoubt(fitted), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
