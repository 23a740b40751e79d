package importer

import (
	"bufio"
	"context"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/jsonfile"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/record"
)

// formats are the results in JSON that can be imported. The first that knows an object reads it.
var formats = []*format{
	&benchServing,
	&guideLLM,
	&aiPerf,
	&inferencePerf,
	&llmServingSim,
	&genAIBench,
	&llmPerf,
}

// format is one tool's way of saving its results.
type format struct {
	tool string // as users know it
	// marks are sets of dotted paths. An object that has all of one set is of this format.
	marks [][]string
	// read gets each top-level object of a file in turn, and adds its requests to the source.
	read func(*source, value)
}

func (f *format) knows(root value) bool {
	lacks := func(path string) bool { return !root.get(path).Exists() }
	return slices.ContainsFunc(f.marks, func(paths []string) bool { return !slices.ContainsFunc(paths, lacks) })
}

func formatOf(root value) *format {
	if root.get(aiPerfTotals).Exists() {
		return nil // its start_time and end_time would pass for those of a request
	}
	for _, f := range formats {
		if f.knows(root) {
			return f
		}
	}
	return nil
}

const isTrace = "this is a trace, with arrivals and sizes but no timings, so there is nothing to import; " +
	"to replay it, give it as trace.path in a scenario's stream"

const isTotals = "this file has only a benchmark's totals, which need no import; give it to spillway fit"

const aiPerfTotals = "time_to_first_token.avg"

// lookalikes are files that people will reasonably try, with what to do instead.
var lookalikes = []struct{ field, advice string }{
	{"input_length", isTrace},
	{"block_size", isTrace},
	{"attack", "this is part of a RUN, or vegeta's own output, which has no TTFT; " +
		"a RUN needs no import, so name its folder"},
	{"format_version", "this is part of a RUN, which needs no import; name its folder"},
	{aiPerfTotals, isTotals + ". To import AIPerf's requests, name profile_export.jsonl beside it"},
	{"results_ttft_s_mean", "this is LLMPerf's summary; import the file beside it, *_individual_responses.json"},
	{"load_summary", "this is inference-perf's summary; " +
		"set report.request_lifecycle.per_request and import per_request_lifecycle_metrics.json"},
}

// adviceFor explains an object that no format knows.
func adviceFor(root value) string {
	for _, l := range lookalikes {
		if root.get(l.field).Exists() {
			return l.advice
		}
	}
	var tools []string
	for _, f := range formats {
		tools = append(tools, f.tool)
	}
	return "the format is not known. import reads per-request results of " + strings.Join(tools, ", ") +
		"; write any other as a CSV with the columns arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status"
}

// source is a JSON result file being read.
type source struct {
	ctx        context.Context
	objects    *jsonfile.Objects
	problems   *textfile.Problems
	benchmarks []*benchmark
	requests   int
	whyEmpty   string // the problem to report if the file turns out to have no requests
}

func readJSON(ctx context.Context, text *bufio.Reader, problems *textfile.Problems) []*benchmark {
	s := &source{ctx: ctx, objects: jsonfile.NewObjects(text, problems), problems: problems}
	var first *format
	for s.objects.Next() {
		root := value{Result: s.objects.Value(), source: s}
		switch f := formatOf(root); {
		case f == nil && first == nil:
			root.problem("%s", adviceFor(root))
			return nil
		case first != nil && f != first:
			root.problem("this object lacks the fields of the %s records before it; "+
				"keep each tool's results in their own file", first.tool)
		default:
			first = f
			f.read(s, root)
		}
		if s.requests > textfile.MaxRequests {
			problems.Add(s.objects.Line, 0, "there are more requests than the limit of %d", textfile.MaxRequests)
			return nil
		}
	}
	if s.requests == 0 && s.whyEmpty != "" {
		problems.Add(0, 0, "%s", s.whyEmpty)
	}
	return s.benchmarks
}

// begin starts another benchmark, whose run will say that it came from that source.
func (s *source) begin(name string) *benchmark {
	b := newBenchmark(name)
	s.benchmarks = append(s.benchmarks, b)
	return b
}

// only returns the benchmark of a format that has one object for each request.
func (s *source) only(name string) *benchmark {
	if len(s.benchmarks) == 0 {
		s.begin(name)
	}
	return s.benchmarks[0]
}

// add takes a request with its times on the file's clock, and its outcome from succeed or fail.
func (s *source) add(b *benchmark, r record.Request) {
	if r.Outcome == record.OK && r.E2E > 0 {
		r.E2E = max(r.E2E, r.TTFT) // tools take the two from separate clock readings
	}
	b.add(&r)
	s.requests++
}
