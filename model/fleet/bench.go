package fleet

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// While it searches, a fleet meets as many draws as roughBudget requests pay for.
	roughBudget    = 4000
	mostRoughDraws = 4

	// A fleet that misses the SLO is still run to the end, for its figures, on up to so many requests.
	wholeUpTo = 5 * sampleRequests

	// likelyUtilisation is about where queues start to break an SLO.
	likelyUtilisation = 0.7
)

// bench is a scenario on which fleets are judged. A fleet here is the part that must hold the SLO by itself: the
// spares for those that may be lost come on top.
type bench struct {
	*evaluate.Workload
	traffic *traffic
	// users is its growth over that of the scenario that was asked about.
	users   float64
	survive int
	// careless asks only that the scenario's own draw passes.
	careless bool

	mu    sync.Mutex
	tried map[string]*trial
}

// trial is what a fleet has met. Each part simulates once.
type trial struct {
	own    func() evaluate.Score
	likely func() bool
	proof  func() proof
}

// proof is whether a fleet holds with margin, and if not, the fleet that failed and its own draw.
type proof struct {
	evaluate.Proof
	on  *deploy.Deployment
	own evaluate.Score
}

func (z *sizer) newBench(s *scenarios.Scenario, requests float64) *bench {
	w := z.traffic.means
	w.Scenario, w.Size = s, max(requests, 1)
	b := &bench{Workload: &w, traffic: z.traffic, users: 1, survive: z.Survive, tried: map[string]*trial{}}
	if z.whole != nil {
		b.users, b.careless = growthOf(s)/growthOf(z.whole.Scenario), z.whole.careless
	}
	return b
}

// grown is b for so many times its users.
func (z *sizer) grown(b *bench, times float64) *bench {
	return z.newBench(atGrowth(b.Scenario, growthOf(b.Scenario)*times), b.Size*times)
}

func (b *bench) withoutMargin() *bench {
	return &bench{
		Workload: b.Workload, traffic: b.traffic, users: b.users, survive: b.survive, careless: true,
		tried: map[string]*trial{},
	}
}

func (b *bench) of(d *deploy.Deployment) *trial {
	settings, _ := d.MarshalJSON()
	b.mu.Lock()
	defer b.mu.Unlock()
	t, known := b.tried[string(settings)]
	if !known {
		t = &trial{
			own:    sync.OnceValue(func() evaluate.Score { return b.Undergo(d, evaluate.Ordeal{}) }),
			likely: sync.OnceValue(func() bool { return b.isLikely(d) }),
			proof:  sync.OnceValue(func() proof { return b.prove(d) }),
		}
		b.tried[string(settings)] = t
	}
	return t
}

// likely is the quick test that a search goes by, and holds the one that an option must pass.
func (b *bench) likely(d *deploy.Deployment) bool { return b.of(d).likely() }
func (b *bench) holds(d *deploy.Deployment) bool  { return b.of(d).proof().Holds }

func (b *bench) passes(s evaluate.Score) bool {
	isWhole := b.users == 1 && b.Size == b.traffic.requests
	return s.Summary.Requests > 0 && !s.Verdict.Missed() && (!isWhole || b.Satisfied(s.Verdict))
}

func isCertain(d *deploy.Deployment) bool { return d.Fit == deploy.FitInfo{} }

func (b *bench) isLikely(d *deploy.Deployment) bool {
	first := 1
	if b.careless || isCertain(d) {
		if !b.passes(b.of(d).own()) {
			return false
		}
		first++
	}
	for draw := first; draw <= b.Draws(roughBudget, mostRoughDraws) && !b.careless; draw++ {
		if !b.passes(b.Undergo(d, evaluate.Ordeal{Draw: draw, Setup: sim.Setup{Slow: true}})) {
			return false
		}
	}
	return true
}

// prove holds d to the SLO, and then d with its spares as they are lost.
func (b *bench) prove(d *deploy.Deployment) proof {
	p := b.proveUnder(d, b.of(d).own(), evaluate.Undisturbed)
	if !p.Holds || b.survive == 0 {
		return p
	}
	full := b.withSpares(d)
	if own := b.of(full).own(); !b.passes(own) {
		return proof{on: full, own: own}
	}
	failing := full.Clone()
	failing.Scaling = []deploy.Resize{{At: b.peak(), Replicas: d.Replicas, Fail: true}}
	if d.Mode == deploy.PD {
		failing.Scaling[0].DecodeReplicas = d.Decode.Replicas
	}
	losing := func() sim.Setup { return sim.Setup{ExcusesLost: true} }
	return b.proveUnder(failing, b.Undergo(failing, evaluate.Ordeal{Setup: losing()}), losing)
}

func (b *bench) proveUnder(d *deploy.Deployment, own evaluate.Score, setup func() sim.Setup) proof {
	if passes := b.passes(own); !passes || b.careless {
		return proof{evaluate.Proof{Holds: passes, Failed: evaluate.Ordeal{Setup: setup()}}, d, own}
	}
	doubted := sim.FarFromEvidence(d, own.Result)
	return proof{b.Confirm(doubted, setup), doubted, own}
}

// peak is when replicas are lost: as the busiest stretch begins, or else as soon as requests count.
func (b *bench) peak() time.Duration {
	return max(b.traffic.busiest(b.traffic.peakLength()), b.Scenario.Warmup)
}

func (b *bench) withSpares(d *deploy.Deployment) *deploy.Deployment { return plus(d, b.survive) }

// guess is the replicas of d that the load needs, by a sum.
func (b *bench) guess(d *deploy.Deployment) int {
	each := b.Measure(d).Capacity / float64(total(d))
	return int(min(math.Ceil(b.traffic.demand()*b.users/each/likelyUtilisation), float64(d.MostReplicas())))
}

// pools points to the number of replicas in each pool of d: the shared one, the decode side, and those of streams.
func pools(d *deploy.Deployment) []*int {
	counts := []*int{&d.Replicas}
	if d.Mode == deploy.PD {
		d.Decode.Replicas = cmp.Or(d.Decode.Replicas, d.Replicas, 1)
		counts = append(counts, &d.Decode.Replicas)
	}
	for i := range d.Tenants {
		if d.Tenants[i].Replicas > 0 {
			counts = append(counts, &d.Tenants[i].Replicas)
		}
	}
	return counts
}

func sizesOf(d *deploy.Deployment) (sizes []int) {
	for _, n := range pools(d.Clone()) {
		sizes = append(sizes, max(*n, 1))
	}
	return sizes
}

func total(d *deploy.Deployment) (replicas int) {
	for _, n := range sizesOf(d) {
		replicas += n
	}
	return replicas
}

// withSizes is d with pools of those sizes, and with what its replicas share in proportion.
func withSizes(d *deploy.Deployment, sizes []int) *deploy.Deployment {
	c := evaluate.Resized(d, sizes[0])
	for i, n := range pools(c) {
		*n = sizes[i]
	}
	return c
}

// plus is d with so many more in each pool.
func plus(d *deploy.Deployment, more int) *deploy.Deployment {
	sizes := sizesOf(d)
	for i := range sizes {
		sizes[i] += more
	}
	return withSizes(d, sizes)
}

// withTotal is d with so many replicas, shared among its pools as they are now. No pool is left empty.
func withTotal(d *deploy.Deployment, replicas int) *deploy.Deployment {
	now := sizesOf(d)
	sizes := slices.Repeat([]int{1}, len(now))
	for range replicas - len(sizes) {
		shortest := 0
		for i := range sizes {
			if sizes[i]*now[shortest] < sizes[shortest]*now[i] {
				shortest = i
			}
		}
		sizes[shortest]++
	}
	return withSizes(d, sizes)
}
