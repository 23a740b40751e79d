package page

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/fixture"
)

const markup = `</script></svg></title><img src=x onerror="alert(1)">{{.}}__f__{a|b}` + "\x1b[2J\u202e"

func TestPageOpensWithTheVerdictAndHasEveryChart(t *testing.T) {
	page := render(t, fullPage("first"), nil)
	at := 0
	for _, want := range []string{
		"Limit the queue to 5.", "<span>--max-queued-requests</span> <span>5</span>", "<figure",
		"memory ceiling: 350 GB", "TTFT p99 (s) by load and first", "TTFT p99 against load",
		"<h2>Warnings</h2>", "<h2>To reproduce this</h2>",
	} {
		next := strings.Index(page[at:], want)
		if next < 0 {
			t.Fatalf("%q is missing, or out of order", want)
		}
		at += next
	}
	charts := drawn(t, page)
	for _, title := range []string{
		"Queue depth", "TTFT against time", "TTFT against queue position", "Rejections",
		"TTFT distribution", "TTFT of each run", "Measured against predicted: TTFT p99",
		"Prefill rate against prompt length",
		"What each limit does to TTFT", "What each limit does to rejections", "Cache hit rate against size",
	} {
		if len(charts[title]) == 0 {
			t.Errorf("no chart %q", title)
		}
	}
	figures, stills := strings.Count(page, "<figure"), strings.Count(page, `<svg class="still"`)
	if figures != stills {
		t.Errorf("%d charts, of which %d have an SVG", figures, stills)
	}
	if page != render(t, fullPage("first"), nil) {
		t.Error("the same page gave different bytes")
	}
}

func TestNamesStayText(t *testing.T) {
	page, harmless := render(t, fullPage(markup), nil), render(t, fullPage("name"), nil)
	for _, tag := range []string{"<img", "</script", "</svg", "</title", "\x1b", "\u202e"} {
		if got, want := strings.Count(page, tag), strings.Count(harmless, tag); got != want {
			t.Errorf("%q appears %d times, want %d", tag, got, want)
		}
	}
	if !strings.Contains(page, "&lt;img src=x") {
		t.Error("the name is not shown")
	}
	drawn(t, page) // every option must still be JSON
}

func TestEChartsIsEmbeddedOrLinkedByHash(t *testing.T) {
	page := Page{Runs: []RunResult{{Run: fixture.QueuedRun("run", 9)}}}
	linked := render(t, page, nil)
	if !strings.Contains(linked, `src="`+echartsURL+`" integrity="`+echartsIntegrity+`"`) {
		t.Error("a build without ECharts does not link the pinned copy")
	}
	embedded := render(t, page, []byte("window.library = 1"))
	if !strings.Contains(embedded, "<script>window.library = 1</script>") || strings.Contains(embedded, "https://") {
		t.Error("a build with ECharts does not stand alone")
	}
}

func TestOddRunsStillMakeAPage(t *testing.T) {
	edit := func(change func(*record.Request)) *record.Run {
		run := fixture.QueuedRun("odd", 20)
		for i := range run.Requests {
			change(&run.Requests[i])
		}
		return run
	}
	untimed := edit(func(r *record.Request) { r.Sent = 0 })
	untimed.Warnings = []record.Warning{{Code: record.WarnNoSendTimes, Message: "no send times"}}
	for name, run := range map[string]*record.Run{
		"empty":       {},
		"one request": fixture.QueuedRun("one", 1),
		"all failed":  edit(func(r *record.Request) { r.Outcome, r.TTFT = record.Failed, 0 }),
		"all warm-up": edit(func(r *record.Request) { r.Warmup = true }),
		"no time":     edit(func(r *record.Request) { r.Sent, r.TTFT, r.E2E = 0, 0, 0 }),
		"untimed":     untimed,
	} {
		page := render(t, Page{Runs: []RunResult{replayed(run), {Run: run}}}, nil)
		if body, _, _ := strings.Cut(page, "<script>"); strings.Contains(body, "NaN") || strings.Contains(body, "Inf") {
			t.Errorf("%s: the page holds a value that is not a number", name)
		}
		if _, ok := drawn(t, page)["TTFT against time"]; ok && run == untimed {
			t.Error("a run without send times is drawn against time")
		}
	}
	for _, page := range []Page{{Runs: []RunResult{{}}}, {Sweep: &plan.Sweep{}}} {
		if Write(t.Context(), io.Discard, page) == nil {
			t.Errorf("no error for %+v", page)
		}
	}
}

func TestACancelledPageWritesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, page := range []Page{{}, fullPage("name")} {
		var b strings.Builder
		if err := Write(ctx, &b, page); !errors.Is(err, context.Canceled) || b.Len() > 0 {
			t.Errorf("wrote %d bytes, with the error %v", b.Len(), err)
		}
	}
}

// echartsSize is a little more than the embedded library, which a test may not have.
const echartsSize = 1_200_000

func TestMillionRequestsFitAndKeepTheTail(t *testing.T) {
	if testing.Short() {
		t.Skip("makes a million requests")
	}
	run := fixture.NoisyRun(1_000_000)
	slowest := &run.Requests[654_321]
	slowest.Outcome, slowest.TTFT = record.OK, 777*time.Second
	page := render(t, Page{Runs: []RunResult{{Run: run}}}, make([]byte, echartsSize))
	if len(page) > 5e6 {
		t.Errorf("the page has %d bytes", len(page))
	}
	charts := drawn(t, page)
	isSlowest := func(p json.RawMessage) bool { return strings.HasSuffix(string(p), ",777]") }
	for _, title := range []string{"TTFT against time", "TTFT against queue position", "TTFT distribution"} {
		if !slices.ContainsFunc(charts[title][0].Data, isSlowest) {
			t.Errorf("%s has lost the slowest request", title)
		}
	}
}

func TestManyRunsAndALargeSweepFit(t *testing.T) {
	values := make([]string, 100)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	sweep := fixture.GridSweep(plan.Axis{Key: "a", Values: values}, plan.Axis{Key: "b", Values: values})
	page := Page{Plan: someAdvice(), Sweep: sweep}
	run := replayed(fixture.NoisyRun(8000))
	for i := range 30 {
		run.Label = fmt.Sprint("run ", i)
		page.Runs = append(page.Runs, run)
	}
	for _, page := range []Page{page, {Sweep: sweep}} { // alone, it has its controls
		if size := len(render(t, page, make([]byte, echartsSize))); size > 5e6 {
			t.Errorf("the page has %d bytes", size)
		}
	}
}

func BenchmarkMillionRequests(b *testing.B) {
	page := Page{Runs: []RunResult{{Run: fixture.NoisyRun(1_000_000)}}}
	for b.Loop() {
		b.ReportMetric(float64(len(render(b, page, embeddedECharts()))), "bytes/page")
	}
}
