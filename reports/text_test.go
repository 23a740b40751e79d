package reports

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spillway-llm/spillway/model/record"
)

func written(t *testing.T, write func(*strings.Builder) error) string {
	t.Helper()
	var b strings.Builder
	if err := write(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestPlain(t *testing.T) {
	for in, want := range map[string]string{
		"agents 代理 <b>":     "agents 代理 <b>",
		"a\r\n::error::b":   "a  ::error::b",
		"\x1b[2J\u009b\xff": `\x1b[2J\u009b\xff`,
		"left\u202eright":   `left\u202eright`,
	} {
		if got := Plain(in); got != want {
			t.Errorf("Plain(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestWriteTableAlignsWideCharacters(t *testing.T) {
	got := written(t, func(b *strings.Builder) error {
		return WriteTable(b, []string{"name", "n", "note"}, [][]string{{"代理", "1,000", "a\tb"}, {"x", "5"}})
	})
	if diff := cmp.Diff("  name      n  note\n  代理  1,000  a b\n  x         5\n", got); diff != "" {
		t.Error(diff)
	}
}

func TestWriteJSONAlwaysListsWarnings(t *testing.T) {
	type result struct {
		Warnings []string `json:"warnings"`
		After    int      `json:"after"`
	}
	for want, v := range map[string]any{
		`{"warnings":[]}`:                       struct{}{},
		`{"a":{"warnings":null},"warnings":[]}`: map[string]any{"a": map[string]any{"warnings": nil}},
		`{"warnings":[],"after":1}`:             result{After: 1},
		`{"warnings":["<x>"],"after":0}`:        result{Warnings: []string{"<x>"}},
	} {
		got := written(t, func(b *strings.Builder) error { return WriteJSON(b, v) })
		if strings.Join(strings.Fields(got), "") != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	var b strings.Builder
	if err := WriteJSON(&b, math.NaN()); err == nil || b.Len() > 0 {
		t.Errorf("NaN wrote %q with error %v", b.String(), err)
	}
}

func TestWriteSummary(t *testing.T) {
	s := queuedRun("a", 20).Summary(record.Targets{})
	want := `run\x1b (measured)
  requests    20 in 29 s
  ok          14 (70%)
  rejected    6 (30%), all with 503
  reasons     queue_full 6
  throughput  0.483 ok requests/s, 2,897 prompt tok/s, 5.31 output tok/s

                    mean     p50     p90     p95     p99     max
  TTFT            7.43 s     8 s    10 s    10 s    10 s    10 s
  inter-token     100 ms  100 ms  100 ms  100 ms  100 ms  100 ms
  end to end      8.43 s     9 s    11 s    11 s    11 s    11 s
  time to reject    1 ms    1 ms    1 ms    1 ms    1 ms    1 ms
`
	if diff := cmp.Diff(want, written(t, func(b *strings.Builder) error { return WriteSummary(b, "run\x1b", s) })); diff != "" {
		t.Error(diff)
	}
}

func TestWriteComparisonGivesThePredictionsError(t *testing.T) {
	measured := record.Summary{Requests: 10, TTFT: record.Stats{Count: 5, P99: 20}, RejectedRate: 0.5}
	predicted := record.Summary{Requests: 10, TTFT: record.Stats{Count: 6, P99: 21}, RejectedRate: 0.4, CacheReported: true, HitRate: 0.3}
	want := `            measured  predicted         error
  requests        10         10
  TTFT p99      20 s       21 s         +5.0%
  rejected       50%        40%  -10.0 points
  hit rate         -        30%             -
`
	if diff := cmp.Diff(want, written(t, func(b *strings.Builder) error { return WriteComparison(b, measured, predicted) })); diff != "" {
		t.Error(diff)
	}
}

func TestWriteWarningsWrapsAndDropsRepeats(t *testing.T) {
	long := record.Warning{Message: strings.Repeat("word ", 20)}
	got := written(t, func(b *strings.Builder) error { return WriteWarnings(b, []record.Warning{long, long}) })
	if want := "warning:" + strings.Repeat(" word", 18) + "\n         word word\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
