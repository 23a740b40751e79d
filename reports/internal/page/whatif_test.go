package page

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/fixture"
)

func controlOf(key string) string { return fmt.Sprintf(`$("#controls [aria-label='%s']")`, key) }

func buttonOf(label string) string {
	return fmt.Sprintf(`$$("button").find(b => b.textContent == %q)`, label)
}

// cellsOf is a column of the table of points.
func cellsOf(name string) string {
	return fmt.Sprintf(`$$(".points td[data-label='%s']").map(td => td.textContent)`, name)
}

func TestBrowserSweep(t *testing.T) {
	r := newReader(t)
	page := sweepPage(t, surge("slo.max_rejected=1%"),
		"max_queued_requests=1..64", "replicas=1..10", "schedule_policy=fcfs,lpm")
	r.read("1280 points", page, func(v view) {
		r.want(verdictText, "The cheapest way to meet the targets is", "Run 3 replicas, in place of 1.")
		r.want(verdictText, "more than now", "2 GPUs more and 2,920 a month more")
		r.want(verdictText, questions...)
		r.checkControls()
		r.checkPinning(v)
		r.checkTable()

		r.press(`$("#charts select")`, "g", "o") // goodput, where more is better
		r.wantTrue(`(cells => cells.length > 1 && cells.every((c, i) => !i || c.green >= cells[i - 1].green))(
			$$(".heat .painted").filter(td => !td.textContent.includes("✓"))
			.map(td => ({goodput: parseFloat(td.textContent), green: +td.style.background.match(/\d+/g)[1]}))
			.sort((a, b) => a.goodput - b.goodput))`)
		r.want(`location.hash`, "chart=goodput")
	})

	r.TB = t
	r.use(desktop)
	r.load(serve(t, render(t, page, r.library), "sandbox"))
	r.want(`document.body.innerText`, "The cheapest way", "GPUs", "meets SLO, cheapest", "Blue meets every target")
	r.wantTrue(`!$("#controls").checkVisibility()`)
}

func (b *browser) checkControls() {
	b.Helper()
	const charts = `$("#charts .grid").innerText`
	before := b.text(charts)
	b.press(controlOf("replicas"), "Home")
	b.press(controlOf("max_queued_requests"), "End", "ArrowLeft")
	b.press(controlOf("schedule_policy"), "ArrowDown")
	b.want(`$(".verdict.bad").innerText`, "max_queued_requests=63, replicas=1, schedule_policy=lpm", "TTFT p95 (",
		"--max-queued-requests from 32 to 63", "--schedule-policy lpm", "No further GPUs")
	if b.text(charts) == before {
		b.Error("the charts stayed as they were")
	}
	if got := b.copied(`$(".verdict .copy")`, true); got != "--max-queued-requests 63" {
		b.Errorf("the clipboard has %q", got)
	}
	b.click(controlOf("replicas")) // in its middle
	b.wantTrue(`/replicas=[56]/.test($(".verdict.good h2").innerText)`)
	b.click(`$(".heat td")`)
	b.want(verdictText, "max_queued_requests=1, replicas=10")
	b.click(`$(".bars > :last-of-type")`)
}

func (b *browser) checkPinning(v view) {
	b.Helper()
	b.press(buttonOf("Best"), "Enter")
	b.press(buttonOf("Pin to compare"), "Enter")
	b.press(controlOf("replicas"), "ArrowRight", "ArrowRight", "ArrowRight")
	b.want(`$(".comparison").innerText`, "pinned", "replicas\t3\t6", "GPUs\t3\t6\t+100%")
	const shown = `$(".opening").innerText`
	seen := b.text(shown)
	b.open(b.copied(buttonOf("Copy link"), v.scheme == "dark"))
	if got := b.text(shown); got != seen {
		b.Errorf("the link shows\n%s\nand not\n%s", got, seen)
	}
	b.wantFit(v)
	b.click(buttonOf("Unpin"))
	b.wantTrue(`!$(".comparison").innerText && !location.hash.includes("pin")`)
}

func (b *browser) checkTable() {
	b.Helper()
	b.want(cellsOf("result")+`[0]`, "cheapest")
	b.wantTrue(cellsOf("result") + `.every(result => result.startsWith("meets SLO"))`)
	b.press(buttonOf("GPUs"), "Enter")
	b.wantTrue(cellsOf("GPUs") + `[0] == 1`)
	b.click(buttonOf("GPUs"))
	b.wantTrue(cellsOf("GPUs") + `[0] == 10`)
	b.press(`$("[type=search]")`, strings.Split("replicas=1 lpm", "")...)
	b.want(`$(".tools output").innerText`, "25 of 64 points")
	b.press(buttonOf("Show more"), "Enter")
	b.want(`$(".tools output").innerText`, "64 of 64 points")
	b.press(`$(".points td button")`, "Enter")
	b.want(verdictText, "replicas=1, schedule_policy=lpm")
	b.press(`$("[type=checkbox]")`, " ")
	b.want(`$(".tools output").innerText`, "0 of 0 points")
}

func TestBrowserSize(t *testing.T) {
	r := newReader(t)
	r.read("size", sizePage(t), func(view) {
		r.want(verdictText, "The cheapest fleet that meets the SLO has 1 replica", "prefill.tokens_per_s=40000")
		r.want(verdictText, questions...)
		r.press(controlOf("growth"), "ArrowDown")
		r.want(verdictText, "To serve a growth of 2 takes", "--set growth=2")
		r.press(controlOf("prefill.tokens_per_s"), "ArrowLeft")
		r.want(verdictText, "To serve this load takes 3 GPUs", "A smaller fleet would miss", "2 GPUs more")
		r.want(`$("#controls output").innerText`, "other controls moved too")
		r.press(controlOf("prefill.tokens_per_s"), "Home")
		r.want(`$(".verdict.bad").innerText`, "No fleet with prefill.tokens_per_s=500", "Even with an idle replica")
		r.press(buttonOf("Best"), " ")
		r.press(controlOf("fleet"), "P")
		r.want(verdictText, "--disaggregation-mode")
		r.want(`$(".timeline").innerText`, "Replicas against demand", "demand, if its peak")
	})
}

func TestBrowserKeepsNamesAsTextInControlsAndTheFragment(t *testing.T) {
	const key, value = `<img src=x onerror=alert(1)>&a=#%`, `"'></option></select><img src=y> +&~pin.=%41`
	r := newReader(t)
	sweep := fixture.GridSweep(plan.Axis{Key: key, Values: []string{"a", "b", value}})
	r.read("names", Page{Sweep: sweep}, func(view) {
		r.press(`$("#controls select")`, "End")
		r.click(buttonOf("Pin to compare"))
		link := r.text("location.href")
		r.open(link)
		r.want(`$(".opening").innerText`, key+"="+value, "What if", key, "pinned", key, value, value)
		r.wantTrue(`!$("img")`)

		page, _, _ := strings.Cut(link, "#")
		r.open(page + "#" + url.Values{key: {"<img src=z>"}}.Encode() + "&%")
		r.want(`$(".opening").innerText`, "The cheapest way", "a point that this page does not have")
		r.wantTrue(`!$("img")`)
	})
}

// BenchmarkSweepOf10000Points has the targets of 2 s to open, 100 ms for a control, and 5 MB.
func BenchmarkSweepOf10000Points(b *testing.B) {
	page := sweepPage(b, surge("slo.max_rejected=1%"),
		"max_queued_requests=1..100", "replicas=1..5", "load=0.5..2.4:0.1")
	html := render(b, page, embeddedECharts())
	browser, address := startBrowser(b), serve(b, html, "")
	browser.use(desktop)
	var opening, moving time.Duration
	for b.Loop() {
		began := time.Now()
		browser.open(address)
		opening = max(opening, time.Since(began))
		for range 20 {
			began = time.Now()
			browser.press(controlOf("max_queued_requests"), "ArrowRight")
			browser.eval(`new Promise(done => requestAnimationFrame(() => setTimeout(done)))`, nil) // it is painted
			moving = max(moving, time.Since(began))
		}
	}
	b.ReportMetric(float64(len(html)), "bytes/page")
	b.ReportMetric(float64(opening.Milliseconds()), "worst-ms/open")
	b.ReportMetric(float64(moving.Milliseconds()), "worst-ms/control")
}
