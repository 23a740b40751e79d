package demand

import (
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/observe/internal/calls"
	"github.com/spillway-llm/spillway/model/record"
)

// timeoutOf is how long clients wait for a first token, or 0 if the log shows no such limit. People also
// leave at any moment, so it counts only if most hang-ups came at one time, and few calls waited longer.
func timeoutOf(attempts []calls.Call) time.Duration {
	const (
		fewest   = 3
		near     = 0.1 // of the time-out: a gateway notices a little late
		mostLate = 0.2 // served calls that waited longer, for each hang-up
	)
	var waits []time.Duration
	for i := range attempts {
		if c := &attempts[i]; c.Outcome == record.Abandoned && c.TTFT() == 0 && c.E2E() > 0 {
			waits = append(waits, c.E2E())
		}
	}
	if len(waits) < fewest {
		return 0
	}
	slices.Sort(waits)
	usual := waits[len(waits)/2]
	first, _ := slices.BinarySearch(waits, time.Duration((1-near)*float64(usual)))
	latest := time.Duration((1 + near) * float64(usual))
	end, _ := slices.BinarySearch(waits, latest)
	late := 0
	for i := range attempts {
		if attempts[i].TTFT() > latest {
			late++
		}
	}
	if 2*(end-first) < len(waits) || float64(late) > mostLate*float64(len(waits)) {
		return 0
	}
	return rounded(usual)
}

// rounded keeps two figures of a time, as people set them.
func rounded(d time.Duration) time.Duration {
	return d.Round(time.Duration(math.Pow10(int(math.Log10(float64(max(d, 10)))) - 1)))
}
