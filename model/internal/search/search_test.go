package search

import "testing"

func TestLargestFromAnyGuess(t *testing.T) {
	for answer := 2; answer <= 20; answer++ {
		for guess := -1; guess <= 25; guess++ {
			got := Span{Low: 3, High: 20, Guess: guess, Step: guess % 4}.Largest(func(n int) bool {
				if n < 3 || n > 20 {
					t.Fatalf("tried %d", n)
				}
				return n <= answer
			})
			if got != answer {
				t.Errorf("from %d: got %d, want %d", guess, got, answer)
			}
		}
	}
}

func TestRoundValues(t *testing.T) {
	for v, want := range map[float64]float64{1: 1, 0.064: 0.064, 3301: 3400, 99.5: 100, 1000: 1000, 0: 0.0001} {
		if got := RoundValue(RoundIndex(v)); got != want {
			t.Errorf("%v rounds up to %v, want %v", v, got, want)
		}
	}
}
