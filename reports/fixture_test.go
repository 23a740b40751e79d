package reports

import (
	"bytes"
	"encoding/json"
	"html"
	"regexp"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
)

// queuedRun is n requests, one a second, to a server that takes 2 s for each and lets 5 wait.
func queuedRun(name string, n int) *record.Run {
	run := &record.Run{Meta: record.Meta{Kind: record.Measured, Name: name, Complete: true}, Requests: make([]record.Request, n)}
	var free time.Duration
	for i := range run.Requests {
		sent := time.Duration(i) * time.Second
		r := record.Request{Seq: i, Stream: name, Scheduled: sent, Dispatched: sent, Sent: sent, Final: true, PromptTokens: 6000, CachedTokens: -1}
		if free-sent > 8*time.Second {
			r.Outcome, r.Code, r.Reason, r.E2E = record.Rejected, 503, record.ReasonQueueFull, time.Millisecond
			r.Error = "The request queue is full."
		} else {
			free = max(free, sent) + 2*time.Second
			r.Code, r.TTFT, r.E2E, r.OutputTokens = 200, free-sent, free-sent+time.Second, 11
		}
		run.Requests[i] = r
	}
	return run
}

func replayed(run *record.Run) RunResult {
	p := &model.Prediction{Summary: run.Summary(record.Targets{}), Run: run}
	p.Interval.TTFTP99, p.Interval.RejectedRate = [2]float64{9, 11}, [2]float64{0.4, 0.5}
	return RunResult{Run: run, Prediction: p}
}

func someAdvice() *plan.Advice {
	return &plan.Advice{
		Verdict: "Limit the queue to 5. It cannot also keep rejections low.",
		Flags:   plan.Flags{Server: []string{"--max-queued-requests", "5"}},
		Queue:   plan.Queue{Key: "max_queued_requests"},
		HiCache: plan.HiCache{Enable: true, Tokens: 2e6, DeviceTokens: 2e5, UsableGB: 350},
		TradeOff: []plan.LimitPoint{
			{Limit: 1, TTFTP99S: 4, RejectedRate: 0.6}, {Limit: 5, TTFTP99S: 10, RejectedRate: 0.5, Advised: true}, {TTFTP99S: 90, Current: true},
		},
		Curve: []plan.CurvePoint{{Tokens: 1e5, HitRate: 0.1, HostGB: 10}, {Tokens: 3e6, HitRate: 0.7, HostGB: 300}},
	}
}

// gridSweep has a p99 of 1 s more at each point, and meets its SLO at the first three.
func gridSweep(axes ...plan.Axis) *plan.Sweep {
	size := 1
	for _, a := range axes {
		size *= len(a.Values)
	}
	sweep := &plan.Sweep{Axes: axes, HasSLO: true, Points: make([]plan.Point, size)}
	for i := range sweep.Points {
		p := &sweep.Points[i]
		p.Requests, p.TTFT, p.RejectedRate = 100, record.Stats{Count: 100, P99: float64(i + 1)}, 1/float64(i+2)
		p.MeetsSLO, p.Cheapest = i < 3, i == 1
	}
	return sweep
}

// fullPage has every kind of chart, with name wherever a user or a server can put text.
func fullPage(name string) Page {
	run := queuedRun(name, 60)
	run.Command, run.Server.Model, run.Warnings = name, name, []record.Warning{{Code: "x", Message: name}}
	run.Requests[59].Stream, run.Requests[59].Error, run.Requests[59].Reason = "other", name, name
	run.Samples = []record.Sample{{Source: name, Queued: 1}, {Source: "other", Queued: 2}}
	advice := someAdvice()
	advice.Why, advice.Flags.Router = []string{name}, []string{name}
	return Page{
		Title: name, Note: name, Command: name + " again", Version: name, Plan: advice,
		Runs:  []RunResult{replayed(run), replayed(queuedRun("second", 30))},
		Sweep: gridSweep(plan.Axis{Key: "load", Values: []string{"1", "2", name}}, plan.Axis{Key: name, Values: []string{name, "b"}}),
		Deployment: &model.Deployment{
			Model: "llama-3.3-70b", Prefill: model.Prefill{TokensPerS: 3300, Overhead: 50 * time.Millisecond},
		},
	}
}

func render(tb testing.TB, page Page, library []byte) string {
	tb.Helper()
	var b bytes.Buffer
	if err := writeHTML(&b, page, library); err != nil {
		tb.Fatal(err)
	}
	return b.String()
}

// drawnSeries is a series as ECharts receives it.
type drawnSeries struct {
	Name string
	Data []json.RawMessage
}

var figurePattern = regexp.MustCompile(`(?s)<figure.*?<h3>(.*?)</h3>.*?<script type="application/json">(.*?)</script>`)

// drawn returns the series of each chart in a page, by title.
func drawn(t *testing.T, page string) map[string][]drawnSeries {
	t.Helper()
	found := map[string][]drawnSeries{}
	for _, match := range figurePattern.FindAllStringSubmatch(page, -1) {
		var option struct{ Series []drawnSeries }
		if err := json.Unmarshal([]byte(match[2]), &option); err != nil {
			t.Fatalf("%s: %v in %.200s", match[1], err, match[2])
		}
		found[html.UnescapeString(match[1])] = option.Series
	}
	return found
}
