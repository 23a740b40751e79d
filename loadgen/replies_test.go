package loadgen

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

const (
	ms         = time.Millisecond
	longReply  = "arrivals: {rate: 40, count: 100}, prompt_tokens: 300, output_tokens: 40"
	word       = `"content":" word"`
	reasoning  = `"reasoning_content":" hm"`
	noText     = `"content":""`
	allTargets = "slo: {itl_p95: 25ms, itl_p99: 25ms, e2e_p95: 2s, max_gap_p99: 500ms, answer_p99: 1s}"
)

// quirk is a server whose first token takes 100 ms, and each later one 20 ms.
type quirk struct {
	early, late string // the deltas of each half of the reply; an empty one is not sent
	usage       string // further members of the usage
	held        int    // events that go out together
	pause       time.Duration
	gzip        bool
}

func (q quirk) answer(a asked) {
	var pending []string
	start := time.Now()
	for i := range a.tokens {
		due, delta := 100*ms+time.Duration(i)*20*ms, q.early
		if i >= a.tokens/2 {
			due, delta = due+q.pause, q.late
		}
		if a.wait(due - time.Since(start)); delta != "" {
			pending = append(pending, data(`{"choices":[{"delta":{`+delta+`}}]}`))
		}
		if len(pending) >= q.held {
			a.send(strings.Join(pending, ""))
			pending = nil
		}
	}
	usage := fmt.Sprintf(`{"usage":{"prompt_tokens":300,"completion_tokens":%d%s}}`, a.tokens, q.usage)
	rest := strings.Join(pending, "") + finishEvent + data(usage) + doneEvent
	if !q.gzip {
		a.send(rest)
		return
	}
	a.w.Header().Set("Content-Encoding", "gzip")
	packed := gzip.NewWriter(a.w)
	fmt.Fprint(packed, rest)
	_ = packed.Close()
}

func TestQuirksOfReplies(t *testing.T) {
	const (
		hidden20 = `,"completion_tokens_details":{"reasoning_tokens":20}`
		betweens = "itl_p95 itl_p99 max_gap_p99"
	)
	for name, c := range map[string]struct {
		quirk
		ttft, itl, answer float64 // ms
		warning, unmet    string
	}{
		"plain":          {quirk{early: word, late: word}, 100, 20, 100, "", ""},
		"buffered":       {quirk{early: word, late: word, held: 99}, 880, 0, 880, "buffered_stream", betweens},
		"a small buffer": {quirk{early: word, late: word, held: 8}, 240, 0, 240, "buffered_stream", betweens},
		"gzip": {
			quirk{early: word, late: word, held: 99, gzip: true},
			880, 0, 880, "buffered_stream", betweens,
		},
		"hidden": {quirk{late: word, usage: hidden20}, 500, 20, 500, "hidden_reasoning", ""},
		"hidden, blank": {
			quirk{early: noText, late: word, usage: hidden20},
			500, 20, 500, "hidden_reasoning", "",
		},
		"shown": {
			quirk{early: reasoning, late: word, usage: hidden20},
			100, 20, 500, "", "",
		},
		"details": {
			quirk{early: `"reasoning_details":[{"text":" hm"}]`, late: word},
			100, 20, 500, "", "",
		},
		"tags": {
			quirk{early: `"content":"<think>"`, late: `"content":"\u003c/think>"`},
			100, 20, 0, "no_answer", "answer_p99",
		},
		"empty text":    {quirk{early: noText, late: noText}, 100, 20, 0, "no_answer", "answer_p99"},
		"all reasoning": {quirk{early: reasoning, late: reasoning}, 100, 20, 0, "no_answer", "answer_p99"},
		"stall": {
			quirk{early: word, late: word, pause: 780 * ms},
			100, 40, 100, "", betweens,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := scenario(t, longReply, allTargets)
			run := collect(t, s, bare(t, c.quirk.answer))
			got := run.Summary(slo.Targets(s))
			want := [3]float64{c.ttft / 1000, c.itl / 1000, c.answer / 1000}
			if times := [3]float64{got.TTFT.P50, got.ITL.P50, got.Answer.P50}; times != want || got.Outcomes.OK != 100 {
				t.Errorf("%s: TTFT, ITL and answer are %v, want %v; %+v", name, times, want, got.Outcomes)
			}
			wantWarnings(t, run.Warnings, strings.Fields(c.warning)...)
			var unmet []string
			for _, f := range slo.Judge(s, &got) {
				if !f.Passed() {
					unmet = append(unmet, f.Key)
				}
			}
			if strings.Join(unmet, " ") != c.unmet {
				t.Errorf("%s: %v did not pass, want %s", name, unmet, c.unmet)
			}
			if prefill, _ := run.Requests[0].Prefilled(); name == "hidden" && prefill != 100*ms {
				t.Errorf("the wait for prefill is %v", prefill)
			}
		})
	}
}

func TestKeepAlivesAreNoTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := bare(t, func(a asked) {
			a.send(strings.Repeat(data(`{"choices":[{"delta":{`+noText+`}}]}`), 3))
			a.ok()
		})
		if r := collect(t, scenario(t, burst(1)), cfg).Requests[0]; r.TTFT != 200*ms {
			t.Errorf("%+v", r)
		}
	})
}

func TestAbsurdCountsAreDiscarded(t *testing.T) {
	for _, count := range []int{2_000_000_000, 90_000_000} {
		synctest.Test(t, func(t *testing.T) {
			usage := fmt.Sprintf(`{"usage":{"prompt_tokens":%d,"completion_tokens":%[1]d,"cached_tokens":%[1]d}}`,
				count)
			cfg := bare(t, func(a asked) { a.send(tokenEvent + data(usage) + doneEvent) })
			run := collect(t, scenario(t, burst(1)), cfg)
			dir := t.TempDir()
			if err := run.Save(dir, false); err != nil {
				t.Fatal(err)
			}
			stored, err := record.Open(dir)
			if err != nil {
				t.Fatal(err)
			}
			if r := stored.Requests[0]; r.PromptTokens != 100 || r.OutputTokens != 1 || r.CachedTokens != -1 {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestJSONAndToolCallsAreChecked(t *testing.T) {
	const wantsJSON, wantsCall = `response_format: {type: json_object}`, `tool_choice: required`
	text := func(piece string) string { return fmt.Sprintf(`"content":%q`, piece) }
	call := func(index int, piece string) string {
		return fmt.Sprintf(`"tool_calls":[{"index":%d,"function":{"arguments":%q}}]`, index, piece)
	}
	for _, c := range []struct {
		body      string
		deltas    []string
		malformed bool
	}{
		{wantsJSON, []string{reasoning, text(`{"a`), text("b"), text(`":1}`)}, false},
		{wantsJSON, []string{text(`{"a":`), text("1")}, true},
		{wantsJSON, []string{text("{}"), text(" more")}, false},
		{wantsJSON + ", ignore_eos: false", []string{text("{}"), text(" more")}, true},
		{wantsCall, []string{call(0, `{"a":`), call(1, "{}"), call(0, "1}")}, false},
		{wantsCall, []string{text("no")}, true},
		{"seed: 1", []string{call(0, `{"a":`)}, true},
		{"seed: 1", []string{text("<tool_call>"), text("{}")}, true},
		{"seed: 1", []string{text("{")}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := bare(t, func(a asked) {
				for _, delta := range c.deltas {
					a.send(data(`{"choices":[{"delta":{` + delta + `}}]}`))
				}
				a.send(doneEvent)
			})
			r := collect(t, scenario(t, burst(1)+", body: {"+c.body+"}"), cfg).Requests[0]
			if r.Outcome != record.OK || r.Malformed != c.malformed {
				t.Errorf("%s, %v: %+v", c.body, c.deltas, r)
			}
		})
	}
}

func TestRepliesThatAreNotStreamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, generator(nil, func(a asked) {
			if a.fields["stream"] != false || a.fields["stream_options"] != nil {
				a.w.WriteHeader(http.StatusBadRequest)
			}
			a.wait(time.Second)
			a.send(fmt.Sprintf(`{"choices": [{"message": {"content": %q}, "finish_reason": "length"}],
				"usage": {"prompt_tokens": %d, "completion_tokens": 5}}`, strings.Repeat("a ", 9000), len(a.words)))
		}))
		cfg.Body = map[string]json.RawMessage{"stream": []byte("false")}
		run := collect(t, scenario(t, burst(3)), cfg)
		if s := run.Summary(record.Targets{}); s.Outcomes.OK != 3 || s.TTFT.Max != 1 || s.ITL.Count != 0 {
			t.Errorf("%+v", s)
		}
		wantWarnings(t, run.Warnings, "buffered_stream")
	})
}
