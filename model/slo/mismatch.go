package slo

import (
	"cmp"
	"fmt"
	"math"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
)

// A replay misses its run if a latency is off by more than missFactor, and by enough of the target to matter, or a
// share by more than missShare.
const (
	missFactor   = 1.3
	missOfTarget = 0.1
	missShare    = 0.1
	// usualTarget, in seconds, stands in where there is none.
	usualTarget = 0.5
)

// Mismatch says in a sentence how a replay misses the run that was measured, and is empty if it does not. Target is
// the tightest limit on a wait in seconds, or 0.
func Mismatch(measured, replayed *record.Summary, target float64) string {
	slack := missOfTarget * cmp.Or(target, usualTarget)
	differs := func(a, b float64) bool { return max(a, b) > missFactor*min(a, b) && math.Abs(a-b) > slack }
	strays := func(a, b float64) bool { return math.Abs(a-b) > missShare }
	for _, figure := range []struct {
		name               string
		replayed, measured float64
		misses             func(a, b float64) bool
		write              func(float64) string
	}{
		{"a p99 TTFT", replayed.TTFT.P99, measured.TTFT.P99, differs, units.Seconds},
		{"a mean TTFT", replayed.TTFT.Mean, measured.TTFT.Mean, differs, units.Seconds},
		{"a rejected share", replayed.RejectedRate, measured.RejectedRate, strays, units.Share},
		{"a goodput", replayed.Final.Goodput, measured.Final.Goodput, strays, units.Share},
	} {
		if figure.misses(figure.replayed, figure.measured) {
			return fmt.Sprintf("The model does not match this run: its replay gives %s of %s, and %s was measured.",
				figure.name, figure.write(figure.replayed), figure.write(figure.measured))
		}
	}
	return ""
}
