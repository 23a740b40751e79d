package engine

import (
	"math/bits"
	"slices"
)

// future is a request's output to come, and the KV that its end will free.
type future struct{ left, frees int }

// peakIsBelow reports whether KV use rises by less than room while requests run to their ends. It is highest just
// before one of them ends. It reorders and overwrites futures.
//
// Sorting them all for each admission would cost a large batch most of its simulation. So they are counted in bins
// of their output, and only the bins whose bounds leave a doubt are sorted.
func peakIsBelow(futures []future, room float64) bool {
	const binBits = 5
	longest := 0
	for _, f := range futures {
		longest = max(longest, f.left)
	}
	shift := max(bits.Len(uint(longest))-binBits, 0)
	var counts, frees [1 << binBits]int
	for _, f := range futures {
		counts[f.left>>shift]++
		frees[f.left>>shift] += f.frees
	}

	var from, to int // the outputs in doubt
	now := outlook{running: len(futures)}
	var first outlook
	for bin, count := range counts {
		least, beyond := bin<<shift, (bin+1)<<shift
		switch {
		case count == 0 || now.rise(beyond-1) < room:
		case now.rise(least) >= room:
			return false
		case to == 0:
			from, to, first = least, beyond, now
		default:
			to = beyond
		}
		now.running, now.freed = now.running-count, now.freed+frees[bin]
	}

	doubtful := slices.DeleteFunc(futures, func(f future) bool { return f.left < from || f.left >= to })
	slices.SortFunc(doubtful, func(a, b future) int { return a.left - b.left })
	for _, f := range doubtful {
		if first.rise(f.left) >= room {
			return false
		}
		first.running, first.freed = first.running-1, first.freed+f.frees
	}
	return true
}

// outlook is a batch after its shortest requests have ended.
type outlook struct{ running, freed int }

// rise is that of KV use once those that still run have made so many tokens.
func (o outlook) rise(tokens int) float64 { return float64((tokens+1)*o.running - o.freed) }
