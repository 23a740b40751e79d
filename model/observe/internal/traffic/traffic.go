// Package traffic describes observed traffic as a scenario that people can read and edit.
//
// calls.go and metrics.go each turn one kind of source into mixes of requests. This file makes
// streams of a mix, with the arrivals of rate.go and the distributions of lengths.go. buckets.go
// guesses lengths from a histogram, and draw.go picks a seed whose draw is like the original.
package traffic

import (
	"cmp"

	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spillway-llm/spillway/scenarios"
)

// size is the tokens of one request, apart from what it shares with others.
type size struct{ prompt, output float64 }

// mix is requests that arrive alike.
type mix struct {
	scenarios.Stream // all but its arrivals and its lengths
	sizes            []size
	rate             rate
	conversations    float64
}

// mostSplits of a mix give four streams.
const mostSplits = 2

// streams gives the mix one stream, or one for each range of prompt lengths where no one distribution is near.
func (m mix) streams() (streams []scenarios.Stream) {
	slices.SortStableFunc(m.sizes, func(a, b size) int { return cmp.Compare(a.prompt, b.prompt) })
	classes := split(m.sizes, mostSplits)
	names := [][]string{
		{""}, {"-short", "-long"}, {"-short", "-medium", "-long"}, {"-short", "-medium", "-long", "-longest"},
	}
	for i, class := range classes {
		st := m.Stream
		st.Name += names[len(classes)-1][i]
		st.Arrivals = m.rate.arrivals(m.conversations * float64(len(class)) / float64(len(m.sizes)))
		st.PromptTokens, _ = fitLength(prompts(class))
		st.OutputTokens, _ = fitLength(outputs(class))
		if st.OutputLimit > 0 {
			st.OutputLimit = max(st.OutputLimit, st.OutputTokens.Value, st.OutputTokens.Max)
		}
		streams = append(streams, st)
	}
	return streams
}

// split cuts sizes, which are sorted by prompt, where that halves the error of their distributions.
func split(sizes []size, depth int) [][]size {
	const tolerable, fewest = 0.1, 20
	_, whole := fitLength(prompts(sizes))
	if depth == 0 || len(sizes) < 2*fewest || whole <= tolerable*mean(prompts(sizes)) {
		return [][]size{sizes}
	}
	cut := bestCut(prompts(sizes), fewest)
	_, below := fitLength(prompts(sizes[:cut]))
	_, above := fitLength(prompts(sizes[cut:]))
	if parts := (below*float64(cut) + above*float64(len(sizes)-cut)) / float64(len(sizes)); parts > whole/2 {
		return [][]size{sizes}
	}
	return append(split(sizes[:cut], depth-1), split(sizes[cut:], depth-1)...)
}

// bestCut divides sorted lengths so that the two parts' logarithms lie farthest apart, as in Otsu's method.
func bestCut(sorted []float64, fewest int) (cut int) {
	var total, below, most float64
	for _, length := range sorted {
		total += math.Log(length)
	}
	cut = fewest
	for i, length := range sorted[:len(sorted)-fewest] {
		below += math.Log(length)
		n, rest := float64(i+1), float64(len(sorted)-i-1)
		if gap := below/n - (total-below)/rest; i+1 >= fewest && n*rest*gap*gap > most {
			cut, most = i+1, n*rest*gap*gap
		}
	}
	return cut
}

func prompts(sizes []size) []float64 { return lengths(sizes, func(s size) float64 { return s.prompt }) }
func outputs(sizes []size) []float64 { return lengths(sizes, func(s size) float64 { return s.output }) }

func lengths(sizes []size, of func(size) float64) []float64 {
	all := make([]float64, len(sizes))
	for i, s := range sizes {
		all[i] = max(of(s), 1)
	}
	slices.Sort(all)
	return all
}

// significant keeps three figures, which is more than any of these is known to.
func significant(x float64) float64 {

	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return rounded
}

func significantTime(d time.Duration) time.Duration {
	return time.Duration(significant(d.Seconds()) * float64(time.Second)).Round(time.Millisecond)
}
