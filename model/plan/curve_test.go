package plan

import (
	"container/list"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

// plainLRU is the obvious cache, one token an entry and one size at a time.
func plainLRU(prompts [][]scenarios.Segment, size int) (hits int64) {
	type token struct {
		segment uint64
		offset  int
	}
	order, held := list.New(), map[token]*list.Element{}
	for _, prompt := range prompts {
		var tokens []token
		for _, seg := range prompt {
			for i := range seg.Tokens {
				tokens = append(tokens, token{seg.ID, i})
			}
		}
		for _, tok := range tokens {
			if held[tok] == nil {
				break
			}
			hits++
		}
		for i := len(tokens) - 1; i >= 0; i-- {
			if e := held[tokens[i]]; e != nil {
				order.MoveToFront(e)
			} else {
				held[tokens[i]] = order.PushFront(tokens[i])
			}
		}
		for order.Len() > size {
			delete(held, order.Remove(order.Back()).(token))
		}
	}
	return hits
}

func TestStackEqualsPlainLRU(t *testing.T) {
	for seed := range uint64(10) {
		rng := rand.New(rand.NewPCG(seed, 1))
		stack := lruStack{owner: map[uint64]int32{}}
		prompts, id := [][]scenarios.Segment{nil}, uint64(0)
		for range 150 {
			earlier := prompts[rng.IntN(len(prompts))]
			prompt := append([]scenarios.Segment{}, earlier[:rng.IntN(len(earlier)+1)]...)
			for range rng.IntN(4) {
				id++
				prompt = append(prompt, scenarios.Segment{ID: id, Tokens: 1 + rng.IntN(9)})
			}
			tokens := 0
			for _, seg := range prompt {
				tokens += seg.Tokens
			}
			prompts = append(prompts, prompt)
			stack.touch(prompt, tokens, true)
		}
		r := stack.reuse()
		for _, size := range []int{0, 1, 17, 100, 400, 5000} {
			if got, want := r.hits(int64(size)), plainLRU(prompts, size); got != want {
				t.Errorf("seed %d, size %d: %d hits, want %d", seed, size, got, want)
			}
		}
	}
}

func TestHitRates(t *testing.T) {
	s, d := load(t, shared, "colocated", "streams.0.arrivals.duration=10h", "warmup=1h")
	c, err := HitRates(t.Context(), s, d, []int{0, 105_000, math.MaxInt})
	if err != nil {
		t.Fatal(err)
	}
	// Room for 10 of 40 equally likely prefixes, a little less for the private tokens between them.
	const prefixShare = 10000.0 / 10500
	for i, want := range []float64{0, prefixShare / 4, prefixShare} {
		if got := c.Points[i].HitRate; math.Abs(got-want) > 0.015 {
			t.Errorf("hit rate at %d tokens = %v, want %v", c.Points[i].Tokens, got, want)
		}
	}
	if p := c.Points[1]; p.SizeGB != 8.602 || p.HostGB != 34.406 {
		t.Errorf("point = %+v", p)
	}
	if c.KneeTokens < 380_000 || c.KneeTokens > c.FullTokens {
		t.Errorf("knee = %d, full = %d", c.KneeTokens, c.FullTokens)
	}
}

func TestHitRatesOfATimedClosedLoopEnd(t *testing.T) {
	s, _ := load(t, shared, "", "streams.0.arrivals={concurrency: 4, duration: 5m}")
	c, err := HitRates(t.Context(), s, new(model.Deployment), nil)
	if err != nil || c.Requests != 4*300 || c.Points[len(c.Points)-1].HitRate != c.MaxHitRate {
		t.Errorf("%+v, %v", c, err)
	}
}
