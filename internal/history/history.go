package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
)

// History is the metrics of one model's servers. It never changes.
type History struct {
	Span
	// Fleet holds every replica that was seen to answer requests. In PD mode those are the ones that decode.
	Fleet
	Engine *servers.Profile
	Model  string
	// Detailed lists the spans of which every scrape is known.
	Detailed []Span

	prefillers, router Fleet
}

// Replica is one server for as long as it kept its labels.
type Replica struct {
	curves   map[key][]curve
	scrapes  []time.Duration
	restarts []time.Duration
	role     string
	labels   Labels
	settings []*Series // whose labels hold them
}

// Fleet adds up the figures of some replicas.
type Fleet []*Replica

func (f Fleet) total(k key, of func(*curve) float64) (total float64) {
	for _, r := range f {
		curves := r.curves[k]
		for i := range curves {
			total += of(&curves[i])
		}
	}
	return total
}

func (f Fleet) increase(k key, span Span) float64 {
	return f.total(k, func(c *curve) float64 { return c.at(span.To) - c.at(span.From) })
}

// Has reports whether any replica shows a quantity.
func (f Fleet) Has(q servers.Quantity) bool {
	return slices.ContainsFunc(f, func(r *Replica) bool {
		return len(r.curves[key{quantity: q}])+len(r.curves[key{quantity: q, part: count}]) > 0
	})
}

// Increase is how much a counter rose.
func (f Fleet) Increase(q servers.Quantity, span Span) float64 {
	return f.increase(key{quantity: q}, span)
}

// Level is the sum of a gauge at a moment, over the ranks that existed then.
func (f Fleet) Level(q servers.Quantity, moment time.Duration) float64 {
	return f.total(key{quantity: q}, func(c *curve) float64 {
		if !c.span().Holds(moment) {
			return 0
		}
		return c.at(moment)
	})
}

// Peak is the highest that a gauge was on any one rank.
func (f Fleet) Peak(q servers.Quantity, span Span) (peak float64) {
	for _, r := range f {
		for _, c := range r.curves[key{quantity: q}] {
			for _, s := range c.samples {
				if span.Holds(s.at) {
					peak = max(peak, s.value)
				}
			}
		}
	}
	return peak
}

// Tally is a number of observations and their sum.
type Tally struct{ Count, Sum float64 }

// Mean is 0 if there is no observation.
func (t Tally) Mean() float64 {
	if t.Count <= 0 {
		return 0
	}
	return t.Sum / t.Count
}

// Tally is what a histogram observed in a span.
func (f Fleet) Tally(q servers.Quantity, span Span) Tally {
	return Tally{f.increase(key{quantity: q, part: count}, span), f.increase(key{quantity: q, part: sum}, span)}
}

// Bucket gives the share of observations that were no more than Bound.
type Bucket struct{ Bound, Share float64 }

// Buckets returns those of a histogram in a span, by rising bound. The last is infinite. It returns
// nil if nothing was observed. Where replicas have different bounds, only those that all have count.
func (f Fleet) Buckets(q servers.Quantity, span Span) (buckets []Bucket) {
	counts, having := map[float64]float64{}, map[float64]int{}
	for _, r := range f {
		for k := range r.curves {
			if k.quantity == q && k.part == bucket {
				counts[k.bound] += Fleet{r}.increase(k, span)
				having[k.bound]++
			}
		}
	}
	all, share := counts[math.Inf(1)], 0.0
	for _, bound := range slices.Sorted(maps.Keys(counts)) {
		if all > 0 && having[bound] == having[math.Inf(1)] {
			share = min(max(counts[bound]/all, share), 1)
			buckets = append(buckets, Bucket{bound, share})
		}
	}
	return buckets
}

// Priorities returns the part of the fleet's requests that had each priority, or nil if none is named.
func (f Fleet) Priorities() map[string]Fleet {
	parts := map[string]Fleet{}
	for _, r := range f {
		own := map[string]*Replica{}
		for k, curves := range r.curves {
			for _, c := range curves {
				if c.priority == "" {
					continue
				}
				own[c.priority] = cmp.Or(own[c.priority], &Replica{curves: map[key][]curve{}, scrapes: r.scrapes})
				own[c.priority].curves[k] = append(own[c.priority].curves[k], c)
			}
		}
		for priority, part := range own {
			parts[priority] = append(parts[priority], part)
		}
	}
	return parts
}

// Interval is the usual time between two scrapes within a span, or 0 if there are no two.
func (f Fleet) Interval(span Span) time.Duration {
	var steps []time.Duration
	for _, r := range f {
		for _, step := range r.steps(span) {
			steps = append(steps, step.Length())
		}
	}
	if len(steps) == 0 {
		return 0
	}
	slices.Sort(steps)
	return steps[len(steps)/2]
}

func (r *Replica) steps(span Span) (steps []Span) {
	first, _ := slices.BinarySearch(r.scrapes, span.From)
	for i := first + 1; i < len(r.scrapes) && r.scrapes[i] <= span.To; i++ {
		steps = append(steps, Span{r.scrapes[i-1], r.scrapes[i]})
	}
	return steps
}

// missedScrapes is how many in a row make a gap.
const missedScrapes = 2

// Unbroken lists the steps between a replica's scrapes in a span. They come in runs,
// which end at a restart or at a gap.
func (r *Replica) Unbroken(span Span) (runs [][]Span) {
	longest := (missedScrapes + 1) * Fleet{r}.Interval(span)
	var run []Span
	for _, step := range r.steps(span) {
		if _, restarted := slices.BinarySearch(r.restarts, step.To); !restarted && step.Length() < longest {
			run = append(run, step)
		} else if run != nil {
			runs, run = append(runs, run), nil
		}
	}
	if run != nil {
		runs = append(runs, run)
	}
	return runs
}

// Breaks counts the restarts in the whole history, and the gaps in its detailed spans.
func (h *History) Breaks() (restarts, gaps int) {
	for _, r := range slices.Concat(h.Fleet, h.prefillers) {
		for _, at := range r.restarts {
			if h.Holds(at) {
				restarts++
			}
		}
		for _, span := range h.Detailed {
			longest := (missedScrapes + 1) * Fleet{r}.Interval(span)
			for _, step := range r.steps(span) {
				if step.Length() >= longest {
					gaps++
				}
			}
		}
	}
	return restarts, gaps
}
