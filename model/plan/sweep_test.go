package plan

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model"
)

func axes(t testing.TB, texts ...string) (all []Axis) {
	t.Helper()
	for _, text := range texts {
		axis, err := ParseAxis(text)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, axis)
	}
	return all
}

func TestSweep(t *testing.T) {
	s, d := load(t, shared, "colocated", "max_queued_requests=8", "load=4", "streams.0.arrivals.duration=20m")
	sweep, err := RunSweep(t.Context(), s, d, axes(t, "replicas=3,1,2", "hicache.size_gb=0,150,50,40", "slo.ttft_p99=30s"), SweepOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var cheapest []map[string]any
	for _, p := range sweep.Points {
		sets := []string{"replicas=" + sweep.Axes[0].Values[p.Index[0]], "hicache.size_gb=" + sweep.Axes[1].Values[p.Index[1]]}
		if want := simulate(t, s, d, model.Trial{Seed: s.Seed}, sets...); !reflect.DeepEqual(p.Summary, want) {
			t.Errorf("%v differs from a prediction with %v", p.Set, sets)
		}
		fits := p.Set["hicache.size_gb"] != 150.0
		if want := fits && p.TTFT.P99 <= 30 && p.RejectedRate <= 0.05; p.MeetsSLO != want {
			t.Errorf("%v: meets SLO = %v", p.Set, p.MeetsSLO)
		}
		if p.Cheapest {
			cheapest = append(cheapest, p.Set)
		}
	}
	if want := []map[string]any{{"replicas": 1.0, "hicache.size_gb": 40.0, "slo.ttft_p99": "30s"}}; len(sweep.Points) != 12 || !reflect.DeepEqual(cheapest, want) {
		t.Errorf("of %d points, the cheapest = %v", len(sweep.Points), cheapest)
	}
	if len(sweep.Warnings) != 1 || sweep.Warnings[0].Code != "hicache_does_not_fit" {
		t.Errorf("warnings = %v", sweep.Warnings)
	}
}

func TestSweepRefusals(t *testing.T) {
	s, d := load(t, "burst", "colocated")
	for want, texts := range map[string][]string{
		"1,000,000,000 points":      {"seed=1..1000", "tp=1..1000", "replicas=1..1000"},
		"about 1,000,000,000 reque": {"load=10000", "max_queued_requests=1..1000"},
		"a point takes at most":     {"load=1,300000"},
		"replicas":                  {"replica=1,2"},
		"varied twice":              {"tp=1", "tp=2"},
		"fast":                      {"prefill.tokens_per_s=100,fast"},
		"at model=lama":             {"model=lama", "hicache.size_gb=1"},
	} {
		_, err := RunSweep(t.Context(), s, d, axes(t, texts...), SweepOptions{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: error = %v, want %q", texts, err, want)
		}
	}
}

var valueCases = map[string]string{
	"4, 8,16,8":                 "4 8 16",
	"1..3,10":                   "1 2 3 10",
	"10s..30s:10s":              "10s 20s 30s",
	"1:7:3":                     "1 4 7",
	"0.1..0.3:0.1":              "0.1 0.2 0.3",
	"1k..9k:x2":                 "1k 2k 4k 8k",
	"500..1.5k:500":             "500 1000 1500",
	"500ms..1s:250ms":           "0.5s 0.75s 1s",
	"1%..2%":                    "1% 2%",
	"../a.json,{a: 1, b: 2}":    "../a.json {a: 1, b: 2}",
	"":                          "error: empty",
	"1,,2":                      "error: empty",
	"15,000":                    "error: not 15,000",
	"5..1":                      "error: must rise",
	"1..5:0":                    "error: never reaches",
	"0..8:x2":                   "error: never reaches",
	"1..8:x1":                   "error: above 1",
	"0.5..2":                    "error: needs a step",
	"1s..2GB":                   "error: same unit",
	"1..many":                   "error: not a number",
	"1..1000000000000000000000": "error: 1e+21 points",
}

func TestParseValues(t *testing.T) {
	for list, want := range valueCases {
		values, err := ParseValues(list)
		if message, bad := strings.CutPrefix(want, "error: "); bad {
			if err == nil || !strings.Contains(err.Error(), message) {
				t.Errorf("%q: error = %v, want %q", list, err, message)
			}
		} else if got := strings.Join(values, " "); got != want || err != nil {
			t.Errorf("%q = %q, %v; want %q", list, got, err, want)
		}
	}
}

func FuzzParseAxis(f *testing.F) {
	for list := range valueCases {
		f.Add("load=" + list)
	}
	f.Fuzz(func(t *testing.T, text string) {
		axis, err := ParseAxis(text)
		if err == nil && (axis.Key == "" || len(axis.Values) == 0 || len(axis.Values) > maxPoints || slices.Contains(axis.Values, "")) {
			t.Errorf("%q gave key %q and %d values", text, axis.Key, len(axis.Values))
		}
	})
}
