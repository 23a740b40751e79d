package fit

import (
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/internal/cost"
)

// choice is a key with the values worth trying. The first is its default. A choice
// with no settings is one that the evidence cannot show.
type choice struct {
	name     string
	rounds   int // of refitting the costs for each value; few if the key hardly moves them
	settings []setting
	claim    claim
}

// choices are made in this order, each in the light of the best candidate so far.
// To search for another key, add it here and to sameStructure.
var choices = []func(*search) choice{
	(*search).intake, // first, as a front end that is the limit bends every other cost
	(*search).tokenizing,
	(*search).chunkAndOverlap,
	(*search).overlapAlone, // before requestsInPass, which can make up for a wrong overlap
	(*search).scheduler,
	(*search).floor,
	(*search).heldSteps,
	(*search).requestsInPass,
	(*search).slots,
	(*search).poolSize,
	(*search).outputReserve,
	(*search).queueOrder,
	(*search).priorities,
	(*search).routing,
	(*search).abortPoll,
}

// sameStructure reports whether c and other agree on every key that is searched for.
func (c *candidate) sameStructure(other *candidate) bool {
	a, b := &c.d, &other.d
	samePasses := a.Engine == b.Engine && a.Overlap == b.Overlap && a.Prefill == b.Prefill
	sameRoom := a.KV == b.KV && a.HiCache == b.HiCache && a.MaxRunningRequests == b.MaxRunningRequests
	sameOrder := a.SchedulePolicy == b.SchedulePolicy && a.PriorityScheduling == b.PriorityScheduling
	sameFront := a.AbortPoll == b.AbortPoll && a.Router == b.Router
	return c.free == other.free && samePasses && sameRoom && sameOrder && sameFront
}

// over makes a setting of each value.
func over[T any](set func(*candidate, T), values ...T) []setting {
	settings := make([]setting, len(values))
	for i, v := range values {
		settings[i] = func(c *candidate) { set(c, v) }
	}
	return settings
}

func setEngine(c *candidate, name string) { c.d.Engine = name }
func setPriorities(c *candidate, on bool) { c.d.PriorityScheduling = on }
func setSlots(c *candidate, n int)        { c.d.MaxRunningRequests = n }
func setPool(c *candidate, tokens int)    { c.d.KV.DeviceTokens = tokens }

// firstStructures returns guess with each scheduler, each order of the queue and each
// bound on the running requests. Those are tried from the start, since costs fitted
// without them absorb the waiting that they cause.
func (s *search) firstStructures(guess candidate) []candidate {
	const justRoomy = 1.02 // times the most KV that was seen in use
	if s.shape.Answered == 0 || s.shape.FewTotals > 0 {
		return []candidate{guess}
	}
	var bounds []setting
	if s.open("max_running_requests") && s.shape.ShowsDecode() {
		bounds = append(bounds, over(setSlots, s.shape.PeakRunning)...)
	}
	if s.poolOpen() {
		bounds = append(bounds, over(setPool, s.poolOf(justRoomy*float64(s.shape.PeakKV)))...)
	}
	starts := alsoWith([]candidate{guess}, bounds)
	if s.open("engine") {
		starts = alsoWith(starts, over(setEngine, servers.GenericEngine))
	}
	if s.prioritiesOpen() {
		starts = alsoWith(starts, over(setPriorities, true))
	}
	return starts
}

// alsoWith returns the candidates, and then a copy of them with each setting.
func alsoWith(candidates []candidate, settings []setting) []candidate {
	all := slices.Clone(candidates)
	for _, set := range settings {
		for _, c := range candidates {
			set(&c)
			all = append(all, c)
		}
	}
	return all
}

// chunkSizes are those in common use. Zero is the default: the release's on the GPU, if that is known.
var chunkSizes = []int{0, 64, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768}

// leastUsualChunk is the smallest that any release starts with. Only single requests can show a smaller one.
const leastUsualChunk = 2048

// chunkAndOverlap tries the two together, as both say how long an arrival waits for
// passes that are already fixed, and a wrong one of them hides the other.
func (s *search) chunkAndOverlap() choice {
	var settings []setting
	unset := s.best.d
	unset.Prefill.ChunkTokens = 0
	for _, chunk := range chunkSizes {
		if chunk == unset.ChunkTokens() || chunk > 0 && chunk < leastUsualChunk && len(s.Runs) == 0 {
			continue
		}
		for _, overlap := range s.overlaps() {
			settings = append(settings, func(c *candidate) {
				if c.d.Prefill.ChunkTokens != chunk {
					s.spreadOverhead(c)
				}
				c.d.Prefill.ChunkTokens, c.d.Overlap = chunk, overlap
			})
		}
	}
	return choice{"prefill.chunk_tokens", quickRounds, settings, aSetting}
}

// spreadOverhead moves the overhead of c's passes into their tokens, so that
// another chunk size starts near the same speed.
func (s *search) spreadOverhead(c *candidate) {
	if c.free[cost.Pass] && c.free[cost.Token] {
		tokensInPass := min(float64(c.d.ChunkTokens()), s.shape.MeanNew)
		c.Costs[cost.Token] += c.Costs[cost.Pass] / tokensInPass
		c.Costs[cost.Pass] = 0
	}
}

// overlaps returns the values that overlap may have, the default first.
func (s *search) overlaps() []bool {
	switch {
	case !s.open("overlap"):
		return []bool{s.best.d.Overlap}
	case s.best.fixedSlots():
		return []bool{false}
	}
	usual := s.usualOverlap()
	return []bool{usual, !usual}
}

// usualOverlap is what the engine's release does, and false for an unknown engine.
func (s *search) usualOverlap() bool { return !s.open("engine") && s.best.profile().Defaults.Overlap }

// fixedSlots reports whether c's engine has slots that own their KV. Such an engine
// has no pool to run out of, and builds each pass when the last has ended.
func (c *candidate) fixedSlots() bool { return c.profile().HasTrait("fixed_slots") }

func (s *search) overlapAlone() choice {
	if s.open("prefill.chunk_tokens") || len(s.overlaps()) == 1 {
		return choice{}
	}
	set := func(c *candidate, on bool) { c.d.Overlap = on }
	return choice{"overlap", quickRounds, over(set, s.overlaps()...), aSetting}
}

// scheduler chooses between the default engine's passes, which put prefill before
// decode, and the generic one's, which mix them.
func (s *search) scheduler() choice {
	return choice{"engine", quickRounds, over(setEngine, "", servers.GenericEngine), aSetting}
}

func (s *search) requestsInPass() choice {
	if len(s.Runs) == 0 || !s.mayTake("prefill.max_requests") {
		return choice{}
	}
	set := func(c *candidate, n int) { c.d.Prefill.MaxRequests = n }
	return choice{"prefill.max_requests", quickRounds, over(set, 0, 1), aSetting}
}

// mayTake reports whether the engine has a flag for a key, or is not known well enough to tell.
func (s *search) mayTake(key string) bool {
	return s.open("engine") || !s.best.knownEngine() || s.best.profile().Takes(key)
}

// slots tries values near the most requests seen decoding. A few more may have
// held a slot while they were prefilled. On a known GPU the default is the release's.
func (s *search) slots() choice {
	if !s.shape.ShowsDecode() {
		return choice{}
	}
	n := s.shape.PeakRunning
	usual := slices.DeleteFunc(s.best.d.UsualSlots(), func(slots int) bool { return slots < n-1 })
	counts := append([]int{0, max(n-1, 1), n, n + 1, n + 2}, usual...)
	if s.best.d.GPU != "" && len(usual) > 0 {
		counts[0] = usual[0]
	}
	return choice{"max_running_requests", oneRound, over(setSlots, counts...), aBound}
}

// poolSize tries a coarse grid round the most KV that was seen in use, and a fine
// one round the best size so far. The coarse one reaches far up, as a scheduler may keep much of
// its pool free for output, and far down, as prompts may have shared a prefix unseen.
func (s *search) poolSize() choice {
	if !s.poolOpen() || s.best.d.KV.DeviceTokens == 0 && !s.missesWaits() {
		return choice{}
	}
	const (
		coarseFrom, coarseTo, coarseRatio = 0.7, 1.6, 1.025
		fineFrom, fineTo, fineStep        = 0.985, 1.016, 0.005
	)
	sizes := []int{0}
	for factor := coarseFrom; factor < coarseTo; factor *= coarseRatio {
		sizes = append(sizes, s.poolOf(factor*float64(s.shape.PeakKV)))
	}
	if best := float64(s.best.d.KV.DeviceTokens); best > 0 {
		for factor := fineFrom; factor < fineTo; factor += fineStep {
			sizes = append(sizes, s.poolOf(math.Round(factor*best)))
		}
	}
	return choice{"kv.device_tokens", noRounds, over(setPool, sizes...), aBound}
}

func (s *search) poolOpen() bool {
	return s.open("kv.device_tokens") && s.shape.ShowsBatching() && !s.best.fixedSlots()
}

// poolOf is a pool of so many tokens, or the least that holds every prompt.
func (s *search) poolOf(tokens float64) int { return max(int(tokens), s.shape.Longest+1) }

// outputReserves starts with the engine's own rule. Candidates share the pointers.
var outputReserves = []*float64{nil, new(0.0), new(0.1), new(0.2), new(0.35), new(0.5), new(0.7), new(1.0)}

func (s *search) outputReserve() choice {
	pool := s.best.d.KV.DeviceTokens
	if halfFull := pool > 0 && 2*s.shape.PeakKV > pool; !halfFull || !s.mayTake("kv.conservativeness") {
		return choice{}
	}
	set := func(c *candidate, share *float64) { c.d.KV.OutputReserve = share }
	return choice{"kv.output_reserve", oneRound, over(set, outputReserves...), aSetting}
}

func (s *search) queueOrder() choice {
	const key = "schedule_policy"
	if !s.shape.Shares || !s.best.profile().Takes(key) {
		return choice{}
	}
	set := func(c *candidate, policy string) { c.d.SchedulePolicy = policy }
	return choice{key, oneRound, over(set, "", "lpm"), aSetting}
}

// priorities finds whether the server heeded them. Not every engine says.
func (s *search) priorities() choice {
	if !s.prioritiesOpen() {
		return choice{}
	}
	return choice{"priority_scheduling", quickRounds, over(setPriorities, false, true), aSetting}
}

func (s *search) prioritiesOpen() bool {
	return s.open("priority_scheduling") && s.shape.Prioritized && s.best.profile().Wire.Priority
}

// routing tries the policies of a router that was recognised. None says which it uses.
func (s *search) routing() choice {
	const key = "router.policy"
	router, known := servers.Find(s.best.d.Router.Kind, s.best.d.Router.Version)
	if !known || !router.Takes(key) || s.best.d.Replicas <= 1 {
		return choice{}
	}
	set := func(c *candidate, policy string) { c.d.Router.Policy = policy }
	return choice{key, quickRounds, over(set, "", "round_robin", "least_loaded", "cache_aware"), aSetting}
}

// abortPoll tries a server that notices a hang-up at once, soon, as the default
// engine does, and never.
func (s *search) abortPoll() choice {
	if s.shape.Abandoned == 0 {
		return choice{}
	}
	usual := servers.Engine(servers.DefaultEngine, "").Defaults.AbortPoll
	set := func(c *candidate, poll time.Duration) { c.d.AbortPoll = poll }
	return choice{"abort_poll", quickRounds, over(set, 0, time.Second, usual, time.Hour), aSetting}
}
