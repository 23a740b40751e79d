package logfit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
)

// prefillServer writes the log of a busy PD prefill server, whose ranks run in lock step.
// A pass takes 80 ms, and a second for each 5,000 tokens of its largest batch.
type prefillServer struct {
	ranks      int
	overlap    bool
	lag        int    // passes that end between a line and the end of its own
	throughput string // "own" or "last", for whose tokens it divides, or ""
	queued     int
}

func (s prefillServer) String() string {
	const fine = time.DateTime + ".000000"
	rng := rand.New(rand.NewPCG(1, 2))
	now := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	var text strings.Builder
	fmt.Fprintf(&text, "[%s] server_args=ServerArgs(tp_size=%d, dp_size=%[2]d, enable_dp_attention=True, "+
		"disaggregation_mode='prefill', chunked_prefill_size=16384, disable_overlap_schedule=%t)\n",
		now.Format(fine), s.ranks, !s.overlap)

	lastTokens := make([]int, s.ranks)
	launched := make([]float64, s.lag) // the seconds of the passes that have been logged and not run
	for range 200 {
		tokens, largest := make([]int, s.ranks), 0
		for rank := range tokens {
			tokens[rank] = 500 + rng.IntN(7000)
			largest = max(largest, tokens[rank])
		}
		launched = append(launched, (0.08+float64(largest)/5000)*(1+0.005*rng.NormFloat64()))
		gap := max(launched[0], 0.001)
		launched, now = launched[1:], now.Add(time.Duration(gap*1e9))
		for _, rank := range rng.Perm(s.ranks) {
			fmt.Fprintf(&text, "[%s DP%d TP%[2]d] Prefill batch, #new-seq: 3, #new-token: %d, #cached-token: 0, "+
				"token usage: 0.02, #running-req: 0, #queue-req: %d, #prealloc-req: 0, #inflight-req: 1, ",
				now.Format(fine), rank, tokens[rank], s.queued)
			if n, logged := map[string]int{"own": tokens[rank], "last": lastTokens[rank]}[s.throughput]; logged {
				fmt.Fprintf(&text, "input throughput (token/s): %.2f", float64(n)/gap)
			}
			text.WriteString("\n")
		}
		lastTokens = tokens
	}
	return text.String()
}

func TestEveryReleaseGivesTheSameCosts(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]prefillServer{
		"logged at the end":             {throughput: "own", overlap: true},
		"with the last batch's tokens":  {throughput: "last", overlap: true},
		"logged as it is built":         {throughput: "last", lag: 1},
		"built ahead":                   {throughput: "last", lag: 2, overlap: true},
		"no throughput":                 {lag: 1},
		"no throughput and built ahead": {lag: 2, overlap: true},
	} {
		for _, s.ranks = range []int{1, 4} {
			s.queued = 9
			logs := map[string]string{"Dynamo": asDynamo(s.String())}
			if s.throughput != "" {
				logs["SGLang"] = replace(s.String(), `(:\d\d)\.\d+`, "$1")
			}
			for logger, text := range logs {
				t.Run(fmt.Sprint(name, ", ", s.ranks, " ranks, ", logger), func(t *testing.T) {
					t.Parallel()
					f := mustFit(t, text)
					wantNear(t, "prefill.tokens_per_s", f.Deployment.Prefill.TokensPerS, 5000, 0.03)
					wantNear(t, "prefill.overhead", f.Deployment.Prefill.Overhead.Seconds(), 0.08, 0.4)
					if warned(f, warn.ClocksDisagree) {
						t.Errorf("warnings %v", f.Warnings)
					}
				})
			}
		}
	}
}

func TestUnnamedRanksAreFoundAgainAfterLostLines(t *testing.T) {
	t.Parallel()
	lines := strings.SplitAfter(asDynamo(prefillServer{ranks: 4, throughput: "own", queued: 9}.String()), "\n")
	f := mustFit(t, strings.Join(slices.Delete(lines, 41, 61), ""))
	wantNear(t, "prefill.tokens_per_s", f.Deployment.Prefill.TokensPerS, 5000, 0.03)
}

func TestFineStampsTimeSinglePasses(t *testing.T) {
	t.Parallel()
	d := mustFit(t, sample(t, "dynamo-no-throughput")).Deployment
	wantNear(t, "prefill.tokens_per_s", d.Prefill.TokensPerS, 8000, 0.005)
}

func TestPromptsThatGatheredShowABusyServer(t *testing.T) {
	t.Parallel()
	busy := prefillServer{ranks: 1, throughput: "own"}.String()
	f := mustFit(t, busy)
	wantNear(t, "prefill.tokens_per_s", f.Deployment.Prefill.TokensPerS, 5000, 0.02)
	if !warned(f, warn.BatchesNotFull) {
		t.Errorf("warnings %v", f.Warnings)
	}

	// The same gaps, which now have nothing to do with the sizes.
	idle := asDynamo(replace(prefillServer{ranks: 1}.String(), `#new-token: \d+`, "#new-token: 3000"))
	if f := mustFit(t, idle); !warned(f, warn.NoPrefillRate) {
		t.Errorf("pauses were taken for a rate of %g", f.Deployment.Prefill.TokensPerS)
	}
}
