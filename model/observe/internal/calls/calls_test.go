package calls

import (
	"bufio"
	"context"
	"fmt"
	"io"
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

func span(attributes, rest string) string {
	var list []string
	for pair := range strings.FieldsSeq(attributes) {
		key, value, _ := strings.Cut(pair, "=")
		list = append(list, fmt.Sprintf(`{"key":%q,"value":%s}`, key, value))
	}
	return fmt.Sprintf(`{"attributes":[%s],%s}`, strings.Join(list, ","), rest)
}

func batch(spans ...string) string {
	return `{"resourceSpans":[{"scopeSpans":[{"spans":[` + strings.Join(spans, ",") + "]}]}]}\n"
}

// samples each hold a served call, a rejected one a second later, and an abandoned one after another.
var samples = map[string]string{
	"LiteLLM payload": `{"id":"a","call_type":"acompletion","stream":true,"status":"success","model_group":"m","cache_hit":null,` +
		`"startTime":1743422400.5,"completionStartTime":1743422400.75,"endTime":1743422402.5,"prompt_tokens":100,` +
		`"completion_tokens":20,"metadata":{"usage_object":{"prompt_tokens_details":{"cached_tokens":64}}}}
{"id":"b","status":"failure","startTime":1743422401.5,"completionStartTime":1743422401.6,"endTime":1743422401.6,` +
		`"prompt_tokens":0,"completion_tokens":0,"error_information":{"error_code":"503"}}
{"id":"c","stream":true,"status":"success","startTime":1743422402.5,"completionStartTime":1743422403,"endTime":1743422412.5,` +
		`"prompt_tokens":90,"completion_tokens":0,"error_information":{"error_code":"499","error_class":"ClientDisconnected"}}`,
	"LiteLLM spend logs": `[{"request_id":"a","cache_hit":"False","startTime":"2025-03-31T12:00:00.500Z",` +
		`"completionStartTime":"2025-03-31T12:00:00.750Z","endTime":"2025-03-31T12:00:02.500Z","prompt_tokens":100,` +
		`"completion_tokens":20,"metadata":"{\"usage_object\":{\"prompt_tokens_details\":{\"cached_tokens\":64}}}"},
{"status":"failure","startTime":"2025-03-31T14:00:01.5+02:00","prompt_tokens":0,"metadata":{"error_information":{"error_code":"429"}}},
{"status":"failure","startTime":"2025-03-31T12:00:02.5","prompt_tokens":0,` +
		`"metadata":{"error_information":{"error_code":"408","error_class":"Timeout"}}}]`,
	"LiteLLM spend logs as CSV": `request_id,prompt_tokens,completion_tokens,startTime,endTime,completionStartTime,status,metadata
a,100,20,2025-03-31 12:00:00.5,2025-03-31 12:00:02.5,2025-03-31 12:00:00.75+00,success,` +
		`"{""usage_object"":{""prompt_tokens_details"":{""cached_tokens"":64}}}"
b,0,0,2025-03-31 12:00:01.5,,,failure,"{""error_information"":{""error_code"":""429""}}"
c,0,0,2025-03-31 12:00:02.5,,,failure,"{""error_information"":{""error_code"":""499""}}"`,
	"OTLP": batch(
		span(`gen_ai.operation.name={"stringValue":"invoke_agent"} gen_ai.usage.input_tokens={"intValue":"100"}`,
			`"traceId":"a","startTimeUnixNano":"1743422400000000000"`),
		span(`gen_ai.usage.input_tokens={"intValue":"100"} gen_ai.usage.output_tokens={"intValue":20}`,
			`"traceId":"a","startTimeUnixNano":"1743422400500000000","endTimeUnixNano":"1743422402500000000"`),
		span(`gen_ai.usage.prompt_tokens={"intValue":"100"} gen_ai.usage.completion_tokens={"intValue":"20"} `+
			`gen_ai.usage.cached_tokens={"intValue":"64"} gen_ai.latency.time_to_first_token={"doubleValue":0.15}`,
			`"traceId":"a","startTimeUnixNano":"1743422400600000000","endTimeUnixNano":"1743422402400000000"`),
	) + batch(
		span(`gen_ai.request.model={"stringValue":"m"} error.type={"stringValue":"429"}`, `"startTimeUnixNano":"1743422401500000000"`),
		span(`gen_ai.request.model={"stringValue":"m"}`,
			`"startTimeUnixNano":"1743422402500000000","status":{"code":2,"message":"Request timed out."}`),
	),
	"spans of an SDK": `{"start_time":"2025-03-31T12:00:00.500000Z","end_time":"2025-03-31T12:00:02.500000Z","attributes":{
  "gen_ai.usage.input_tokens":100,"gen_ai.usage.output_tokens":20,"gen_ai.usage.cache_read.input_tokens":64,
  "gen_ai.response.time_to_first_chunk":0.25}}
{"start_time":"2025-03-31T12:00:01.5Z","attributes":{"gen_ai.request.model":"m","error.type":"RateLimitError"}}
{"start_time":"2025-03-31T12:00:02.5Z","attributes":{"gen_ai.request.model":"m","error.type":"APITimeoutError"}}`,
	"Envoy": `{"start_time":"2025-03-31T12:00:00.500Z","duration":2000,"response_code":200,"response_flags":"DC",` +
		`"gen_ai.usage.input_tokens":"100","gen_ai.usage.output_tokens":20,"llm_cached_input_token":64,"token_latency_ttft":250}
{"start_time":"2025-03-31T12:00:01.000Z","duration":1,"response_code":200,"gen_ai.request.model":null}
{"start_time":"2025-03-31T12:00:01.500Z","response_code":503,"response_flags":"UO","gen_ai.request.model":"m",` +
		`"gen_ai.usage.input_tokens":"-"}
{"start_time":"2025-03-31T12:00:02.500Z","duration":"10000","response_code":0,"response_flags":"DC","gen_ai.request.model":"m"}`,
	"Langfuse": `{"type":"SPAN","start_time":"2025-03-31 12:00:00.000000"}
{"type":"GENERATION","start_time":"2025-03-31 12:00:00.500000","completion_start_time":"2025-03-31 12:00:00.750000",` +
		`"end_time":"2025-03-31 12:00:02.500000",` +
		`"usage_details":{"input":36,"input_cached_tokens":64,"output":15,"output_reasoning_tokens":5,"total":120}}
{"type":"GENERATION","start_time":"2025-03-31 12:00:01.500000","level":"ERROR","status_message":"Error code: 429 - busy"}
{"type":"GENERATION","start_time":"2025-03-31 12:00:02.500000","level":"ERROR","status_message":"Request timed out."}`,
	"Langfuse's API": `{"data":[{"type":"GENERATION","startTime":"2025-03-31T12:00:00.500Z","endTime":"2025-03-31T12:00:02.500Z",` +
		`"completionStartTime":"2025-03-31T12:00:00.750Z","usageDetails":{"input":100,"input_cached_tokens":64,"output":20,"total":120}},
{"type":"GENERATION","startTime":"2025-03-31T12:00:01.500Z","level":"ERROR","statusMessage":"503 Service Unavailable"},
{"type":"GENERATION","startTime":"2025-03-31T12:00:02.500Z","level":"ERROR","statusMessage":"cancelled"}]}`,
	"SGLang's export": `{"request_parameters":"{\"stream\": true}","finish_reason":{"type":"length"},"prompt_tokens":100,` +
		`"completion_tokens":20,"cached_tokens":64,"e2e_latency":2,"request_received_ts":1743422400.5,"first_token_latency":0.25}
{"request_parameters":"{\"input_ids\": [1, 2]}","e2e_latency":0.25,"response_sent_to_client_ts":1743422401.75,` +
		`"finish_reason":{"type":"abort","status_code":503,"message":"The request queue is full."}}
{"request_parameters":"{}","finish_reason":{"type":"abort","status_code":null},"request_received_ts":1743422402.5}`,
	"request table": `Arrival (s);Input tokens;Output tokens;TTFT (ms);E2E (s);Status;Cached tokens
1743422400,5;100;20;250;2;200 OK;64
1743422401,5;;;;0,1;429;
1743422402,5;90;;;10;timeout;`,
}

func TestEveryFormatGivesTheSameCalls(t *testing.T) {
	t.Parallel()
	const first = 1743422400500 * time.Millisecond
	for name, text := range samples {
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
			"{\"startTime\":17434,\"messages\":\"cut SECRET\n" + "a SECRET line\n" + `{"startTime":"SECRET","prompt_tokens":1}` + "\n")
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
		`{"a":1}`:                     "observe reads",
		"arrival_s,input_tokens\n1,2": "output_tokens is missing",
		"arrival_s,input_tokens,output_tokens,ttft\n1,2,3,4":      "ttft has no unit",
		payload(0, `,"cache_hit":true`):                           "it holds calls answered from the gateway's cache (1)",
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
	text := payload(0, `,"model_group":"a","model":"hosted/x"`) + payload(1, `,"model_group":"b"`) + payload(9, `,"model_group":"a"`)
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
		strings.NewReader(samples["Envoy"]), strings.NewReader(samples["Langfuse"]))
	if err != nil || log.Len != 3 || !strings.Contains(warnings(log), "cover the same time") {
		t.Errorf("got %+v, %v", log, err)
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
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		log, err := read(text)
		if err != nil {
			return
		}
		for c := range log.All() {
			if c.Prompt < 0 || c.Output < 0 || c.TTFT() < 0 || c.E2E() < 0 || c.Outcome > record.Failed || !log.Holds(c.Sent) {
				t.Errorf("got %+v", c)
			}
		}
	})
}
