package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
)

// curve is one series of a replica. A counter's curve starts at 0 and never falls.
type curve struct {
	samples  []sample
	priority string
}

// at interpolates between samples, and holds the end values beyond them.
func (c *curve) at(moment time.Duration) float64 {
	i, exact := slices.BinarySearchFunc(c.samples, moment, func(s sample, at time.Duration) int {
		return cmp.Compare(s.at, at)
	})
	switch {
	case i == len(c.samples):
		return c.samples[i-1].value
	case exact || i == 0:
		return c.samples[i].value
	}
	before, after := c.samples[i-1], c.samples[i]
	return before.value + (after.value-before.value)*float64(moment-before.at)/float64(after.at-before.at)
}

func (c *curve) span() Span { return Span{c.samples[0].at, c.samples[len(c.samples)-1].at} }

func (k key) isLevel() bool { return slices.Contains(levels, k.quantity) }

// restartsOf finds the samples at which a replica's counters had begun again. One that falls gives
// them all away, also those that have since passed their old values.
func restartsOf(series []*Series) (restarts []time.Duration) {
	// A slight fall is two Prometheus servers, behind one query, that disagree.
	const slight = 0.9
	for _, s := range series {
		if s.isLevel() || s.metric.Role == servers.RoleInfo {
			continue
		}
		for i := 1; i < len(s.samples); i++ {
			if s.samples[i].value < slight*s.samples[i-1].value {
				restarts = append(restarts, s.samples[i].at)
			}
		}
	}
	slices.Sort(restarts)
	return slices.Compact(restarts)
}

// firstRestarts keeps one moment for each restart. A counter that appears only once it is
// used shows its fall later than the others, after a pause in its samples.
func firstRestarts(series []*Series, falls []time.Duration) []time.Duration {
	sure := map[time.Duration]bool{}
	for _, s := range series {
		for i := 1; i < len(s.samples) && len(falls) > 0 && !s.isLevel(); i++ {
			last, this := s.samples[i-1], s.samples[i]
			if this.value >= last.value {
				continue
			}
			// It is news only if no other fall came since this counter's last sample.
			if next, _ := slices.BinarySearch(falls, last.at+1); next < len(falls) && falls[next] == this.at {
				sure[this.at] = true
			}
		}
	}
	return slices.DeleteFunc(falls, func(at time.Duration) bool { return !sure[at] })
}

// accumulate turns a counter into its total since its first sample. If born is earlier
// than that sample, the counter was 0 then.
func accumulate(raw []sample, restarts []time.Duration, born time.Duration) []sample {
	totals := make([]sample, 0, len(raw)+1)
	last := raw[0]
	if born < last.at {
		last = sample{at: born}
		totals = append(totals, last)
	}
	var total float64
	for _, s := range raw {
		if next, _ := slices.BinarySearch(restarts, last.at+1); next < len(restarts) && restarts[next] <= s.at {
			last.value = 0
		}
		total += max(s.value-last.value, 0)
		last = sample{s.at, max(s.value, last.value)}
		totals = append(totals, sample{s.at, total})
	}
	return totals
}
