package scenarios

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestWordListFitsTheTable(t *testing.T) {
	words := strings.Fields(wordList)
	short := regexp.MustCompile(`^[a-z]{1,8}$`)
	if i := slices.IndexFunc(words, func(w string) bool { return !short.MatchString(w) }); i >= 0 {
		t.Errorf("%q is not up to 8 lower-case letters", words[i])
	}
	if slices.Sort(words); len(slices.Compact(words)) != 1<<wordBits {
		t.Errorf("want %d different words", 1<<wordBits)
	}
}

func TestWordsMeetTheIntendedLength(t *testing.T) {
	prompt := []Segment{{ID: 1, Tokens: 5}, {ID: 2, Tokens: 995}}
	for id := range uint64(100) {
		prompt = append(prompt, Segment{ID: 3 + id, Tokens: 7})
	}
	for _, text := range []Text{{}, {Overhead: 12}, {Overhead: 30, TokensPerWord: 1.3}} {
		var before []byte
		for n := 1; n <= len(prompt); n++ {
			message := text.AppendWords(nil, prompt[:n])
			if !bytes.HasPrefix(message, before) {
				t.Fatalf("%+v: segment %d changed the text before it", text, n)
			}
			before = message
		}
		words := strings.Split(string(before), " ")
		tokens := float64(text.Overhead) + float64(len(words))*max(text.TokensPerWord, 1)
		if words[0] != "the" || slices.Contains(words, "") || math.Abs(tokens-1700) > 0.65 {
			t.Errorf("%+v: %v tokens, starting %.30q", text, tokens, before)
		}
	}
}

func TestSaltsRefreshTheirOwnSegments(t *testing.T) {
	a := withArrivals(t, "{size: 1}", "streams.0.prefix.tokens=50").Start(Draw{}).Pop()
	common := func(x, y Text) int {
		first, second := bytes.Fields(x.AppendWords(nil, a.Prompt)), bytes.Fields(y.AppendWords(nil, a.Prompt))
		n := 0
		for n < len(first) && bytes.Equal(first[n], second[n]) {
			n++
		}
		return n
	}
	got := []int{common(Text{}, Text{}), common(Text{}, Text{PrivateSalt: 1}), common(Text{}, Text{SharedSalt: 1})}
	if want := []int{150, 50, 1}; !slices.Equal(got, want) {
		t.Errorf("words in common: %v, want %v", got, want)
	}
}

func TestTokenIDs(t *testing.T) {
	prompt := []Segment{{ID: 1, Tokens: 50000}, {ID: 2, Tokens: 3}}
	var body struct{ IDs []int }
	if err := json.Unmarshal(append(Text{Overhead: 9}.AppendIDs([]byte(`{"ids":`), prompt), '}'), &body); err != nil {
		t.Fatal(err)
	}
	if len(body.IDs) != 50003 || slices.Min(body.IDs) != 1000 || slices.Max(body.IDs) != 4071 {
		t.Errorf("%d ids from %d to %d", len(body.IDs), slices.Min(body.IDs), slices.Max(body.IDs))
	}
}

func BenchmarkAppendWords(b *testing.B) {
	prompt := []Segment{{ID: 1, Tokens: 15000}}
	buffer := Text{}.AppendWords(nil, prompt)
	b.SetBytes(int64(len(buffer)))
	for b.Loop() {
		buffer = Text{}.AppendWords(buffer[:0], prompt)
	}
}
