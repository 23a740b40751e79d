package monitor

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/servers"
)

// cmd/spillway tests the queries against a real Prometheus. These fakes give what that one will not.

func open(t *testing.T, handler http.HandlerFunc, path string) (*Target, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	root, _ := remote.ParseAddress(server.URL + path)
	return Open(t.Context(), remote.Access{Root: root, APIKey: "s3cret-token"}, "")
}

const (
	answers = "sglang:time_to_first_token_seconds_count"
	day     = 24 * time.Hour
)

var week = history.Span{From: 20_000 * day, To: 20_007 * day}

// answeredBy is each replica's counter: one request a second, and five in one hour of the fifth day.
func answeredBy(seconds float64) float64 {
	return seconds + 4*min(max(seconds-(week.From+4*day).Seconds(), 0), 3600)
}

var rangeOf = regexp.MustCompile(`\[(\d+)ms\]$`)

// prometheus has so many replicas, scraped every 15 s. It refuses a reply of more than limit samples.
func prometheus(replicas, limit int, samples *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		number := func(name string) float64 { n, _ := strconv.ParseFloat(r.FormValue(name), 64); return n }
		from, to, step := number("start"), number("end"), number("step")
		if m := rangeOf.FindStringSubmatch(r.FormValue("query")); m != nil {
			length, _ := strconv.ParseFloat(m[1], 64)
			from, to, step = 15*math.Ceil((number("time")-length/1000)/15), number("time"), 15
		}
		var values [][]any
		for i := 0.0; step > 0 && from+i*step <= to+1e-4; i++ {
			at := from + i*step
			values = append(values, []any{json.Number(fmt.Sprintf("%.3f", at)), fmt.Sprint(answeredBy(at))})
		}
		var labels, matrix []any
		for pod := range replicas {
			labels = append(labels, map[string]string{"pod": fmt.Sprint(pod)})
			matrix = append(matrix, map[string]any{"metric": labels[pod], "values": values})
		}
		if replicas*len(values) > limit {
			w.WriteHeader(http.StatusUnprocessableEntity)
			fmt.Fprint(w, `{"status":"error","errorType":"execution","error":"query would load too many samples"}`)
			return
		}
		samples.Add(int64(replicas * len(values)))
		var data any = map[string]any{"resultType": "matrix", "result": matrix}
		switch {
		case strings.HasSuffix(r.URL.Path, "/values"):
			data = []string{"up", answers}
		case strings.HasSuffix(r.URL.Path, "/series"):
			data = labels
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"status": "success", "data": data})
	}
}

func fetch(t *testing.T, handler http.HandlerFunc, path string) (*history.History, error) {
	t.Helper()
	target, err := open(t, handler, path)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	c := history.NewCollector(nil)
	if err := target.Fetch(t.Context(), c, nil, week, func(string) {}); err != nil {
		return nil, err
	}
	return c.History(week)
}

func TestAWeekIsSketchedAndItsPeakFetchedWhole(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]int{"at once": 1e6, "in parts": 5000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const replicas, scrapes = 100, 7 * 24 * 240
			var samples atomic.Int64
			h, err := fetch(t, prometheus(replicas, limit, &samples), "/graph?g0.expr=up")
			if err != nil {
				t.Fatal(err)
			}
			want := replicas * (answeredBy(week.To.Seconds()) - answeredBy(week.From.Seconds()))
			if got := h.Answered(h.Span); math.Abs(got/want-1) > 1e-4 || samples.Load() > replicas*scrapes/50 {
				t.Errorf("%.0f requests of %.0f, from %d samples", got, want, samples.Load())
			}
			if peak := h.Detailed[0]; len(h.Detailed) != 2 || h.Interval(peak) != 15*time.Second {
				t.Errorf("the detail is %v, with a scrape every %v", h.Detailed, h.Interval(peak))
			}
			if peak := h.Detailed[0]; !peak.Holds(week.From + 4*day + 30*time.Minute) {
				t.Errorf("the peak is taken to be %v", peak)
			}
		})
	}
}

func TestFaultsNameTheirFix(t *testing.T) {
	t.Parallel()
	reply := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	data := func(json string) http.HandlerFunc { return reply(200, `{"status":"success","data":`+json+"}") }
	// on is a sound Prometheus, but for one path.
	on := func(path string, broken http.HandlerFunc) http.HandlerFunc {
		sound := prometheus(1, 1e6, new(atomic.Int64))
		return func(w http.ResponseWriter, r *http.Request) {
			map[bool]http.HandlerFunc{true: broken, false: sound}[strings.HasSuffix(r.URL.Path, path)](w, r)
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"neither a Prometheus nor a model server":          reply(200, "<html>Grafana</html>"),
		"credentials (HTTP 401: bad token REDACTED): give": reply(401, "bad token s3cret-token"),
		"credentials (HTTP 403":                            on("query_range", reply(403, "no")),
		"redirects (HTTP 302)":                             reply(302, ""),
		"once it is ready":                                 reply(503, "Service Unavailable"),
		"start SGLang with --enable-metrics":               on("values", data(`["up"]`)),
		"widen the range":                                  on("series", data(`[]`)),
		"--match model_name=b":                             on("series", data(`[{"model":"a"},{"model":"b"}]`)),
		"cut short":                                        on("query_range", data(`{"resu`)),
		"504 the limit was hit): try again":                on("query_range", reply(504, "the limit was hit")),
		"partial reply (store 2 is down)": on("query_range", reply(200,
			`{"status":"success","warnings":["store 2 is down"],"data":{"resultType":"matrix","result":[]}}`)),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			if _, err := fetch(t, handler, ""); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// engine answers ten requests between two readings of a page. It fails the test if it is sent anything.
func engine(t *testing.T, metrics, loads bool, authorization *atomic.Value) http.HandlerFunc {
	var scrapes, polls atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		authorization.Store(r.Header.Get("Authorization"))
		switch path := r.URL.Path; {
		case path == "/v1/models":
			fmt.Fprint(w, `{"data":[{"id":"m","owned_by":"sglang"}]}`)
		case path == "/metrics" && metrics:
			fmt.Fprintf(
				w,
				"%s{model_name=\"m\"} %d\nsglang:num_running_reqs{team=\"x\"} 1\n",
				answers,
				10*scrapes.Add(1),
			)
		case path == "/v1/loads" && loads:
			n := polls.Add(1)
			fmt.Fprintf(w, `{"loads":[{"num_running_reqs":2,"total_received_reqs":%d,"decode_moments":[%d]}]}`,
				10*n, 7*n)
		default:
			http.NotFound(w, r)
		}
	}
}

// watch takes two scrapes: one at its start, and one at its end, however slow the machine.
func watch(t *testing.T, handler http.HandlerFunc) (*history.History, string, error) {
	t.Helper()
	target, err := open(t, handler, "/v1")
	if err != nil {
		t.Fatal(err)
	}
	defer target.Close()
	c := history.NewCollector(nil)
	warnings, err := Watch(t.Context(), []*Target{target}, c, time.Microsecond, func(string) {})
	if err != nil {
		return nil, "", err
	}
	h, err := c.History(history.Always)
	return h, fmt.Sprint(warnings), err
}

func TestWatchingAServer(t *testing.T) {
	t.Parallel()
	h, warnings, err := watch(t, engine(t, true, true, new(atomic.Value)))
	if err != nil || len(h.Fleet) != 1 || h.Answered(h.Span) != 10 || h.Level(servers.Running, h.To) != 2 ||
		warnings != "[]" {
		t.Errorf("got %+v, %s, %v", h, warnings, err)
	}
	h, warnings, err = watch(t, engine(t, false, true, new(atomic.Value)))
	if err != nil || h.Answered(h.Span) != 10 || h.Increase(servers.Steps, h.Span) != 7 ||
		!strings.Contains(warnings, "--enable-metrics") {
		t.Errorf("with loads alone got %+v, %s, %v", h, warnings, err)
	}
	if _, _, err = watch(t, engine(t, false, false, new(atomic.Value))); !history.IsMendable(err) ||
		!strings.Contains(err.Error(), "start SGLang with --enable-metrics") {
		t.Errorf("with neither got %v", err)
	}
}

func TestWatchingARouterReadsItsWorkersWithoutTheKey(t *testing.T) {
	t.Parallel()
	var authorization atomic.Value
	var workers []string
	for range 2 {
		worker := httptest.NewServer(engine(t, true, false, &authorization))
		t.Cleanup(worker.Close)
		workers = append(workers, fmt.Sprintf(`{"url":%q,"model_id":"m"}`, worker.URL))
	}
	h, _, err := watch(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/workers" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"workers":[%s]}`, strings.Join(workers, ","))
	})
	if err != nil || len(h.Fleet) != 2 || h.Answered(h.Span) != 20 || authorization.Load() != "" {
		t.Errorf("got %+v, %v; the workers were sent %q", h, err, authorization.Load())
	}
}
