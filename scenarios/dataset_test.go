package scenarios

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func loadDataset(t testing.TB, name, content string, sets ...string) (*Scenario, error) {
	t.Helper()
	dir := t.TempDir()
	text := "streams: [{arrivals: {concurrency: 1, count: 2}, dataset: " + name + "}]"
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600),
		os.WriteFile(filepath.Join(dir, "s.yaml"), []byte(text), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return Load(filepath.Join(dir, "s.yaml"), sets...)
}

// sent plays a scenario, and writes each request as its messages and the length of its reply.
func sent(s *Scenario, text Text) (attempts []*Attempt, requests []string) {
	for d := s.Start(Draw{Seed: s.Seed}); ; {
		a := d.Pop()
		if a == nil {
			return attempts, requests
		}
		var parts []string
		for _, m := range text.Messages(s, a) {
			parts = append(parts, m.Role[:1]+":"+m.Text)
		}
		attempts = append(attempts, a)
		requests = append(requests, fmt.Sprint(strings.Join(parts, " "), " ", a.OutputTokens))
		d.Done(a, a.At, Result{OK: true})
	}
}

const (
	fiveTokens = "streams.0.output_tokens=5"
	shareGPT   = `[{"id": "x", "conversations": []},
		{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "12345678"},
			{"from": "human", "value": "b"}, {"from": "gpt", "value": "1234"},
			{"from": "human", "value": "unanswered"}]},
		{"conversations": [{"from": "system", "value": "s"}, {"from": "human", "value": "c"},
			{"from": "gpt", "value": "d"}]}]`
)

func TestDatasetFormats(t *testing.T) {
	for _, c := range []struct {
		name, content, want string
		sets                []string
	}{
		{"a.txt", "\ufeff[INST] a\r\n\r\n{\"b\": 1}\r\n", `u:[INST] a 5; u:{"b": 1} 5`, []string{fiveTokens}},
		{"a.jsonl", `{"prompt": "a", "max_tokens": 7}`, "u:a 7; u:a 7", nil},
		{"a.json", shareGPT, "u:a 2; u:a a:12345678 u:b 1; s:s u:c 1", nil},
		{"a.json", shareGPT, "u:a 5; s:s u:c 5", []string{fiveTokens, "streams.0.turns=1"}},
		{"a.json", shareGPT, "u:a 2; u:a 2", []string{"streams.0.turns=1", "streams.0.dataset.max_conversations=1"}},
		{"batch", `{"custom_id": "1", "body": {"max_completion_tokens": 9, "messages": [
			{"role": "user", "content": "a"},
			{"role": "assistant", "content": "b"}, {"role": "user", "content": [{"type": "text", "text": "c"}]}]}}
			{"custom_id": "2", "body": {"instructions": "s", "input": "d", "max_output_tokens": 3}}`,
			"u:a a:b u:c 9; s:s u:d 3", nil},
	} {
		s, err := loadDataset(t, c.name, c.content, c.sets...)
		if err != nil {
			t.Fatal(err)
		}
		if _, requests := sent(s, Text{}); strings.Join(requests, "; ") != c.want {
			t.Errorf("%.30s: got %q, want %q", c.content, strings.Join(requests, "; "), c.want)
		}
	}
}

func TestMistakesInADatasetAreNamed(t *testing.T) {
	for _, c := range [][]string{
		{"a.txt", "\n", "has no prompts"},
		{"a.jsonl", "", "has no prompts"},
		{"a.jsonl", `{"messages": [{"role": "user", "contents": "a"}]}`, "role and content"},
		{"a.txt", "a", "give the stream output_tokens"},
		{"a.txt", "a\ncaf\xe9", "a.txt:2: the line is not UTF-8"},
		{"a.csv", "id,prompt\n1,a", "name the file .txt"},
		{"a.jsonl", "{\"prompt\": \"a\"}\n{\"question\": \"a\"}", "a.jsonl:2:1: the format is not known"},
		{"a.jsonl", `{"messages": ["a"]}`, "role and content"},
		{"a.jsonl", `{"prompt": "a", "max_tokens": -1}`, "must be from 1"},
		{"a.txt", "a", "does not apply to dataset streams", "streams.0.prompt_tokens=5"},
	} {
		if _, err := loadDataset(t, c[0], c[1], c[3:]...); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: %v, want %q", c[1], err, c[2])
		}
	}
}

func TestPromptsThatBeginAlikeShareSegments(t *testing.T) {
	document := strings.Repeat("some text ", 320) // 50 blocks, or 800 tokens
	content := document + "first question\n" + document + "another\n"
	s, err := loadDataset(t, "a.txt", content, fiveTokens, "streams.0.arrivals.count=3")
	if err != nil {
		t.Fatal(err)
	}
	a, requests := sent(s, Text{SharedSalt: 1})
	first, second, again := a[0].Prompt, a[1].Prompt, a[2].Prompt
	if len(first) != 2 || first[0] != second[0] || first[0].Tokens != 800 || first[1].ID == second[1].ID {
		t.Errorf("%v and %v", first, second)
	}
	if !slices.Equal(first, again) || requests[0] != requests[2] {
		t.Errorf("the second pass has %v, and the first %v", again, first)
	}

	fresh, _ := s.With("streams.0.dataset.fresh=true")
	a, requests = sent(fresh, Text{SharedSalt: 1})
	_, nextRun := sent(fresh, Text{SharedSalt: 2})
	if a[0].Prompt[1] != a[1].Prompt[1] || a[0].Prompt[0].ID == a[2].Prompt[0].ID {
		t.Errorf("fresh prompts: %v, %v and %v", a[0].Prompt, a[1].Prompt, a[2].Prompt)
	}
	start := requests[0][:20]
	if requests[0][:99] != requests[1][:99] || start == requests[2][:20] || start == nextRun[0][:20] {
		t.Errorf("fresh texts: %.40q, and in the next run %.40q", requests, nextRun)
	}
}

func TestAShuffledDatasetSendsEachOnce(t *testing.T) {
	s, err := loadDataset(t, "a.txt", "a\nb\nc\nd\ne\nf", fiveTokens, "streams.0.arrivals.count=6")
	if err != nil {
		t.Fatal(err)
	}
	shuffled, _ := s.With("streams.0.dataset.shuffle=true")
	_, inOrder := sent(s, Text{})
	_, got := sent(shuffled, Text{})
	if slices.Equal(got, inOrder) || !slices.Equal(slices.Sorted(slices.Values(got)), inOrder) {
		t.Error(got)
	}
}

func TestAStreamsOwnKeys(t *testing.T) {
	s, err := Parse("s.yaml", []byte(`
client: {timeout: 9s, retries: 3}
streams:
  - {arrivals: {size: 1}, prompt_tokens: 1, output_tokens: 1, client: {retries: 0}, headers: {X-Pin: 123456},
     body: {z: [0x10, "1", True, ~], a: {big: 12345678901234567890, b: hush}}}`),
		"streams.0.body.a.c=0.5", "streams.0.body.ignore_eos=null")
	if err != nil {
		t.Fatal(err)
	}
	const body = `{"z":[16,"1",true,null],"a":{"big":12345678901234567890,"b":"hush","c":0.5},"ignore_eos":null}`
	if st := s.Streams[0]; st.Body != body || st.Headers != `{"X-Pin":"123456"}` {
		t.Errorf("%s, %s", st.Body, st.Headers)
	}
	if c := s.ClientOf(0); c.Timeout.Seconds() != 9 || c.Retries != 0 || s.ClosedLoop() {
		t.Errorf("%+v", c)
	}
	stored, _ := s.MarshalJSON()
	if strings.Contains(string(stored), "hush") || strings.Contains(string(stored), `123456"`) {
		t.Errorf("a text was kept: %s", stored)
	}
}

func FuzzDataset(f *testing.F) {
	f.Add(shareGPT)
	f.Add("a\nb")
	f.Add(`{"body": {"messages": [{"role": "tool", "tool_call_id": "1", "content": [{"text": "a"}]}]}}`)
	f.Fuzz(func(t *testing.T, content string) {
		s, err := loadDataset(t, "rows", content, fiveTokens)
		if err != nil {
			return
		}
		attempts, _ := sent(s, Text{})
		for _, a := range attempts {
			if a.PromptTokens < 1 || len(Text{}.Messages(s, a)) == 0 {
				t.Errorf("an empty prompt: %+v", a)
			}
		}
	})
}

func TestGrowthGivesEachCommunityItsOwnCopyOfADataset(t *testing.T) {
	s, err := loadDataset(t, "a.txt", "a\nb\n", fiveTokens, "growth=2")
	if err != nil {
		t.Fatal(err)
	}
	attempts, requests := sent(s, Text{})
	if len(requests) != 4 || requests[0] != "u:a 5" || requests[2] != "u:b 5" {
		t.Fatalf("the first community must send the file as it is: %q", requests)
	}
	opening, second, _ := strings.Cut(requests[1], "\n")
	if second != "b 5" || requests[3] != opening+"\na 5" {
		t.Errorf("the second must open each prompt with its own words: %q", requests)
	}
	last := func(i int) Segment { return attempts[i].Prompt[len(attempts[i].Prompt)-1] }
	if last(0).ID == last(3).ID || attempts[1].Prompt[0] != attempts[3].Prompt[0] {
		t.Errorf("a prediction would see other prefixes than are sent: %v and %v", attempts[0], attempts[3])
	}
}
