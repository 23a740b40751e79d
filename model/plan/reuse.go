package plan

import (
	"slices"
	"sort"

	"github.com/spillway-llm/spillway/scenarios"
)

// lruStack finds, in one pass, how deep in an LRU cache each reused token lies.
// A cache of C tokens hits exactly the tokens at depths below C.
//
// A request puts its whole prompt on top of the stack, first token uppermost, so
// that leaves are evicted first. Later requests can only take the front of it
// away. What is left of each request is therefore one run, and the depth of a
// run is a sum over requests, not over segments.
type lruStack struct {
	owner map[uint64]int32 // segment ID to the last request that used it
	held  fenwick          // tokens that each request still owns
	total int64

	// Each reused run covered depths from one of starts up to one of ends.
	starts, ends []int64
}

// touch records one request. Its hits are left out of the curve unless counted.
func (s *lruStack) touch(prompt []scenarios.Segment, tokens int, counted bool) {
	self := s.held.len()
	var taken int64 // already lifted off the stack by this request
	run, runOwner := int64(0), int32(-1)
	lift := func() {
		if run == 0 {
			return
		}
		if counted {
			depth := s.total - s.held.sum(int(runOwner)+1)
			s.starts = append(s.starts, depth)
			s.ends = append(s.ends, depth+run)
		}
		s.held.add(int(runOwner), -run)
		taken += run
		run = 0
	}
	matching := true
	for _, seg := range prompt {
		if matching {
			owner, seen := s.owner[seg.ID]
			if matching = seen && int(owner) != self; matching {
				if owner != runOwner {
					lift()
					runOwner = owner
				}
				run += int64(seg.Tokens)
			}
		}
		s.owner[seg.ID] = int32(self)
	}
	lift()
	s.held.push(int64(tokens))
	s.total += int64(tokens) - taken
}

// reuse gives the tokens hit at any cache size.
type reuse struct {
	starts, ends ramps
}

func (s *lruStack) reuse() reuse { return reuse{newRamps(s.starts), newRamps(s.ends)} }

func (r reuse) hits(size int64) int64 { return r.starts.at(size) - r.ends.at(size) }

// deepest is the smallest size at which every reused token is hit.
func (r reuse) deepest() int64 {
	if len(r.ends.from) == 0 {
		return 0
	}
	return r.ends.from[len(r.ends.from)-1]
}

// ramps is the function x -> sum of max(0, x - from[i]).
type ramps struct {
	from, sums []int64
}

func newRamps(from []int64) ramps {
	slices.Sort(from)
	sums := make([]int64, len(from)+1)
	for i, f := range from {
		sums[i+1] = sums[i] + f
	}
	return ramps{from, sums}
}

func (r ramps) at(x int64) int64 {
	n := sort.Search(len(r.from), func(i int) bool { return r.from[i] >= x })
	return int64(n)*x - r.sums[n]
}

// fenwick is a growing list with prefix sums in logarithmic time.
type fenwick []int64

func (f fenwick) len() int { return len(f) }

// sum adds up the first n values.
func (f fenwick) sum(n int) (total int64) {
	for ; n > 0; n &= n - 1 {
		total += f[n-1]
	}
	return total
}

func (f fenwick) add(i int, delta int64) {
	for i++; i <= len(f); i += i & -i {
		f[i-1] += delta
	}
}

func (f *fenwick) push(v int64) {
	n := len(*f) + 1
	*f = append(*f, v+f.sum(n-1)-f.sum(n&(n-1)))
}
