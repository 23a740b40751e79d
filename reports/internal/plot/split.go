package plot

import (
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// Split is where the TTFT of so many attempts went, in seconds, summed.
type Split struct{ Attempts, Waiting, CacheLoad, Prefill float64 }

// Total is the sum of their TTFTs.
func (s Split) Total() float64 { return s.Waiting + s.CacheLoad + s.Prefill }

// MeanTTFT is in seconds.
func (s Split) MeanTTFT() float64 { return s.mean(s.Total()) }

// mean is what one attempt has of a sum.
func (s Split) mean(sum float64) float64 { return sum / max(s.Attempts, 1) }

func (s *Split) add(other Split) {
	*s = Split{
		s.Attempts + other.Attempts,
		s.Waiting + other.Waiting, s.CacheLoad + other.CacheLoad, s.Prefill + other.Prefill,
	}
}

func splitOf(s record.Sample) Split {
	v := s.Values
	return Split{v[record.ValueStarted], v[record.ValueWaiting], v[record.ValueCacheLoad], v[record.ValuePrefill]}
}

// splitTTFTs gives each bin the TTFTs of its attempts. A prediction knows the mean prefill and cache load of those
// that were sent between two samples. For a measurement, prefill is estimated. The rest is waiting.
func (t *timeline) splitTTFTs() {
	var starts []time.Duration
	var simulated []Split
	for _, s := range t.run.Samples {
		if split := splitOf(s); split.Attempts > 0 {
			starts, simulated = append(starts, s.At), append(simulated, split)
		}
	}
	prefillOf := t.unqueuedTTFT()
	for _, r := range t.run.All() {
		if r.TTFT <= 0 || r.Warmup {
			continue
		}
		ttft := r.TTFT.Seconds()
		one := Split{Attempts: 1, Prefill: min(prefillOf(r), ttft)}
		if after, _ := slices.BinarySearch(starts, r.Sent+1); after > 0 {
			known := simulated[after-1]
			one.Prefill, one.CacheLoad = known.mean(known.Prefill), known.mean(known.CacheLoad)
		}
		one.Waiting = ttft - one.Prefill - one.CacheLoad
		t.bins[t.binAt(t.placeOf(r))].split.add(one)
	}
	for i := range t.bins {
		t.bins[i].split.settle()
	}
}

// settle shrinks the other parts where their means have left less than nothing for waiting.
func (s *Split) settle() {
	if s.Waiting < 0 {
		share := s.Total() / (s.CacheLoad + s.Prefill)
		s.Waiting, s.CacheLoad, s.Prefill = 0, share*s.CacheLoad, share*s.Prefill
	}
}

// unqueuedTTFT estimates what an attempt would take with none ahead of it, from those that had none: the shortest
// time among them, and the rest in proportion to the tokens that were not cached.
func (t *timeline) unqueuedTTFT() func(*record.Request) float64 {
	var count, tokens, fewest int
	var sum, shortest time.Duration
	for i, r := range t.run.All() {
		if r.TTFT <= 0 || t.queue.position[i] > 0 {
			continue
		}
		if count == 0 || r.TTFT < shortest {
			shortest, fewest = r.TTFT, uncached(r)
		}
		count, tokens, sum = count+1, tokens+uncached(r), sum+r.TTFT
	}
	// Prompts of about one length show no fixed part, so all of the time is taken to grow with them.
	if tokens < 2*count*fewest {
		shortest, fewest = 0, 0
	}
	perToken := (sum - time.Duration(count)*shortest).Seconds() / float64(max(tokens-count*fewest, 1))
	return func(r *record.Request) float64 {
		return shortest.Seconds() + perToken*float64(max(uncached(r)-fewest, 0))
	}
}

func (t *timeline) ttftSplit() *chart.Chart {
	c := t.lane("Where the TTFT went", "seconds, as a mean")
	add := func(name string, ink chart.Colour, of func(Split) float64) {
		bars := t.perBin(func(b *bin) float64 { return b.split.mean(of(b.split)) })
		if slices.ContainsFunc(bars, isAboveZero) {
			c.Add(chart.Series{Name: name, Kind: chart.Bars, Colour: ink, Points: bars})
		}
	}
	add("prefill", chart.Blue, func(s Split) float64 { return s.Prefill })
	add("cache load", chart.Black, func(s Split) float64 { return s.CacheLoad })
	add("waiting", chart.Grey, func(s Split) float64 { return s.Waiting })
	return c
}
