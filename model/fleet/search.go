package fleet

import (
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/search"
)

const (
	// A search of a large fleet moves in steps of about a hundredth of it.
	finest = 100
	// mostRounds bounds the tries at other settings. Each takes at least one replica away.
	mostRounds = 4

	// These are how far off a first guess may be, as shares of it.
	roughGuess, closeGuess = 0.08, 0.02
)

// fleet is a layout with a size and settings.
type fleet struct {
	*layout
	bench *bench
	// d holds the SLO on the bench, without its spares. It is nil if no size does.
	d *deploy.Deployment
	// ample has the settings that made d small, of which d may have given some back.
	ample *deploy.Deployment
	// asItIs keeps the present settings.
	asItIs bool
}

// novelty is how much a fleet asks that has not been run before. An estimate counts most.
func (f *fleet) novelty() int {
	const ofEstimate, ofLayout = 100, 10
	n := len(f.panel().Changes(f.d)) + ofLayout*(len(f.sets)-len(f.varied)+len(f.apart))
	if f.d.Fit.EstimatedFrom != "" {
		n += ofEstimate
	}
	return n
}

func (f *fleet) scalable() bool { return len(sizesOf(f.d)) == 1 }

// panel has the settings of the layout, less what does nothing or stops a server from starting.
func (f *fleet) panel() *lever.Panel {
	present := lever.Enforced(f.tier.Simulable())
	if !f.tier.Starts() {
		present = f.tier.With(present, 0)
	}
	present.Scaling = nil
	for _, tenant := range f.base.Tenants {
		lever.SetPool(present, tenant.Stream, 0)
	}
	return &lever.Panel{Present: present, Workload: f.bench.Workload}
}

// search finds the smallest fleet of a layout. If that is the present layout, it also finds the smallest that keeps
// the present settings.
func (z *sizer) search(l *layout) []*fleet {
	tuned := &fleet{layout: l, bench: z.sample}
	fleets := []*fleet{tuned}
	tuned.d = tuned.shrink(tuned.least(z.promising(tuned), tuned.bench.likely, roughGuess))
	if z.inPresentMode(l) && len(l.apart) == 0 && (len(l.varied) == 0 || tuned.d == nil) {
		plain := &fleet{layout: l, bench: z.sample, asItIs: true}
		start := plain.apportioned(plain.panel().Present)
		if tuned.d != nil {
			start = withSizes(start, sizesOf(tuned.d))
		}
		plain.d = plain.shrink(plain.least(start, plain.bench.likely, roughGuess))
		if plain.d != nil && (tuned.d == nil || z.costOf(plain) < z.costOf(tuned)) {
			tuned.d = plain.d
		}
		fleets = append(fleets, plain)
	}
	for round := 0; round < mostRounds && tuned.d != nil && z.improve(tuned); round++ {
	}
	return fleets
}

// apportioned is d with pools of about the sizes that the load needs.
func (f *fleet) apportioned(d *deploy.Deployment) *deploy.Deployment {
	b, one := f.bench, withSizes(d, slices.Repeat([]int{1}, len(sizesOf(d))))
	if d.Mode == deploy.PD {
		// With so many on the other side, only this one is short.
		const plenty = 1000
		need := func(sizes ...int) int {
			perSecond := b.Measure(withSizes(one, sizes)).Capacity * likelyUtilisation
			return int(min(math.Ceil(b.traffic.demand()*b.users/perSecond), float64(d.MostReplicas())))
		}
		return withSizes(d, []int{max(need(1, plenty), 2), need(plenty, 1)})
	}
	// With one replica, a routing policy would count as no change.
	replicas, shared := b.guess(one), 1.0
	c := d.Clone()
	for _, stream := range f.apart {
		lever.SetPool(c, stream, int(math.Ceil(float64(replicas)*b.traffic.shares[stream])))
		shared -= b.traffic.shares[stream]
	}
	sizes := sizesOf(c)
	sizes[0] = max(int(math.Ceil(float64(replicas)*shared)), 2)
	return withSizes(c, sizes)
}

// least is the smallest fleet in the proportions of d that is good, or nil. The size of d is the first guess.
func (f *fleet) least(d *deploy.Deployment, good func(*deploy.Deployment) bool, offBy float64) *deploy.Deployment {
	guess, fewest := total(d), len(sizesOf(d))
	// More replicas than requests would stand idle.
	most := min(d.MostReplicas()-fewest*f.bench.survive, fewest*int(f.bench.Size+1))
	grain := max(guess/finest, 1)
	steps := search.Span{
		Low: (fewest + grain - 1) / grain, High: most / grain, Guess: guess / grain,
		Step: int(math.Round(offBy * float64(guess) / float64(grain))),
	}
	n := steps.Smallest(func(n int) bool { return good(withTotal(d, n*grain)) })
	if n > steps.High {
		return nil
	}
	return withTotal(d, n*grain)
}

// shrink takes from each pool in turn what it can spare. In PD mode, one more on a side may spare two on the other.
func (f *fleet) shrink(d *deploy.Deployment) *deploy.Deployment {
	if d == nil || len(sizesOf(d)) == 1 {
		return d
	}
	for pool := range sizesOf(d) {
		d = f.shrinkPool(d, pool)
	}
	for pool := 0; pool < 2 && d.Mode == deploy.PD; pool++ {
		traded := sizesOf(d)
		traded[pool], traded[1-pool] = traded[pool]+1, traded[1-pool]-2
		if traded[1-pool] > 0 && withSizes(d, traded).GPUs() < d.GPUs() && f.bench.likely(withSizes(d, traded)) {
			d = f.shrinkPool(withSizes(d, traded), 1-pool)
		}
	}
	return d
}

// shrinkPool takes a fleet that is likely to hold.
func (f *fleet) shrinkPool(d *deploy.Deployment, pool int) *deploy.Deployment {
	with := func(n int) *deploy.Deployment {
		sizes := sizesOf(d)
		sizes[pool] = n
		return withSizes(d, sizes)
	}
	now := sizesOf(d)[pool]
	fewer := search.Span{Low: 1, High: now - 1, Guess: now - 1, Step: now / 8}
	return with(fewer.Smallest(func(n int) bool { return f.bench.likely(with(n)) }))
}

// improve looks for other settings with which one replica fewer will do, and reports whether it found any.
func (z *sizer) improve(f *fleet) bool {
	sizes := sizesOf(f.d)
	pool := slices.Index(sizes, slices.Max(sizes))
	if f.d.Mode == deploy.PD {
		pool = 0 // routes and caches act on prefill
	}
	if sizes[pool]--; sizes[pool] == 0 {
		return false
	}
	others := z.alternatives(f, withSizes(f.d, sizes))
	will := make([]bool, len(others))
	parallel.For(len(others), func(i int) { will[i] = f.bench.likely(others[i]) })
	i := slices.Index(will, true)
	if i >= 0 {
		f.d = f.shrink(f.shrinkPool(others[i], pool))
	}
	return i >= 0
}

// settle gives a fleet the size that holds with margin, takes back the changes that this can do without, and bounds
// its queues.
func (z *sizer) settle(f *fleet) {
	if f.ample, f.d = f.d, f.least(f.d, f.bench.holds, closeGuess); f.d == nil {
		return
	}
	// Where luck or a route decides, a size may fail between two that hold.
	for total(f.d)-2 >= len(sizesOf(f.d)) && total(f.d) < finest && f.bench.holds(withTotal(f.ample, total(f.d)-2)) {
		f.d = f.least(withTotal(f.ample, total(f.d)-2), f.bench.holds, closeGuess)
	}
	if f.asItIs {
		return
	}
	f.simplify()
	f.d = f.least(f.d, f.bench.holds, closeGuess)
	if !z.pinsLimits() {
		f.guard()
	}
}

// scaleUp guesses the size of a fleet for the whole scenario from its size on the sample. A fleet needs a part in
// proportion to its users, and a part for their luck that grows with the root. So a far smaller sample is first
// repeated at a tenth of the users, which tells the two apart.
func (z *sizer) scaleUp(f *fleet) (replicas, offBy float64) {
	const tenth, mostEconomy = 0.1, 0.9
	few := z.sample.users
	perFew := (float64(total(f.d)) - 0.5) / few
	if few > tenth/2 {
		return math.Ceil(perFew), roughGuess
	}
	middle := &fleet{layout: f.layout, bench: z.grown(z.whole, tenth)}
	d := middle.least(withTotal(f.d, min(int(perFew*tenth)+1, f.d.MostReplicas())), middle.bench.likely, roughGuess)
	if d == nil {
		return perFew, roughGuess
	}
	perTenth := (float64(total(d)) - 0.5) / tenth
	luck := max(perFew-perTenth, 0) / (1/math.Sqrt(few) - 1/math.Sqrt(tenth))
	return max(perTenth-luck*(1/math.Sqrt(tenth)-1), mostEconomy*perTenth), closeGuess
}

// confirmWhole moves a fleet from the sample to the whole scenario.
func (z *sizer) confirmWhole(f *fleet) {
	guess, offBy := z.scaleUp(f)
	whole := z.whole
	f.bench = whole
	if f.d = f.least(withTotal(f.d, min(int(guess), f.d.MostReplicas())), whole.likely, offBy); f.d == nil {
		return
	}
	grain := max(total(f.d)/finest, 1)
	more := search.Span{High: (f.d.MostReplicas() - total(f.d)) / grain}
	with := func(steps int) *deploy.Deployment { return withTotal(f.d, total(f.d)+steps*grain) }
	if steps := more.Smallest(func(steps int) bool { return whole.holds(with(steps)) }); steps <= more.High {
		f.d = with(steps)
	} else {
		f.d = nil
	}
}

// decided finds the target that the next smaller fleet misses, and a clause on it. They are empty if none is smaller.
func (f *fleet) decided() (miss *evaluate.Miss, clause string) {
	fewer := total(f.d) - max(total(f.d)/finest, 1)
	if fewer < len(sizesOf(f.d)) {
		return nil, ""
	}
	p := f.bench.of(withTotal(f.d, fewer)).proof()
	if p.Holds {
		return nil, ""
	}
	score, whole := p.own, f.bench.Size <= wholeUpTo
	if p.Failed.Draw != evaluate.Own || whole && score.Summary.Requests == 0 {
		p.Failed.Whole = whole
		score = f.bench.Undergo(p.on, p.Failed)
	}
	if !score.Verdict.Missed() {
		return nil, ""
	}
	if p.Failed.ExcusesLost {
		clause = "after the loss "
	}
	if p.Failed.Draw != evaluate.Own {
		clause += "over one run in ten misses: in one, "
	}
	return &evaluate.Misses(score.Verdict)[0],
		clause + evaluate.DescribeMiss(evaluate.Missed(score.Verdict)[0], &score.Summary)
}
