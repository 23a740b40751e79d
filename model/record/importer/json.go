package importer

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/record"
)

// source is a JSON result file being read.
type source struct {
	objects    *textfile.Objects
	problems   *textfile.Problems
	benchmarks []*benchmark
	requests   int
	totalsOnly bool // some benchmark was saved without its requests
}

// formats are known by their fields. A read function gets each top-level object.
var formats = []struct {
	name   string
	fields []string
	read   func(*source, value)
}{
	{"bench_serving", []string{"ttfts", "input_lens"}, (*source).readBenchServing},
	{"bench_serving", []string{"completed", "total_input_tokens"}, (*source).readBenchServing},
	{"guidellm", []string{"benchmarks"}, (*source).readGuideLLM},
	{"aiperf", []string{"metadata.request_start_ns"}, (*source).readAIPerf},
	{"inference-perf", []string{"start_time", "end_time"}, (*source).readInferencePerf},
	{"llmservingsim", []string{"queued_ts", "input_toks"}, (*source).readLLMServingSim},
}

// lookalikes are files that people will reasonably try, with what to do instead.
var lookalikes = []struct{ field, advice string }{
	{"input_length", isTrace},
	{"block_size", isTrace},
	{"attack", "this is part of a RUN, or vegeta's own output, which has no TTFT; a RUN needs no import, so name its folder"},
	{"format_version", "this is part of a RUN, which needs no import; name its folder"},
	{"time_to_first_token.avg", "this is AIPerf's summary; import profile_export.jsonl from the same folder"},
	{"load_summary", "this is inference-perf's summary; set report.request_lifecycle.per_request and import per_request_lifecycle_metrics.json"},
}

func readJSON(objects *textfile.Objects, problems *textfile.Problems) []*benchmark {
	s := &source{objects: objects, problems: problems}
	format := ""
	for objects.Next() {
		root := value{Result: gjson.ParseBytes(objects.Bytes()), source: s}
		if !gjson.Valid(root.Raw) {
			var syntax *json.SyntaxError
			if errors.As(json.Unmarshal(objects.Bytes(), &struct{}{}), &syntax) {
				root.Index = int(syntax.Offset) - 1
			}
			root.problem("this is not valid JSON")
			continue
		}
		switch i := formatOf(root); {
		case i < 0 && format == "":
			root.problem("%s", adviceFor(root))
			return nil
		case i < 0 || format != "" && format != formats[i].name:
			root.problem("this object lacks the fields of the %s records before it; keep each tool's results in their own file", format)
		default:
			format = formats[i].name
			formats[i].read(s, root)
		}
		if s.requests > textfile.MaxRequests {
			problems.Add(objects.Line, 0, "there are more requests than the limit of %d", textfile.MaxRequests)
			return nil
		}
	}
	if s.totalsOnly && s.requests == 0 {
		problems.Add(0, 0, "this result has only totals; run vllm bench serve with --save-result --save-detailed, or sglang bench_serving with --output-details")
	}
	return s.benchmarks
}

func formatOf(root value) int {
	for i, format := range formats {
		all := true
		for _, field := range format.fields {
			all = all && root.get(field).Exists()
		}
		if all {
			return i
		}
	}
	return -1
}

func adviceFor(root value) string {
	for _, l := range lookalikes {
		if root.get(l.field).Exists() {
			return l.advice
		}
	}
	return "the format is not known. import reads per-request results of vllm bench serve, sglang bench_serving, AIPerf, GuideLLM, " +
		"inference-perf and LLMServingSim; write any other as a CSV with the columns arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status"
}

func (s *source) begin(format string) *benchmark {
	b := &benchmark{}
	b.Source, b.Complete = format, true
	s.benchmarks = append(s.benchmarks, b)
	return b
}

// only returns the benchmark of a format that has one object for each request.
func (s *source) only(format string) *benchmark {
	if len(s.benchmarks) == 0 {
		s.begin(format)
	}
	return s.benchmarks[0]
}

func (s *source) add(b *benchmark, r record.Request) {
	if r.Outcome == record.OK && r.E2E > 0 {
		r.E2E = max(r.E2E, r.TTFT) // tools take the two from separate clock readings
	}
	b.Requests = append(b.Requests, r)
	s.requests++
}

// value is a part of the current object. Its readers return 0 for what is
// missing or null, and report anything else that is wrong.
type value struct {
	gjson.Result
	source *source
	name   string
}

// get returns the first of the dotted paths that has a value, in any letter case.
func (v value) get(paths ...string) (found value) {
	for _, path := range paths {
		at := v.Result
		for key := range strings.SplitSeq(path, ".") {
			parent := at
			at = gjson.Result{Index: v.Index}
			parent.ForEach(func(k, child gjson.Result) bool {
				if strings.EqualFold(k.Str, key) {
					at = child
				}
				return !at.Exists()
			})
		}
		if found = (value{at, v.source, path}); found.given() {
			break
		}
	}
	return found
}

func (v value) given() bool { return v.Type != gjson.Null }

func (v value) list() []value {
	if !v.IsArray() {
		if v.given() {
			v.problem("%s must be a list", v.name)
		}
		return nil
	}
	var items []value
	v.ForEach(func(_, item gjson.Result) bool {
		items = append(items, value{item, v.source, v.name})
		return true
	})
	return items
}

func (v value) problem(format string, args ...any) {
	if !v.source.problems.Full() {
		line, column := v.source.objects.Place(v.Index)
		v.source.problems.Add(line, column, format, args...)
	}
}

func (v value) required() value {
	if !v.given() {
		v.problem("%s is missing", v.name)
	}
	return v
}

func (v value) count() int {
	if !v.given() {
		return 0
	}
	n, err := strconv.ParseFloat(v.number(), 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > textfile.MaxTokens {
		v.problem("%s is %.40s; it must be a whole number from 0 to %d", v.name, v.Raw, textfile.MaxTokens)
		return 0
	}
	return int(n)
}

// number returns a number's digits, which some converters put in quotes.
func (v value) number() string { return strings.Trim(v.Raw, `"`) }

// cached reads a count of cached tokens, where none is not the same as 0.
func (v value) cached() int {
	if !v.given() {
		return -1
	}
	return v.count()
}

func (v value) moment(unit time.Duration) time.Duration {
	if !v.given() {
		return 0
	}
	d, ok := table.Scale(v.number(), unit)
	if !ok || d < 0 {
		v.problem("%s is %.40s; it must be a number of %s, from 0 up", v.name, v.Raw, unit.String()[1:])
		return 0
	}
	return d
}

// since reads a moment, and returns how long after start it came.
func (v value) since(start, unit time.Duration) time.Duration {
	at := v.moment(unit)
	if at == 0 {
		return 0
	}
	if at < start || at-start > table.MaxLatency {
		v.problem("%s is %.40s, which is not within 30 days after the request's start", v.name, v.Raw)
		return 0
	}
	return at - start
}

func (v value) latency(unit time.Duration) time.Duration { return v.since(0, unit) }
