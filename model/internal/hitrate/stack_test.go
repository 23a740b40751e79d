package hitrate

import (
	"container/list"
	"math/rand/v2"
	"testing"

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
		stack := newStack()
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
		r, err := stack.reuse(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for _, size := range []int{0, 1, 17, 100, 400, 5000} {
			if got, want := r.hits(int64(size)), plainLRU(prompts, size); got != want {
				t.Errorf("seed %d, size %d: %d hits, want %d", seed, size, got, want)
			}
		}
	}
}
