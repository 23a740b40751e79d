package codec

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestBodies(t *testing.T) {
	const openAI = `{"ignore_eos":true,"model":"m","stream":true,"stream_options":{"include_usage":true},`
	for _, c := range []struct {
		api  string
		o    Options
		want string
	}{
		{"chat", Options{Model: "m"}, openAI + `"messages":[{"role":"user","content":"a b"}],"max_tokens":9}`},
		{"completions", Options{Model: "m", Priorities: true}, openAI + `"priority":-2,"prompt":"a b","max_tokens":9}`},
		{"completions", Options{Model: "m", TokenIDs: true}, openAI + `"prompt":[1,2],"max_tokens":9}`},
		{
			"completions",
			Options{Model: `"`, Body: Fields{"ignore_eos": []byte("null"), "stream_options": []byte("{}")}},
			`{"model":"\"","stream":true,"stream_options":{},"prompt":"a b","max_tokens":9}`,
		},
		{
			"sglang", Options{Model: "m", Priorities: true},
			`{"stream":true,"priority":-2,"text":"a b","sampling_params":{"ignore_eos":true,"max_new_tokens":9}}`,
		},
		{
			"sglang", Options{TokenIDs: true, Body: Fields{"sampling_params": []byte(`{"top_k":1,"ignore_eos":null}`)}},
			`{"stream":true,"input_ids":[1,2],"sampling_params":{"top_k":1,"max_new_tokens":9}}`,
		},
	} {
		api, _ := Named(c.api)
		form, err := NewForm(api.Layout(), c.o)
		prompt := map[bool]string{false: "a b", true: "[1,2]"}[c.o.TokenIDs]
		got := form.Append(nil, Request{
			Prompt: func(dst []byte) []byte { return append(dst, prompt...) }, MaxTokens: 9, Priority: -2,
		})
		if err != nil || string(got) != c.want || !json.Valid(got) {
			t.Errorf("%s: %v\n got %s\nwant %s", c.api, err, got, c.want)
		}
	}
}

func TestMistakesInTheBodyAreNamed(t *testing.T) {
	for _, c := range []struct{ api, key, value, want string }{
		{"chat", "max_tokens", "5", "max_tokens: Spillway sets"},
		{"chat", "user", "{", "user: the value is not JSON"},
		{"sglang", "sampling_params", "5", "sampling_params: give a JSON object"},
		{"sglang", "sampling_params", `{"max_new_tokens":5}`, "max_new_tokens: Spillway sets"},
	} {
		api, _ := Named(c.api)
		_, err := NewForm(api.Layout(), Options{Body: Fields{c.key: []byte(c.value)}})
		if err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s=%s: %v, want %s", c.key, c.value, err, c.want)
		}
	}
}

// FuzzFrame checks that the shortcut never says what parsing would not.
func FuzzFrame(f *testing.F) {
	const event = `{"id":"a","choices":[{"delta":{"content":"a"},"finish_reason":null}]}`
	for _, text := range []string{"b", "", `"},"finish_reason":"abort","x":{"y":"`, `\`} {
		f.Add(event, text)
	}
	f.Add(`{ "choices" : [ {"text" : "\n"} , {"text":""} ] }`, "é")
	f.Fuzz(func(t *testing.T, first, text string) {
		d := Decoder{Codec: chat{}}
		d.Decode([]byte(strings.TrimSpace(first)))
		next := []byte(string(d.frame[:d.cut]) + text + string(d.frame[d.cut:]))
		parsed, ok := chat{}.Decode(next)
		fits := d.fitsFrame(next)
		quick, _ := d.Decode(next)
		sameOutput := quick.Reasoned == parsed.Reasoned && string(quick.Text) == string(parsed.Text)
		agrees := ok && parsed.isOnlyAToken() && sameOutput
		if fits && !agrees {
			t.Errorf("%s was taken for a token", next)
		}
		if first == event && text == "b" && !fits {
			t.Error("the frame was not learnt")
		}
	})
}
