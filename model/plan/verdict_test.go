package plan

import (
	"strings"
	"testing"
)

func TestStreamWithoutMaxRejectedAllowsNone(t *testing.T) {
	a := planFor(t, "burst", "colocated", "slo=null", "streams.0.slo.ttft_p99=30s")
	if len(a.Missed) != 1 || a.Missed[0].Stream != "batch" || a.Missed[0].Key != "max_rejected" || a.Feasible {
		t.Errorf("feasible = %v, missed = %+v", a.Feasible, a.Missed)
	}
	wantCodes(t, a, "rejections_unbounded")
	for _, phrase := range []string{"in stream batch are rejected", "allows none unless it sets max_rejected"} {
		if !strings.Contains(a.Verdict, phrase) {
			t.Errorf("%q is not in %q", phrase, a.Verdict)
		}
	}
}

func TestTooFewSamplesAreNotCalledTooSlow(t *testing.T) {
	a := planFor(t, "burst", "colocated", "load=0.04")
	if a.Feasible || len(a.Missed) > 0 || len(a.Remedies) > 0 || !a.Queue.Met || a.Headroom.MaxLoad < 0.04 {
		t.Errorf("feasible = %v, missed = %v, remedies = %v, headroom = %+v",
			a.Feasible, a.Missed, a.Remedies, a.Headroom)
	}
	if !strings.Contains(a.Verdict, "needs at least 100 ok attempts, and there are 4") {
		t.Error(a.Verdict)
	}
	wantCodes(t, a, "target_unmeasured")
}

func TestMissOfASmallScenarioStillHasRemedies(t *testing.T) {
	a := planFor(t, "burst", "colocated", "load=0.2")
	if len(a.Missed) != 1 || len(a.Remedies) != 3 {
		t.Errorf("missed = %v, remedies = %v", a.Missed, a.Remedies)
	}
	wantCodes(t, a, "target_unmeasured")
	wantNoCodes(t, a, "rejections_unbounded")
}

func TestTimeoutAloneBoundsTheHeadroom(t *testing.T) {
	a := planFor(t, "burst", "colocated", "slo=null", "client.timeout=30s")
	h := a.Headroom
	if !a.Feasible || h.AssumedRejected != 0.01 || h.MaxBurst != a.Predicted.Outcomes.OK || h.LoadOpen {
		t.Errorf("feasible = %v, headroom = %+v", a.Feasible, h)
	}
}

func TestSweepAllowsNoRejectionsUnlessTheSLODoes(t *testing.T) {
	s, d := load(t, "burst", "", "prefill.tokens_per_s=3300", "slo.max_rejected=null")
	sweep := sweepOf(t, s, d, "replicas=1,32", "max_queued_requests=2,5,50")
	// Only 32 replicas with room for 5 or 50 serve all 100 in time.
	for i, want := range []bool{false, false, false, false, true, true} {
		if p := sweep.Points[i]; p.MeetsSLO != want || p.Cheapest != (i == 4) {
			t.Errorf("%v rejects %v: meets = %v, cheapest = %v", p.Set, p.RejectedRate, p.MeetsSLO, p.Cheapest)
		}
	}
}

func TestSweepSaysWhereATargetCannotBeMeasured(t *testing.T) {
	s, d := load(t, "burst", "", "prefill.tokens_per_s=100k")
	sweep := sweepOf(t, s, d, "load=0.5,1")
	if sweep.Points[0].MeetsSLO || !sweep.Points[1].MeetsSLO || !hasCode(sweep.Warnings, "target_unmeasured") {
		t.Errorf("meets = %v and %v, warnings = %v", sweep.Points[0].MeetsSLO, sweep.Points[1].MeetsSLO, sweep.Warnings)
	}
}

func TestSweepEstimatesAnotherTPAndRulesOutWhatCannotHoldTheModel(t *testing.T) {
	s, d := load(t, "burst", "colocated", "prefill.tokens_per_s=100k", "max_queued_requests=0", "gpu=h100-sxm",
		"weights_gb=140", "price_per_gpu_hour=2")
	sweep := sweepOf(t, s, d, "tp=1,4,8")
	small, measured, large := sweep.Points[0], sweep.Points[1], sweep.Points[2]
	if small.MeetsSLO || small.RuledOut == "" || !hasCode(sweep.Warnings, "model_does_not_fit") {
		t.Errorf("140 GB on one GPU: %q, with %v", small.RuledOut, sweep.Warnings)
	}
	if !measured.Cheapest || measured.EstimatedHardware || *measured.CostPerHour != 2*float64(measured.GPUs) {
		t.Errorf("as measured: %+v", measured)
	}
	if faster := measured.TTFT.P99 / large.TTFT.P99; !large.EstimatedHardware || faster < 1.2 || faster > 2 {
		t.Errorf("twice the GPUs are %v times as fast", faster)
	}
}

func TestSweepDoesNotPassOffAnotherTP(t *testing.T) {
	for _, unknown := range [][]string{{"tp=null"}, {"model=null"}} {
		s, d := load(t, "burst", "colocated", append(unknown, "prefill.tokens_per_s=1M", "max_queued_requests=0")...)
		if sweep := sweepOf(t, s, d, "tp=2"); sweep.Points[0].MeetsSLO || !hasCode(sweep.Warnings, "costs_not_scaled") {
			t.Errorf("with %v: meets = %v, warnings = %v", unknown, sweep.Points[0].MeetsSLO, sweep.Warnings)
		}
	}
}

func TestSweepPassesOverALuckyPoint(t *testing.T) {
	// On its own draw, which has no error, the slower server takes 15 s of the 15.5 that it may.
	s, d := load(t, "burst", "", "slo={ttft_p99: 15500ms}", "fit.prefill_error=10%")
	sweep := sweepOf(t, s, d, "prefill.tokens_per_s=50k,100k,150k")
	slow, lucky, safe := sweep.Points[0], sweep.Points[1], sweep.Points[2]
	if len(slow.Missed) != 1 || !lucky.MeetsSLO || lucky.Cheapest || !safe.Cheapest || sweep.Lucky != 1 {
		t.Errorf("the slowest misses %v; %d are lucky, and the next is cheapest: %v",
			slow.Missed, sweep.Lucky, lucky.Cheapest)
	}
}
