package traffic

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/scenarios"
)

// Steps cuts a span into parts that are each at least one scrape long.
func Steps(f history.Fleet, span history.Span) []history.Span {
	n := 1
	if interval := f.Interval(span); interval > 0 {
		n = int(math.Round(float64(span.Length()) / float64(interval)))
	}
	return span.Parts(min(max(n, 1), mostBins))
}

// OfMetrics describes what a fleet was asked in the steps of a span, which were so many arrivals each.
// Their dispersion is that of counts between single scrapes.
func OfMetrics(
	f history.Fleet, steps []history.Span, arrivals []float64, dispersion float64,
) (streams []scenarios.Stream) {
	span := history.Span{From: steps[0].From, To: steps[len(steps)-1].To}
	whole := mixOfMetrics(f, steps, arrivals, dispersion)
	whole.Name = "requests"
	parts := f.Priorities()
	if len(parts) < 2 || len(parts) > mostTenants {
		return whole.streams()
	}
	for _, label := range slices.Sorted(maps.Keys(parts)) {
		own := make([]float64, len(steps))
		share := parts[label].Answered(span) / f.Answered(span)
		for i, step := range steps {
			own[i] = share * arrivals[i]
			if all := f.Answered(step); all > 0 {
				own[i] = arrivals[i] * parts[label].Answered(step) / all
			}
		}
		if floats.Sum(own) < 1 {
			continue
		}
		m := mixOfMetrics(parts[label], steps, own, dispersion)
		priority, _ := strconv.Atoi(label) // requests that gave none have a word
		m.Name, m.Priority = "priority-"+plainName(label), clampPriority(priority)
		streams = append(streams, m.streams()...)
	}
	return streams
}

func mixOfMetrics(f history.Fleet, steps []history.Span, arrivals []float64, dispersion float64) mix {
	const mostCountedCV = 4 // beyond it, counts show a rate that wanders, and not bursts
	l := LengthsOf(f, steps)
	m := mix{conversations: floats.Sum(arrivals), rate: rateOf(arrivals, steps[len(steps)-1].To-steps[0].From)}
	if m.rate.cv = min(math.Sqrt(dispersion), mostCountedCV); len(f) > 1 {
		m.rate.cv = max(m.rate.cv, 1) // replicas are scraped at different moments, which evens the counts out
	}
	if l.Cached > 0 {
		m.Prefix.Tokens = whole(l.Cached)
	}
	// Metrics do not say which prompt had which reply.
	for i, j := range rand.New(rand.NewPCG(1, 3)).Perm(quantiles) {
		m.sizes = append(m.sizes, size{l.New[i], l.Outputs[j]})
	}
	return m
}

// Lengths are the quantiles of a fleet's lengths, in tokens.
type Lengths struct {
	New, Outputs []float64
	Cached       float64 // of a prompt, on average; New leaves them out
}

// LengthsOf reads the lengths in some consecutive steps.
func LengthsOf(f history.Fleet, steps []history.Span) (l Lengths) {
	span := history.Span{From: steps[0].From, To: steps[len(steps)-1].To}
	each := func(of func(history.Span) history.Tally) (tallies []history.Tally) {
		for _, step := range steps {
			tallies = append(tallies, of(step))
		}
		return tallies
	}
	outputs := each(f.Outputs)
	if !f.Has(servers.OutputLengths) { // tokens and ends may be counted at different moments
		outputs = []history.Tally{f.Outputs(span)}
	}
	l.Outputs = sampleOf(f.Buckets(servers.OutputLengths, span), outputs)
	l.New = sampleOf(f.Buckets(servers.PromptLengths, span), each(f.Prompts))

	rate, _ := f.HitRate(span)
	if rate <= templateShare {
		return l
	}
	l.Cached = rate * mean(l.New)
	computed := max(mean(l.New)-l.Cached, 1)
	const shortest = quantiles / 20
	switch buckets := f.Buckets(servers.NewLengths, span); {
	case buckets != nil:
		tally := func(step history.Span) history.Tally { return f.Tally(servers.NewLengths, step) }
		l.New = sampleOf(buckets, each(tally))
	case l.New[shortest] > l.Cached: // all may share one prefix; otherwise each is taken to have its share cached
		for i := range l.New {
			l.New[i] = max(l.New[i]-l.Cached, 1)
		}
	}
	l.New = withMean(l.New, computed)
	return l
}
