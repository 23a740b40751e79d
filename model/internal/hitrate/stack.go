package hitrate

import (
	"cmp"
	"context"
	"slices"

	"github.com/spillway-llm/spillway/internal/ctxsort"
	"github.com/spillway-llm/spillway/scenarios"
)

// lruStack finds, in one pass, how deep in an LRU cache each reused token lies. A cache of C tokens holds the top C
// of the stack, so it hits exactly the tokens at depths below C. This is Mattson's stack algorithm.
//
// A request puts its whole prompt on top of the stack, first token uppermost, so that leaves are evicted first.
// Later requests can only take the front of it away. What is left of each request is therefore one run, and the
// depth of a run is a sum over requests, not over segments.
type lruStack struct {
	owner map[uint64]int32 // segment ID to the last request that used it
	held  fenwick          // tokens that each request still owns
	total int64            // tokens in the stack

	// Each reused run covered depths from one of starts up to one of ends.
	starts, ends []int64
}

func newStack() *lruStack { return &lruStack{owner: map[uint64]int32{}} }

// touch records one request. Its hits are left out of the curve unless counted.
func (s *lruStack) touch(prompt []scenarios.Segment, tokens int, counted bool) {
	self := int32(len(s.held))
	var current run
	var reused int64
	matching := true
	for _, segment := range prompt {
		if matching {
			owner, seen := s.owner[segment.ID]
			matching = seen && owner != self
			if matching && owner != current.owner {
				reused += s.lift(current, counted)
				current = run{owner: owner}
			}
		}
		if matching {
			current.tokens += int64(segment.Tokens)
		}
		s.owner[segment.ID] = self
	}
	reused += s.lift(current, counted)
	s.held.push(int64(tokens))
	s.total += int64(tokens) - reused
}

// run is a stretch of a prompt that one earlier request was the last to use.
type run struct {
	owner  int32
	tokens int64
}

// lift takes a run from its owner, and returns its length. Above it lay all that later requests own.
func (s *lruStack) lift(r run, counted bool) int64 {
	if r.tokens == 0 {
		return 0
	}
	if counted {
		depth := s.total - s.held.sum(int(r.owner)+1)
		s.starts = append(s.starts, depth)
		s.ends = append(s.ends, depth+r.tokens)
	}
	s.held.add(int(r.owner), -r.tokens)
	return r.tokens
}

// reuse gives the tokens hit at any cache size. As the cache grows, each run adds a hit for each token from its
// start to its end: a ramp up from the one, less a ramp up from the other.
type reuse struct {
	starts, ends ramps
}

func (s *lruStack) reuse(ctx context.Context) (reuse, error) {
	for _, depths := range [][]int64{s.starts, s.ends} {
		if err := ctxsort.Func(ctx, depths, cmp.Compare); err != nil {
			return reuse{}, err
		}
	}
	return reuse{newRamps(s.starts), newRamps(s.ends)}, nil
}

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
	from []int64 // sorted
	sums []int64 // of the first i of them
}

func newRamps(from []int64) ramps {
	sums := make([]int64, len(from)+1)
	for i, f := range from {
		sums[i+1] = sums[i] + f
	}
	return ramps{from, sums}
}

func (r ramps) at(x int64) int64 {
	rising, _ := slices.BinarySearch(r.from, x)
	return int64(rising)*x - r.sums[rising]
}

// fenwick is a growing list with prefix sums in logarithmic time. Counting from 1, entry i holds the sum of the
// values after i&(i-1), up to and including value i.
type fenwick []int64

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
