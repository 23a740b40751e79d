package page

import (
	"bytes"
	"fmt"
	"image/png"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/fixture"
)

// reader opens pages in each view. Nothing that it does may make a page complain.
type reader struct {
	*browser
	t       *testing.T
	library []byte
}

func newReader(t *testing.T) reader {
	t.Helper()
	t.Parallel()
	library := embeddedECharts()
	if library == nil {
		lacking(t, "ECharts is not embedded: run `make echarts`")
	}
	return reader{startBrowser(t), t, library}
}

func (r reader) read(name string, page Page, check func(view)) {
	url := serve(r.t, render(r.t, page, r.library), "")
	for _, v := range views {
		r.t.Run(fmt.Sprintf("%s/%d-%s", name, v.width, v.scheme), func(t *testing.T) {
			r.TB, r.errors = t, nil
			r.use(v)
			r.open(url)
			r.wantFit(v)
			check(v)
			if len(r.errors) > 0 {
				t.Errorf("the console says %s", r.errors)
			}
		})
	}
}

// want fails unless the text of an expression has each of the parts, in their order.
func (b *browser) want(expression string, parts ...string) {
	b.Helper()
	all := b.text("%s", expression)
	rest := all
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			b.Errorf("%q is missing from %s, or out of order:\n%s", part, expression, all)
			return
		}
	}
}

func (b *browser) wantTrue(expression string) {
	b.Helper()
	if got := b.text("%s", expression); got != "true" {
		b.Errorf("%s is %s", expression, got)
	}
}

// wantFit holds for every page: it has one verdict, which on a desktop is all on the first screen, and nothing is
// out of sight to the side.
func (b *browser) wantFit(v view) {
	b.Helper()
	b.wantTrue(`$$(".verdict").length == 1`)
	b.wantTrue(fmt.Sprintf(`document.documentElement.scrollWidth <= %d`, v.width))
	if v.phone() {
		b.wantTrue(`$$(".scroll").every(table => table.scrollWidth <= table.clientWidth + 1)`)
	} else {
		b.wantTrue(`$(".answers dt:last-of-type").getBoundingClientRect().top < innerHeight - 20`)
	}
}

const verdictText = `$(".verdict").innerText`

var questions = []string{"Why", "What to change", "What it gains", "What it costs", "How far to trust it"}

func TestBrowserFirstScreens(t *testing.T) {
	r := newReader(t)
	r.read("overloaded", Page{Runs: []RunResult{{Label: "no-limit", Run: measured(surge("slo=null"), server())}}},
		func(view) {
			r.want(`$("h1").innerText`, "surge: ", " requests of about 2,100 tokens over ", "on sglang")
			r.want(`$(".verdict.bad").innerText`, "The server was overloaded", "Why", "the server could start 4.",
				"spillway plan no-limit")
			r.want(verdictText, questions...)
		})

	for name, rate := range map[string]string{"too fast": "200000", "too slow": "2000"} {
		page := planPage(t, surge(), server("prefill.tokens_per_s="+rate))
		page.Runs = []RunResult{judged(measured(surge("slo.ttft_p95=4s"), server("max_queued_requests=5")))}
		page.Runs[0].Prediction = predicted(surge(), page.Deployment)
		r.read("a model that is "+name, page, func(view) {
			r.want(`$(".verdict:not(.good) h2").innerText`, "The model does not match this run.")
			r.want(verdictText, "Its replay gives a p99 TTFT of", "This run met its targets.", "spillway fit")
			r.wantTrue(`!document.body.innerText.includes("command line")`)
		})
	}

	page := planPage(t, surge("slo.max_rejected=0%"), server())
	r.read("an SLO out of reach", page, func(view) {
		r.want(`$(".verdict.bad").innerText`, "No settings meet the whole SLO.", "it would take replicas=", " GPUs at ")
	})
	page.Runs = []RunResult{judged(measured(surge("slo.ttft_p95=4s"), server("max_queued_requests=5")))}
	r.read("beside a run that met its own", page, func(view) {
		r.want(`$(".verdict.wary h2").innerText`, "but the model does not expect that to hold")
	})

	page = observePage(t)
	r.read("observed", page, func(view) {
		r.want(`$(".verdict.bad").innerText`, "Production turned away or lost", "limit on the queue", "1 GPU at 2.00")
		r.want(verdictText, questions...)
	})
	page.Observation.Check.Missed = []string{"the mean TTFT"}
	r.read("observed, and not matched", page, func(view) {
		r.want(verdictText, "The replay does not match production", "Production turned away or lost", "Nothing yet.")
	})
}

// copied presses a button, and returns what that puts on the clipboard.
func (b *browser) copied(button string, byKey bool) string {
	b.Helper()
	b.eval(`addEventListener("copy", e => window.copied = e.clipboardData.getData("text/plain"))`, nil)
	b.eval(`addEventListener("click", e => window.label = e.target.textContent)`, nil) // which soon changes back
	if byKey {
		b.press(button, "Enter")
	} else {
		b.click(button)
	}
	b.want("window.label", "Copied")
	return b.text("window.copied")
}

func TestBrowserPlan(t *testing.T) {
	r := newReader(t)
	page := planPage(t, surge(), server("max_queued_requests=64"))
	limit := fmt.Sprint(page.Plan.Queue.Limit)
	r.read("plan", page, func(v view) {
		r.want(verdictText, questions...)
		r.want(verdictText, "change --max-queued-requests from 64 to "+limit, "more than now", "No further GPUs")
		r.wantTrue(`!$$(".verdict .command").some(c => /^Add.*max-queued-requests/s.test(c.innerText))`)
		r.wantTrue(`$$("pre").every(pre => pre.parentElement.querySelector("button.copy"))`)
		if got := r.copied(`$(".verdict .copy")`, v.scheme == "dark"); got != "--max-queued-requests "+limit {
			t.Errorf("the clipboard has %q", got)
		}

		const tradeOff = `$$("figure").find(f => f.innerText.startsWith("What each limit does to TTFT"))`
		r.want(tradeOff+`.innerText`, "the bound on slo.ttft_p95", "advised: "+limit, "now: 64", "p95 target: 2 s")
		r.press(tradeOff+`.querySelector(".live")`, "ArrowRight")
		r.wantTrue(`/the bound on slo.ttft_p95: \d/.test($(".tip:not([hidden])").innerText)`)

		r.press(`$("a[href='#warnings'], details summary")`, "Enter")
		r.wantTrue(`$$("details[open]").length == 1`)
	})
}

func TestBrowserTimeline(t *testing.T) {
	r := newReader(t)
	const (
		lane = `$$(".lane .live")[1]`
		// ranges lists those of an axis in all lanes, each once.
		ranges = `[...new Set($$(".lane .live").map(e => echarts.getInstanceByDom(e).getOption().%sAxis[0])
			.map(axis => axis.min + ".." + axis.max))].join()`
	)
	run := judged(predicted(surge(), server("max_queued_requests=20")).Run)
	r.read("run", Page{Runs: []RunResult{run}}, func(v view) {
		r.want(`$(".timeline").innerText`, "stretches that broke the SLO", "Arrivals", "Queue depth", "Running",
			"KV use", "Hit rate", "TTFT against time", "Where the TTFT went", "prefill", "waiting", "Rejections")
		whole, ys := r.text(ranges, "x"), r.text(ranges, "y")
		r.drag(lane, 0.4, 0.7, v.phone())
		zoomed := r.text(ranges, "x")
		if zoomed == whole || strings.Contains(zoomed, ",") || r.text(ranges, "y") != ys {
			t.Errorf("a drag took time from %s to %s, and y from %s to %s", whole, zoomed, ys, r.text(ranges, "y"))
		}

		const named = `$$(".timeline .key").map(key => $(".tip:not([hidden])").innerText
			.split("\n").some(line => line.startsWith(key.innerText.trim() + ": ")) == (key.ariaPressed == "true"))`
		for range 2 { // with all series, and then with one hidden
			x, y := r.spot(lane, 0.5)
			r.mouse("mouseMoved", x, y, 0)
			r.wantTrue(named + `.every(Boolean)`)
			r.click(`$$(".timeline .key")[1]`)
			if got := r.text(ranges, "x"); got != zoomed {
				t.Errorf("the legend took the zoom from %s to %s", zoomed, got)
			}
		}

		r.press(lane, "Escape", "+")
		closer := r.text(ranges, "x")
		r.press(`$(".timeline .key")`, " ")
		r.wantTrue(`$(".timeline .key").ariaPressed == "false"`)
		if closer == whole || closer == zoomed || r.text(ranges, "x") != closer {
			t.Errorf("by keyboard, %s became %s and then %s", whole, closer, r.text(ranges, "x"))
		}
		x, y := r.spot(lane, 0.5)
		r.mouse("mousePressed", x, y, 2)
		r.mouse("mouseReleased", x, y, 2)
		if got := r.text(ranges, "x"); got != whole {
			t.Errorf("a double click left %s of %s", got, whole)
		}
	})

	r.read("every chart", fullPage(markup), func(view) {
		r.eval(`new Promise(done => { $$("details").forEach(d => d.open = true);
			requestAnimationFrame(() => requestAnimationFrame(done)) })`, nil)
		r.wantTrue(`$$(".live").length > 15`)
		r.wantTrue(`$$(".live").every(e => e.querySelector("path") && e.querySelector("text"))`)
		r.wantTrue(`$$(".scroll").every(table => innerWidth > 500 || table.scrollWidth <= table.clientWidth + 1)`)
		r.wantTrue(`!$("img")`)
	})
}

func TestBrowserShowsChartsOffline(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	page := Page{Runs: []RunResult{{Run: fixture.QueuedRun("run", 60)}}}
	for _, test := range []struct {
		name, policy string
		library      []byte
		view         view
		ink          string
	}{
		{"scripts on and ECharts out of reach", "", nil, desktop, chart.Blue.Light},
		{"scripts off, dark and narrow", "sandbox", embeddedECharts(), phone, "#5aa7f5"},
		{"style sheets blocked too", "sandbox; default-src 'none'", embeddedECharts(), desktop, chart.Blue.Light},
	} {
		b.use(test.view)
		b.load(serve(t, render(t, page, test.library), test.policy))
		// The legends' swatches, which show even when the charts do not, come to under 600 pixels.
		if n := countPixels(t, b.screenshot(), test.ink); n < 2000 {
			t.Errorf("%s: only %d pixels have the colour of the data", test.name, n)
		}
	}
}

func countPixels(t testing.TB, data []byte, ink string) int {
	t.Helper()
	picture, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	var want [3]uint32
	if _, err := fmt.Sscanf(ink, "#%2x%2x%2x", &want[0], &want[1], &want[2]); err != nil {
		t.Fatal(err)
	}
	n := 0
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if r, g, b, _ := picture.At(x, y).RGBA(); [3]uint32{r >> 8, g >> 8, b >> 8} == want {
				n++
			}
		}
	}
	return n
}
