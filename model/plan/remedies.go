package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/search"
)

const (
	// maxReplicas bounds a remedy. A larger fleet is a question for size.
	maxReplicas = 1024

	// The factors by which a speed or a pool may grow.
	leastGrowth = 1.01
	mostGrowth  = 1000
)

// What may be short.
const (
	shortPrefill = "prefill"
	shortDecode  = "decode"
	shortSlots   = "slots"
	shortKV      = "kv"
)

var shortPhrases = map[string]string{
	shortPrefill: "Prefill is short", shortDecode: "Decode is short",
	shortSlots: "Slots are short", shortKV: "KV is short",
}

// remedies finds, for each thing that a server can have more of, the least that meets the whole SLO. Each carries
// the settings with which it did, so a plan that starts from it has a candidate that passes.
func (f *findings) remedies(a *Advice) []Remedy {
	short := a.Headroom.Bottleneck
	ways := []func() (Remedy, bool){func() (Remedy, bool) { return f.moreReplicas(short) }, f.fasterPrefill}
	switch short {
	case shortSlots:
		ways = append(ways, f.moreSlots)
	case shortKV:
		ways = append(ways, f.moreKV)
	}
	if lever.HasDecodeCost(f.given) && (short != shortPrefill || f.Targets.OnDecode()) {
		ways = append(ways, f.fasterDecode)
	}
	ways = append(ways, func() (Remedy, bool) { return f.lessLoad(a) })

	found := make([]Remedy, len(ways))
	parallel.For(len(ways), func(i int) {
		if remedy, works := ways[i](); works {
			remedy.Message = shortPhrases[remedy.Short] + ": " + remedy.Message
			found[i] = remedy
		}
	})
	return slices.DeleteFunc(found, func(r Remedy) bool { return r == Remedy{} })
}

func (f *findings) satisfies(s evaluate.Score) bool {
	return missesNothing(s) && f.Satisfied(s.Verdict)
}

// meeting returns d if it meets the SLO, or else d with no limits if that does, or else nil.
func (f *findings) meeting(d *deploy.Deployment) *deploy.Deployment {
	if f.holds(f.Scenario, d, f.satisfies) {
		return d
	}
	if open := f.Lift(d); !lever.IsOpen(d) && f.holds(f.Scenario, open, f.satisfies) {
		return open
	}
	return nil
}

// least finds the smallest amount at which with meets the SLO. It looks at the largest first, which spares the search
// where this is not what is short.
func (f *findings) least(amounts search.Span, with func(int) *deploy.Deployment) (int, *deploy.Deployment) {
	if amounts.Low > amounts.High {
		return 0, nil
	}
	smallest := f.meeting(with(amounts.High))
	if smallest == nil {
		return 0, nil
	}
	amounts.High--
	n := amounts.Smallest(func(n int) bool {
		d := f.meeting(with(n))
		smallest = cmp.Or(d, smallest) // each success is smaller than the one before
		return d != nil
	})
	return n, smallest
}

// leastMultiple is least over the round numbers above now.
func (f *findings) leastMultiple(now float64, with func(float64) *deploy.Deployment) (float64, *deploy.Deployment) {
	most := float64(mostGrowth)
	if f.HasClosedLoop() { // a faster server is sent more
		most = min(most, maxLoadRequests/f.Size)
	}
	amounts := search.Span{
		Low: search.RoundIndex(now * leastGrowth), High: search.RoundIndex(now * most),
		Guess: search.RoundIndex(now * f.shortfall()), Step: 4 * roundStep,
	}
	i, d := f.least(amounts, func(i int) *deploy.Deployment { return with(search.RoundValue(i)) })
	return search.RoundValue(i), d
}

// shortfall guesses how many times the capacity is needed: 1/g, if a share g of the requests is served in time.
func (f *findings) shortfall() float64 {
	return min(1/max(f.winner.Goodput(ownDraws), 1/f.Size), mostGrowth)
}

func (f *findings) overrides(d *deploy.Deployment, more ...string) Overrides {
	return overridesOf(append(more, deploy.Diff(f.given, d)...))
}

func (f *findings) moreReplicas(short string) (Remedy, bool) {
	now, decodeNow := max(1, f.given.Replicas), decodeReplicas(f.given)
	// Both sides grow in proportion, and neither may pass a deployment's limits.
	most := min(maxReplicas, f.given.MostReplicas()) * now / max(now, decodeNow)
	guess := int(float64(now) * f.shortfall())
	n, d := f.least(search.Span{Low: now + 1, High: most, Guess: guess, Step: guess / 8},
		func(n int) *deploy.Deployment { return evaluate.Resized(f.winner.Deployment, n) })
	switch {
	case d == nil:
		return Remedy{}, false
	case f.isPD() && lever.HasDecodeCost(d):
		return f.fewerOnEachSide(d), true
	}
	noun := "replicas"
	if f.isPD() {
		noun = "servers on each side"
	}
	message := fmt.Sprintf("%d %s in place of %d", n, noun, now)
	return Remedy{Key: "replicas", Value: float64(n), Short: short, Message: message, Set: f.overrides(d)}, true
}

func decodeReplicas(d *deploy.Deployment) int { return cmp.Or(d.Decode.Replicas, d.Replicas, 1) }

// fewerOnEachSide takes a PD fleet that meets the SLO, and gives back the servers of the side that was not short.
func (f *findings) fewerOnEachSide(d *deploy.Deployment) Remedy {
	prefillNow, decodeNow := max(1, f.given.Replicas), decodeReplicas(f.given)
	sized := func(prefill, decode int) *deploy.Deployment {
		c := d.Clone()
		c.Replicas, c.Decode.Replicas = prefill, decode
		return c
	}
	prefill, decode := d.Replicas, decodeReplicas(d)
	if n, fewer := f.least(search.Span{Low: prefillNow, High: prefill},
		func(n int) *deploy.Deployment { return sized(n, decode) }); fewer != nil {
		prefill, d = n, fewer
	}
	if n, fewer := f.least(search.Span{Low: decodeNow, High: decode},
		func(n int) *deploy.Deployment { return sized(prefill, n) }); fewer != nil {
		decode, d = n, fewer
	}

	morePrefill := fmt.Sprintf("%d prefill servers in place of %d", prefill, prefillNow)
	moreDecode := fmt.Sprintf("%d decode servers in place of %d", decode, decodeNow)
	r := Remedy{Key: "replicas", Value: float64(prefill), Short: shortPrefill, Message: morePrefill}
	r.Set = f.overrides(d)
	// The side that grows more is the one that is short.
	if decode*prefillNow > prefill*decodeNow {
		r.Key, r.Value, r.Short, r.Message = "decode.replicas", float64(decode), shortDecode, moreDecode
	}
	if prefill > prefillNow && decode > decodeNow {
		r.Message = morePrefill + ", and " + moreDecode
	}
	return r
}

// quickened is the winner for a server that drains its queues so many times faster, and so may hold as many more.
func (f *findings) quickened(factor float64) *deploy.Deployment {
	d := f.winner.Clone()
	r := &d.Router
	for _, limit := range []*int{
		&d.MaxQueuedRequests, &d.MaxQueuedTokens,
		&r.MaxConcurrentRequests, &r.QueueSize, &r.PrefillMaxInflight, &r.PrefillQueueSize,
	} {
		*limit = int(min(float64(*limit)*factor, math.MaxInt32))
	}
	return d
}

func (f *findings) fasterPrefill() (Remedy, bool) {
	now := f.given.Prefill.TokensPerS
	rate, d := f.leastMultiple(now, func(rate float64) *deploy.Deployment {
		d := f.quickened(rate / now)
		d.Prefill.TokensPerS = rate
		return d
	})
	if d == nil {
		return Remedy{}, false
	}
	message := fmt.Sprintf("%s tok/s, %s times the present %s",
		units.Count(int64(math.Round(rate))), plainNumber(round(rate/now, 1)), units.Count(int64(math.Round(now))))
	return Remedy{
		Key: "prefill.tokens_per_s", Value: rate, Short: shortPrefill, Message: message, Set: f.overrides(d),
	}, true
}

func (f *findings) fasterDecode() (Remedy, bool) {
	factor, d := f.leastMultiple(1, func(factor float64) *deploy.Deployment {
		d := f.quickened(factor)
		step := &d.Decode
		for _, cost := range []*time.Duration{&step.Step, &step.PerRootRequest, &step.PerRequest, &step.Per1KTokens} {
			*cost = time.Duration(float64(*cost) / factor).Truncate(time.Microsecond)
		}
		return d
	})
	if d == nil {
		return Remedy{}, false
	}
	return Remedy{
		Key: "decode.step", Value: d.Decode.Step.Seconds(), Short: shortDecode,
		Message: "steps that are " + plainNumber(factor) + " times as fast", Set: f.overrides(d),
	}, true
}

func (f *findings) moreSlots() (Remedy, bool) {
	slots, now := f.SlotLimit(f.winner.Deployment), float64(lever.SlotsOf(f.winner.Deployment))
	n, d := f.leastMultiple(now, func(n float64) *deploy.Deployment {
		return slots.With(f.quickened(n/now), math.Ceil(n))
	})
	if d == nil {
		return Remedy{}, false
	}
	n = math.Ceil(n)
	message := fmt.Sprintf("%s in place of %s, if the server holds that batch at the cost given",
		units.Count(int(n)), units.Count(lever.SlotsOf(f.given)))
	return Remedy{Key: slots.Key, Value: n, Short: shortSlots, Message: message, Set: f.overrides(d)}, true
}

func (f *findings) moreKV() (Remedy, bool) {
	key, pool := "kv.device_tokens", func(d *deploy.Deployment) *int { return &d.KV.DeviceTokens }
	if f.isPD() && f.given.Decode.DeviceTokens > 0 {
		key, pool = "decode.device_tokens", func(d *deploy.Deployment) *int { return &d.Decode.DeviceTokens }
	}
	now := float64(*pool(f.given))
	tokens, d := f.leastMultiple(now, func(tokens float64) *deploy.Deployment {
		d := f.quickened(tokens / now)
		*pool(d) = int(min(tokens, math.MaxInt32))
		return d
	})
	if d == nil {
		return Remedy{}, false
	}
	message := fmt.Sprintf("a pool of %s tokens in place of %s", units.Count(int(tokens)), units.Count(int(now)))
	return Remedy{Key: key, Value: tokens, Short: shortKV, Message: message, Set: f.overrides(d)}, true
}

// lessLoad is the highest load at which the advised or the present settings miss nothing. So little may be left that
// a target cannot be measured, and it is then no remedy.
func (f *findings) lessLoad(a *Advice) (Remedy, bool) {
	load, d := a.Headroom.MaxLoad, f.winner.Deployment
	if a.CurrentHeadroom.MaxLoad > load {
		load, d = a.CurrentHeadroom.MaxLoad, f.Present
	}
	now := evaluate.Load(f.Scenario)
	if load == 0 || load >= now || !f.satisfies(f.Try(evaluate.AtLoad(f.Scenario, load), d, evaluate.Own)) {
		return Remedy{}, false
	}
	return Remedy{
		Key: "load", Value: load, Short: a.Headroom.Bottleneck,
		Message: units.Share(load/now) + " of this load", Set: f.overrides(d, "load="+plainNumber(load)),
	}, true
}
