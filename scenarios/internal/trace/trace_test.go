package trace

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// traceOf writes files into a folder and reads that as a trace.
func traceOf(tb testing.TB, trace Options, files ...string) ([]Request, error) {
	tb.Helper()
	trace.Path = traceFolder(tb, files...) + trace.Path
	return Read(tb.Context(), trace)
}

func traceFolder(tb testing.TB, files ...string) string {
	tb.Helper()
	dir := tb.TempDir()
	for i, text := range files {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".json")), []byte(text), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	return dir
}

// traceSketch writes entries as "time session input/output", then each segment as a letter and its length.
func traceSketch(entries []Request) string {
	letters := map[uint64]rune{}
	var rows []string
	for _, e := range entries {
		row := fmt.Sprintf("%v s%d %d/%d", e.At, e.Session, e.PromptTokens, e.OutputTokens)
		for _, s := range e.Prompt {
			if letters[s.ID] == 0 {
				letters[s.ID] = 'a' + rune(len(letters))
			}
			row += fmt.Sprintf(" %c%d", letters[s.ID], s.Tokens)
		}
		rows = append(rows, row)
	}
	return strings.Join(rows, "; ")
}

func traceLine(at, input int, ids string) string {
	return fmt.Sprintf(`{"timestamp": %d, "input_length": %d, "output_length": 5, "hash_ids": [%s]}`+"\n",
		at, input, ids)
}

const (
	wekaSession = `{"block_size": 64, "hash_id_scope": "local", "requests": [
		{"t": 0.0, "in": 130, "out": 7, "hash_ids": [1, 2]},
		{"t": 2.5, "type": "subagent", "requests": [{"t": 1, "in": 64, "out": 8, "hash_ids": [1]}]}]}`
	traceTable = "arrival_s,input_tokens,output_tokens\n130,4,1\n100,1,1\n110,2,1\n120,3,1\n"
)

func TestTraceFormats(t *testing.T) {
	for name, c := range map[string]struct {
		trace Options
		files []string
		want  string
	}{
		"mooncake": {
			files: []string{traceLine(0, 1600, "0,1,2,3") + traceLine(250, 1536, "0,1,9") +
				traceLine(250, 1600, "0,1,2,3")},
			want: "0s s0 1600/5 a1024 b576; 250ms s0 1536/5 a1024 c512; 250ms s0 1600/5 a1024 b576",
		},
		"an id means nothing after a different prefix": {
			files: []string{traceLine(0, 1024, "1,7") + traceLine(0, 1024, "2,7")},
			want:  "0s s0 1024/5 a1024; 0s s0 1024/5 b1024",
		},
		"partial blocks of different lengths": {
			files: []string{traceLine(0, 600, "1,2") + traceLine(0, 700, "1,2")},
			want:  "0s s0 600/5 a512 b88; 0s s0 700/5 a512 c188",
		},
		"ids that a float or an int64 would confuse": {
			files: []string{traceLine(0, 9, "9007199254740992") + traceLine(0, 9, "9007199254740993") +
				traceLine(0, 9, "18446744073709551617") +
				traceLine(0, 9, "1") + traceLine(0, 9, "-1") + traceLine(0, 9, `"ab"`) + traceLine(0, 9, `"ab"`)},
			want: "0s s0 9/5 a9; 0s s0 9/5 b9; 0s s0 9/5 c9; 0s s0 9/5 d9; 0s s0 9/5 e9; 0s s0 9/5 f9; 0s s0 9/5 f9",
		},
		"a number is the same id beside a string": {
			files: []string{traceLine(0, 1024, "0, 7") + traceLine(0, 1024, `0, "a,b"`) + traceLine(0, 9, " ")},
			want:  "0s s0 1024/5 a512 b512; 0s s0 1024/5 a512 c512; 0s s0 9/5",
		},
		"another block size": {
			files: []string{traceLine(0, 300, "1,2,3") + traceLine(0, 256, "1,4")},
			want:  "0s s0 300/5 a128 b172; 0s s0 256/5 a128 c128",
		},
		"bailian": {
			files: []string{`{"chat_id": 5, "parent_chat_id": -1, "timestamp": 1.5, "input_length": 16,
					"output_length": 2, "hash_ids": [1]}
				{"chat_id": 6, "parent_chat_id": -1, "timestamp": 2, "input_length": 3,
					"output_length": 2, "hash_ids": [8]}
				{"Chat_ID": 7, "parent_chat_id": 5, "TIMESTAMP": 4.25, "input_length": 40,
					"output_length": 0, "hash_ids": [1, 2, 3]}`},
			want: "0s s1 16/2 a16; 500ms s2 3/2 b3; 2.75s s1 40/1 a16 c24",
		},
		"weka sessions share nothing": {
			trace: Options{Stagger: time.Second}, files: []string{wekaSession, wekaSession},
			want: "0s s1 130/7 a64 b64 c2; 1s s2 130/7 d64 e64 f2; 3.5s s1 64/8 a64; 4.5s s2 64/8 d64",
		},
		"a glob": {
			trace: Options{Path: "/[1-9].json"}, files: []string{"not a trace", wekaSession},
			want: "0s s1 130/7 a64 b64 c2; 3.5s s1 64/8 a64",
		},
		"azure": {
			files: []string{"TIMESTAMP,ContextTokens,GeneratedTokens\r\n" +
				"2023-11-16 18:15:46.6805900,30,4\r\n2023-11-16 18:15:50.6805901,31,9"},
			want: "0s s0 30/4; 4.0000001s s0 31/9",
		},
		"burstgpt": {
			files: []string{"Timestamp,Session ID,Model,Request tokens,Response tokens,Log Type\n" +
				"5,x,m,40,18,c\n6,,m,0,0,a\n45,,m,10,2,a\n46,x,m,70,3,c\n"},
			want: "0s s1 40/18; 40s s0 10/2; 41s s1 70/3",
		},
		"window and speed-up": {
			trace: Options{From: 5 * time.Second, To: 30 * time.Second, Speedup: 10}, files: []string{traceTable},
			want: "500ms s0 2/1; 1.5s s0 3/1",
		},
		"max_requests": {trace: Options{MaxRequests: 1}, files: []string{traceTable}, want: "0s s0 1/1"},
	} {
		entries, err := traceOf(t, c.trace, c.files...)
		if got := traceSketch(entries); got != c.want || err != nil {
			t.Errorf("%s:\n got %s, %v\nwant %s", name, got, err, c.want)
		}
	}
}

func TestSubAgentsStartAtTheirLaunchOnEitherClock(t *testing.T) {
	request := func(at float64) string { return fmt.Sprintf(`{"t": %g, "in": 9, "out": 1}`, at) }
	agent := func(launch float64, steps ...string) string {
		return fmt.Sprintf(`{"t": %g, "type": "subagent", "requests": [%s]}`, launch, strings.Join(steps, ","))
	}
	const want = "[0s 1m40s 1m45s 4m10s 5m0s 5m2s]"
	for name, c := range map[string]struct{ steps, want string }{
		// The sub-agent outlasts the time before its launch, so its later times alone could be on either clock.
		"from its launch": {agent(100, request(0), request(5), request(150), agent(200, request(0), request(2))), want},
		"from the session's start": {
			agent(100, request(100), request(105), request(250), agent(300, request(300), request(302))), want,
		},
		"rounded to before its launch": {agent(100.4, request(100), request(105)), "[0s 1m40s 1m45s]"},
		"listed out of order":          {agent(100, request(150), request(0)), "[0s 1m40s 4m10s]"},
		"with no requests":             {agent(100), "[0s]"},
	} {
		requests, err := traceOf(t, Options{}, `{"requests": [`+request(0)+","+c.steps+"]}")
		var times []time.Duration
		for _, r := range requests {
			times = append(times, r.At)
		}
		if got := fmt.Sprint(times); got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestTraceMistakes(t *testing.T) {
	good := traceLine(0, 9, "1")
	for want, c := range map[string]struct {
		trace Options
		files []string
	}{
		`0.json:2:34: input_length is "-4"`:    {files: []string{good + traceLine(0, -4, "")}},
		"0.json:2:1: output_length is missing": {files: []string{good + `{"timestamp": 1, "input_length": 2}`}},
		"0.json:2:19: this is not valid JSON":  {files: []string{good + `{"timestamp": 1,  x}`}},
		`0.json:1:34: hash_ids is "1"; it must be a list`: {
			files: []string{`{"t":0,"in":1,"out":1,"hash_ids":"1"}`},
		},
		"0.json:2:3: 7 is not a request": {files: []string{"{\"requests\": [\n  7]}"}},
		"0.json:3:10: in is \"x\"": {
			files: []string{strings.Replace(wekaSession, `"t": 2.5,`, `"in": "x", "t": 2.5}, {"t": 3,`, 1)},
		},
		"use spillway import":                  {files: []string{`{"ttfts": []}`}},
		"set block_tokens":                     {Options{BlockTokens: 512}, []string{traceLine(0, 9, "1,2")}},
		"given as azure, but this is mooncake": {Options{Format: "azure"}, []string{good}},
		"1.json:1: this is weka":               {files: []string{good, wekaSession}},
		"is not a date and time": {
			files: []string{"TIMESTAMP,ContextTokens,GeneratedTokens\n45246.76,1,1\n"},
		},
		"the trace lasts 30": {Options{From: time.Hour}, []string{traceTable}},
		"must be after from": {Options{From: 2, To: 1}, []string{traceTable}},
		"more than 5 years":  {Options{Speedup: 1e-12}, []string{traceTable}},
		"has no requests":    {files: []string{"arrival_s,input_tokens,output_tokens\n"}},
		"no file matches":    {trace: Options{Path: "/*.csv"}},
		"the folder has no":  {},
	} {
		if _, err := traceOf(t, c.trace, c.files...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

// traceRandom returns a trace in which prompts extend, cut and leave earlier ones, and each prompt's ids.
func traceRandom(requests int) (string, [][]string) {
	rng := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	prompts := make([][]string, requests)
	for i := range prompts {
		base := prompts[rng.IntN(i+1)]
		prompts[i] = append(prompts[i], base[:rng.IntN(len(base)+1)]...)
		for n := rng.IntN(24); n > 0 || len(prompts[i]) == 0; n-- {
			prompts[i] = append(prompts[i], fmt.Sprint(100_000+rng.IntN(3)))
		}
		text.WriteString(traceLine(i, 512*len(prompts[i]), strings.Join(prompts[i], ", ")))
	}
	return text.String(), prompts
}

func TestTraceKeepsExactlyTheSharingOfItsBlocks(t *testing.T) {
	text, blocks := traceRandom(300)
	entries, err := traceOf(t, Options{}, text)
	if err != nil {
		t.Fatal(err)
	}
	segments := map[uint64]bool{}
	for i, a := range entries {
		for _, s := range a.Prompt {
			segments[s.ID] = true
		}
		for j, b := range entries[:i+1] {
			var want, got int
			for k := 0; k < min(len(blocks[i]), len(blocks[j])) && blocks[i][k] == blocks[j][k]; k++ {
				want += 512
			}
			for k := range min(len(a.Prompt), len(b.Prompt)) {
				if a.Prompt[k] == b.Prompt[k] {
					got += a.Prompt[k].Tokens
				}
			}
			if got != want {
				t.Fatalf("requests %d and %d share %d tokens, want %d", i, j, got, want)
			}
		}
	}
	if len(segments) >= 2*len(entries) {
		t.Errorf("%d segments: runs of blocks were not merged", len(segments))
	}
}

func FuzzTrace(f *testing.F) {
	for _, seed := range []string{wekaSession, traceTable, traceLine(0, 600, `1,"x"`) + traceLine(1, 2000, "1")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := traceOf(t, Options{}, text)
		for i, e := range entries {
			sum := 0
			for _, s := range e.Prompt {
				if sum += s.Tokens; s.Tokens < 1 {
					t.Fatalf("an empty segment in %+v", e)
				}
			}
			if e.PromptTokens < 1 || e.Prompt != nil && sum != e.PromptTokens ||
				e.At < 0 || e.At < entries[max(i-1, 0)].At {
				t.Fatalf("entry %d is %+v", i, e)
			}
		}
	})
}

// BenchmarkReadTrace reads about as many requests and ids as Mooncake's hour has.
func BenchmarkReadTrace(b *testing.B) {
	text, _ := traceRandom(12_000)
	trace := Options{Path: traceFolder(b, text)}
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := Read(b.Context(), trace); err != nil {
			b.Fatal(err)
		}
	}
}

func TestClockTimesAreKnownByTheirSize(t *testing.T) {
	line := func(at string) string {
		return `{"timestamp": ` + at + `, "input_length": 96, "output_length": 8}` + "\n"
	}
	for _, times := range [][2]string{
		{`"1767225600000000000"`, `"1767225600500000000"`},
		{"1767225600000000", "1767225600500000"},
		{"1767225600000", "1767225600500"},
	} {
		got, err := traceOf(t, Options{}, line(times[0])+line(times[1]))
		if err != nil || traceSketch(got) != "0s s0 96/8; 500ms s0 96/8" {
			t.Errorf("%v: %s, %v", times, traceSketch(got), err)
		}
	}
	for at, want := range map[string]string{"1767225600.5": "seconds since 1970", "1.76723E+12": "spreadsheet"} {
		if _, err := traceOf(t, Options{}, line(at)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", at, err)
		}
	}
}
