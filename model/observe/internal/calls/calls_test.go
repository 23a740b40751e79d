package calls

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/model/record"
)

func readWith(r *Reader, texts ...io.Reader) (*Log, error) {
	r.Progress = func(string) {}
	for _, text := range texts {
		if err := r.Read(context.Background(), "log", bufio.NewReader(text)); err != nil {
			return nil, err
		}
	}
	return r.Log()
}

func read(text string) (*Log, error) {
	return readWith(&Reader{Span: history.Always}, strings.NewReader(text))
}

func mustRead(t *testing.T, text string) *Log {
	t.Helper()
	log, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func warnings(log *Log) string { return fmt.Sprint(log.Warnings) }

// samples each hold a served call, a rejected one a second later, and an abandoned one after another.
func samples(t testing.TB) map[string]string {
	paths, _ := filepath.Glob("testdata/formats/*")
	texts := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.Base(path)] = string(text)
	}
	if len(texts) < len(formats) {
		t.Fatal("a format has no sample")
	}
	return texts
}

func TestEveryFormatGivesTheSameCalls(t *testing.T) {
	t.Parallel()
	const first = 1743422400500 * time.Millisecond
	for name, text := range samples(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := mustRead(t, text)
			var got []string
			for _, c := range log.Slice(history.Always) {
				got = append(got, fmt.Sprint(c.Sent-first, c.Outcome, c.TTFT()))
				if c.OK() {
					got = append(got, fmt.Sprint(c.E2E(), c.Prompt, c.Output, c.Cached))
				}
			}
			want := []string{"0s ok 250ms", "2s 100 20 64", "1s rejected 0s", "2s abandoned 0s"}
			if !slices.Equal(got, want) || strings.Contains(warnings(log), "broken") {
				t.Errorf("got %q with %s", got, warnings(log))
			}
		})
	}
}

func payload(second int, rest string) string {
	return fmt.Sprintf(`{"startTime":%d.5,"endTime":%d.5,"prompt_tokens":10,"completion_tokens":5%s}`+"\n",
		1743422400+second, 1743422401+second, rest)
}

func TestWhatIsNoLoadIsLeftOutAndCounted(t *testing.T) {
	t.Parallel()
	log := mustRead(t, payload(0, `,"id":"a"`)+payload(0, `,"id":"a"`)+payload(1, `,"cache_hit":true`)+
		payload(2, `,"cache_hit":"True"`)+payload(3, `,"call_type":"aembedding"`)+
		payload(4, `,"status":"failure","error_information":{"error_code":"401"}`))
	for _, want := range []string{"cache (2)", "twice (1)", "no text (1)", "not allowed (1)"} {
		if log.Len != 1 || !strings.Contains(warnings(log), want) {
			t.Errorf("%d calls, and %s lacks %q", log.Len, warnings(log), want)
		}
	}
}

func TestAReplyThatCameWholeHasNoTTFT(t *testing.T) {
	t.Parallel()
	log := mustRead(t, payload(0, `,"completionStartTime":1743422401.5`)+
		payload(1, `,"completionStartTime":1743422402,"stream":false`))
	for c := range log.All() {
		if c.TTFT() != 0 || c.E2E() != time.Second {
			t.Errorf("TTFT %v of %v", c.TTFT(), c.E2E())
		}
	}
}

func TestBrokenLinesAreCounted(t *testing.T) {
	t.Parallel()
	var lines, rows strings.Builder
	rows.WriteString("arrival_s,input_tokens,output_tokens\n")
	for i := range 30 {
		lines.WriteString(payload(i, "") + payload(i, "") + payload(i, "") + payload(i, "") +
			"{\"startTime\":17434,\"messages\":\"cut SECRET\n" + "a SECRET line\n" +
			`{"startTime":"SECRET","prompt_tokens":1}` + "\n")
		fmt.Fprintf(&rows, "%d,1,1\n%[1]d,2,2\n%[1]d,SECRET,SECRET\n", i)
	}
	for text, want := range map[string]string{
		lines.String(): "90 of 210 entries were broken, and are left out of the traffic. The first is log:5:",
		rows.String():  "30 of 90 entries were broken, and are left out of the traffic. The first is log:4:2:",
	} {
		if got := warnings(mustRead(t, text)); !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                            "the file is empty",
		payload(0, `,"status":"odd"`): "status must be success or failure",
		`{"a":1}`:                     "observe reads",
		"arrival_s,input_tokens\n1,2": "output_tokens is missing",
		"arrival_s,input_tokens,output_tokens,ttft\n1,2,3,4":      "ttft has no unit",
		payload(0, `,"cache_hit":true`):                           "from the gateway's cache (1)",
		`{"startTime":5,"prompt_tokens":1}`:                       "log:1: startTime must be a date",
		`{"finish_reason":null,"e2e_latency":1}`:                  "--enable-metrics",
		payload(0, `,"model":"a"`) + payload(1, `,"model":"b c"`): "--match model=a\n  --match 'model=b c'",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestChoosing(t *testing.T) {
	t.Parallel()
	text := payload(
		0,
		`,"model_group":"a","model":"hosted/x"`,
	) + payload(
		1,
		`,"model_group":"b"`,
	) + payload(
		9,
		`,"model_group":"a"`,
	)
	early := history.Span{To: 1743422405 * time.Second}
	for _, c := range []struct {
		reader Reader
		want   string
	}{
		{Reader{Span: history.Always, Match: history.Match{"model": "a"}}, "2 calls"},
		{Reader{Span: history.Always, Match: history.Match{"model": "hosted/x"}}, "1 calls"},
		{Reader{Span: early, Match: history.Match{"model": "a"}}, "1 calls"},
		{Reader{Span: history.Always, Match: history.Match{"model": "z"}}, `there is no model "z"`},
		{Reader{Span: history.Span{To: time.Hour}}, "the log runs from 2025-03-31T12:00:00Z to 2025-03-31T12:00:09Z"},
	} {
		log, err := readWith(&c.reader, strings.NewReader(text))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(log.Len, " calls")
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestTwoLogsOfOneTimeCountOnce(t *testing.T) {
	t.Parallel()
	log, err := readWith(&Reader{Span: history.Always},
		strings.NewReader(samples(t)["envoy.jsonl"]), strings.NewReader(samples(t)["langfuse.jsonl"]))
	if err != nil || log.Len != 3 || !strings.Contains(warnings(log), "cover the same time") {
		t.Errorf("got %+v, %v", log, err)
	}
}

func TestASpendLogFromASpreadsheet(t *testing.T) {
	for _, text := range []string{
		"startTime;endTime;prompt_tokens;completion_tokens\n31.03.2025 12:00:00,5;31.03.2025 12:00:02,5;2.174;20\n",
		"startTime,endTime,prompt_tokens,completion_tokens\n" +
			"31 Mar 2025 12:00:00.5,31 Mar 2025 12:00:02.5,\"2,174\",20\n",
	} {
		log := mustRead(t, text)
		for c := range log.All() {
			if c.Prompt != 2174 || c.E2E() != 2*time.Second || c.Sent != 1743422400500*time.Millisecond {
				t.Errorf("%q gives %+v", text, *c)
			}
		}
		if log.Len != 1 {
			t.Errorf("%q gives %d calls", text, log.Len)
		}
	}
}

func TestWholeSecondsAreSpread(t *testing.T) {
	t.Parallel()
	log := mustRead(t, strings.ReplaceAll(strings.Repeat(payload(0, "")+payload(1, ""), 10), ".5", ""))
	times := map[time.Duration]bool{}
	for c := range log.All() {
		times[c.Sent] = log.Holds(c.Sent)
	}
	if len(times) != 20 || !strings.Contains(warnings(log), "whole seconds") {
		t.Errorf("got %v with %s", times, warnings(log))
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range samples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		log, err := read(text)
		if err != nil {
			return
		}
		for c := range log.All() {
			if c.Prompt < 0 || c.Output < 0 || c.TTFT() < 0 || c.E2E() < 0 || c.Outcome > record.Failed ||
				!log.Holds(c.Sent) {
				t.Errorf("got %+v", c)
			}
		}
	})
}
