package page

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spillway-llm/spillway/model/plan"
)

func TestFlagsThatAreSetAreChangedOrLeftOut(t *testing.T) {
	s, d := surge(), server("model=llama-3.3-70b", "hicache.size_gb=20", "waiting_timeout=9s", "schedule_policy=lpm")
	vary := axes([]string{"hicache.size_gb=40,0", "waiting_timeout=3s", "schedule_policy=lpm", "max_queued_requests=7"})
	sweep := must(plan.RunSweep(t.Context(), s, d, vary, plan.SweepOptions{Explain: true}))
	add := commandBlock{"Add to the server's command line", []string{"--max-queued-requests 7"}}
	timeout := commandBlock{
		"In the server's environment, change SGLANG_REQ_WAITING_TIMEOUT from 9 to 3",
		[]string{"SGLANG_REQ_WAITING_TIMEOUT=3"},
	}
	const line = "the server's command line"
	resize := commandBlock{"In " + line + ", change --hicache-size from 20 to 40", []string{"--hicache-size 40"}}
	remove := commandBlock{"Remove from " + line, []string{"--enable-hierarchical-cache --hicache-size"}}
	for i, want := range [][]commandBlock{{resize, add, timeout}, {add, timeout, remove}} {
		if diff := cmp.Diff(want, flagBlocks(sweep.Points[i].Explanation.Flags)); diff != "" {
			t.Errorf("at %v:\n%s", sweep.Points[i].Set, diff)
		}
	}
}
