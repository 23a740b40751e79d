package totals

import (
	"cmp"
	"fmt"
	"math"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// Limits on totals, which docs/formats.md lists. A fit simulates every run, so a
// few digits too many in a small file would cost hours.
const (
	maxRuns        = 1000
	maxRequests    = 10_000_000
	maxConcurrency = 20_000
	maxRate        = 1_000_000 // requests a second
	maxTokens      = 10_000_000
)

// Run is a benchmark of which only the totals are known. Times are in seconds, and 0 is unknown.
type Run struct {
	Name        string  // the file, and the line or load where it holds several
	Concurrency int     // of a closed loop; with Rate, a cap on requests in flight
	Rate        float64 // requests a second; with neither, all were sent at once
	Even        bool    // evenly spaced, and not Poisson
	Requests    int

	InputTokens, OutputTokens float64 // means
	InputSpread, OutputSpread float64 // lengths are uniform within this share of their mean
	SharedTokens              int     // a prefix that all prompts share, where stated; it is part of InputTokens

	TTFTMean, TTFTP50, TTFTP90, TTFTP95, TTFTP99 float64

	ITLMean  float64 // per output token after the first (TPOT), not per chunk
	Duration float64

	Server   record.Server    // what the file says of it, as SGLang's server_info does
	Warnings []record.Warning // failed requests left out, lengths assumed equal, and so on
}

// faults lists what no benchmark could have measured, or what is past a limit.
func (r *Run) faults() (faults []string) {
	longest := table.MaxLatency.Seconds()
	for _, f := range []struct {
		name               string
		value, least, most float64
	}{
		{"the concurrency", float64(r.Concurrency), 0, maxConcurrency},
		{"the rate", r.Rate, 0, maxRate},
		{"the number of requests", float64(r.Requests), 1, maxRequests},
		{"the mean of input tokens", r.InputTokens, 1, maxTokens},
		{"the mean of output tokens", r.OutputTokens, 1, maxTokens},
		{"the mean TTFT in seconds", r.TTFTMean, 0, longest},
		{"the highest TTFT in seconds", max(r.TTFTP50, r.TTFTP90, r.TTFTP95, r.TTFTP99), 0, longest},
		{"the mean ITL in seconds", r.ITLMean, 0, longest},
		{"the duration in seconds", r.Duration, 0, longest},
	} {
		if math.IsNaN(f.value) || f.value < f.least || f.value > f.most {
			faults = append(faults, fmt.Sprintf("%s is %.10g; it must be from %g to %s",
				f.name, f.value, f.least, units.Count(int(f.most))))
		}
	}
	if r.TTFTMean == 0 {
		faults = append(faults, "the mean TTFT is 0, so it was not measured; run the benchmark with streaming")
	}
	if r.SharedTokens > 0 && float64(r.SharedTokens) > r.InputTokens {
		faults = append(faults, fmt.Sprintf("the shared prefix of %d tokens is longer than the mean prompt, "+
			"which must include it; %s", r.SharedTokens, writeTable))
	}
	if !rising(r.TTFTP50, r.TTFTP90, r.TTFTP95, r.TTFTP99) {
		faults = append(faults, "a percentile of TTFT is below a lower one; check their order and units")
	}
	return faults
}

// The requests in flight that the totals of a closed loop imply, as shares of its
// clients, are believed within these. The first is low since a short run with
// unequal replies spends most of its time on the last few.
const leastBusy, mostBusy = 0.2, 1.5

// checkDuration holds a run with no rate against Little's law. That shows a
// wrong unit, and pauses or a trace's timing that the file does not mention.
func (r *Run) checkDuration() {
	if r.Rate > 0 || r.Duration == 0 || r.ITLMean == 0 {
		return
	}
	clients := min(cmp.Or(r.Concurrency, r.Requests), r.Requests)
	latency := r.TTFTMean + r.ITLMean*(r.OutputTokens-1)
	inFlight := float64(r.Requests) * latency / r.Duration
	if busy := inFlight / float64(clients); busy < leastBusy || busy > mostBusy {
		r.warn(warn.DurationDiffers.Newf("by its latencies and duration, %.1f requests were in flight on average, "+
			"but it had %d clients; check the units, and that the clients did not pause", inFlight, clients))
	}
}

func (r *Run) warn(w record.Warning) { r.Warnings = append(r.Warnings, w) }

// rising reports whether the values that are known never fall.
func rising(values ...float64) bool {
	highest := 0.0
	for _, v := range values {
		if v > 0 && v < highest {
			return false
		}
		highest = max(highest, v)
	}
	return true
}
