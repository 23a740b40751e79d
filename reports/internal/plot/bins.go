package plot

import (
	"math"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// A run is cut into as many bins as give each a few attempts, within these bounds.
const (
	fewestBins, mostBins = 20, 120
	attemptsInBin        = 4
)

// bin is one of the equal stretches of a run.
type bin struct {
	// These count all that the server saw, the warm-up too.
	sent, started int
	replying      float64 // the seconds of replies within it

	// These are of the attempts that are drawn in it.
	outcomes       [record.Failed + 1]int
	prompt, cached int
	split          Split
}

func (t *timeline) binAt(at time.Duration) int { return min(max(int(at/t.width), 0), len(t.bins)-1) }

func (t *timeline) fillBins() {
	count := min(max(t.run.Len()/attemptsInBin, fewestBins), mostBins)
	t.width, t.bins = time.Second, make([]bin, 1)
	if t.clock.end > 0 {
		width := chart.RoundStep(t.clock.end / float64(count))
		t.width = max(time.Duration(width*t.clock.length*float64(time.Second)), 1)
		t.bins = make([]bin, int(math.Ceil(t.clock.end/width)))
		t.clock.end = width * float64(len(t.bins))
	}
	for _, r := range t.run.All() {
		t.bins[t.binAt(r.Sent)].sent++
		if r.TTFT > 0 {
			t.bins[t.binAt(r.Sent+r.TTFT)].started++
			t.addReply(r.Sent+r.TTFT, ended(r))
		}
		if r.Warmup {
			continue
		}
		b := &t.bins[t.binAt(t.placeOf(r))]
		if b.outcomes[min(r.Outcome, record.Failed)]++; r.Outcome == record.OK {
			b.prompt, b.cached = b.prompt+r.PromptTokens, b.cached+r.PromptTokens-uncached(r)
		}
	}
	t.splitTTFTs()
}

func uncached(r *record.Request) int {
	return r.PromptTokens - min(max(r.CachedTokens, 0), r.PromptTokens)
}

func (t *timeline) addReply(from, to time.Duration) {
	for i := t.binAt(from); i <= t.binAt(to); i++ {
		begins := time.Duration(i) * t.width
		t.bins[i].replying += max(min(to, begins+t.width)-max(from, begins), 0).Seconds()
	}
}

// broken returns the stretches whose own attempts miss a target of the run.
func (t *timeline) broken() (bands []chart.Band) {
	misses := make([]bool, len(t.bins))
	for _, finding := range t.run.Verdict {
		if finding.Key != slo.Served {
			t.markMisses(finding, misses)
		}
	}
	width := t.clock.read(t.width)
	for i, missed := range misses {
		switch {
		case missed && i > 0 && misses[i-1]:
			bands[len(bands)-1].To = float64(i+1) * width
		case missed:
			bands = append(bands, chart.Band{From: float64(i) * width, To: float64(i+1) * width})
		}
	}
	return bands
}

// markMisses holds each bin to one limit. A quantile misses it if fewer than that share of the samples meet it.
func (t *timeline) markMisses(f slo.Finding, misses []bool) {
	parts, wholes := make([]float64, len(t.bins)), make([]float64, len(t.bins))
	for _, r := range t.run.All() {
		if r.Warmup || f.Stream != "" && f.Stream != r.Stream {
			continue
		}
		part, whole := f.Sample(r, t.run.Targets)
		if f.Percent > 0 {
			part = whole * oneIf(f.Meets(part, f.Limit))
		}
		i := t.binAt(t.placeOf(r))
		parts[i], wholes[i] = parts[i]+part, wholes[i]+whole
	}
	for i, whole := range wholes {
		switch {
		case whole == 0:
		case f.Percent > 0:
			misses[i] = misses[i] || 100*parts[i] < float64(f.Percent)*whole
		default:
			misses[i] = misses[i] || !f.Meets(parts[i]/whole, f.Limit)
		}
	}
}
