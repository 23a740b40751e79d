package evidence

import (
	"context"
	"slices"

	"github.com/spillway-llm/spillway/model/internal/cost"
)

// Set is all the evidence on one server, or a sample of it. It never changes.
type Set struct {
	Runs    []Run
	Totals  []*Total
	Timings []*Timings
	Spells  []Spell
}

// AddTimings adds timings of one kind, if there are any. They cannot show the hidden costs.
func (s *Set) AddTimings(timings []Timing, hidden cost.Set) {
	if len(timings) > 0 {
		s.Timings = append(s.Timings, newTimings(timings, hidden))
	}
}

const (
	// blocksWanted is enough for a variance, while each stays long beside a busy spell.
	blocksWanted = 20
	leastBlock   = 6 // attempts or timings
)

// Sources lists the runs that have any rows, then the totals and spells, then the timings.
func (s *Set) Sources() (sources []Source) {
	attempts := 0
	for i := range s.Runs {
		attempts += len(s.Runs[i].Attempts)
	}
	for i := range s.Runs {
		sources = append(sources, s.Runs[i].serve(max(attempts/blocksWanted, leastBlock)))
	}
	for _, t := range s.Totals {
		sources = append(sources, t)
	}
	for _, spell := range s.Spells {
		sources = append(sources, spell)
	}
	for _, t := range s.Timings {
		sources = append(sources, t)
	}
	return slices.DeleteFunc(sources, func(s Source) bool { return len(s.Rows()) == 0 })
}

// Loads lists all that can be replayed: the runs, and the draws of the totals and spells.
func (s *Set) Loads() []Run {
	loads := slices.Clone(s.Runs)
	for _, t := range s.Totals {
		loads = append(loads, t.Run)
	}
	for _, spell := range s.Spells {
		loads = append(loads, spell.loads()...)
	}
	return loads
}

// Size is about the work of one evaluation, in replayed attempts.
func (s *Set) Size() int {
	const timingsPerAttempt = 20 // a timing needs no replay
	size := 1
	for _, load := range s.Loads() {
		size += len(load.Attempts)
	}
	for _, t := range s.Timings {
		size += len(t.timings) / timingsPerAttempt
	}
	return size
}

// Sample cuts the runs and totals down to about size attempts in all. Short ones stay
// whole, and the others share what is left evenly.
func (s *Set) Sample(ctx context.Context, size int) *Set {
	spells := sampleOfSpells(s.Spells, size)
	var sizes []int
	for i := range s.Runs {
		sizes = append(sizes, len(s.Runs[i].Attempts))
	}
	for _, t := range s.Totals {
		sizes = append(sizes, t.stated.Requests)
	}
	slices.Sort(sizes)
	var quota int
	for i, n := range sizes {
		quota = size / (len(sizes) - i)
		if n > quota {
			break
		}
		size -= n
	}
	sample := &Set{Timings: s.Timings, Spells: spells}
	for i := range s.Runs {
		sample.Runs = append(sample.Runs, s.Runs[i].window(ctx, max(quota, leastWindow)))
	}
	for _, t := range s.Totals {
		sample.Totals = append(sample.Totals, NewTotal(t.stated, quota))
	}
	return sample
}

// WithoutLargeTotals drops the totals with the most clients until at most size attempts are left,
// or only so many totals. A closed loop cannot be cut below a few requests for each client.
func (s *Set) WithoutLargeTotals(size, least int) *Set {
	small := *s
	small.Totals = slices.Clone(s.Totals)
	for len(small.Totals) > least && small.Size() > size {
		largest := slices.MaxFunc(small.Totals, func(a, b *Total) int { return len(a.Attempts) - len(b.Attempts) })
		small.Totals = slices.DeleteFunc(small.Totals, func(t *Total) bool { return t == largest })
	}
	return &small
}

// WithHits returns a copy of s in which every attempt of a run found that many tokens in the cache.
func (s *Set) WithHits(tokens int) *Set {
	with := *s
	with.Runs = slices.Clone(s.Runs)
	for i := range with.Runs {
		attempts := slices.Clone(with.Runs[i].Attempts)
		for j := range attempts {
			attempts[j].hit = tokens
		}
		with.Runs[i].Attempts = attempts
	}
	return &with
}
