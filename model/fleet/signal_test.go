package fleet

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	prom "github.com/prometheus/common/model"

	"github.com/spillway-llm/spillway/internal/recorded"
	"github.com/spillway-llm/spillway/internal/recorded/promtest"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

// awkwardModel would break a query that took it for anything but text.
const awkwardModel = `a"} or up{x="\`

var (
	scrapedFrom = time.Date(2025, 3, 31, 12, 0, 0, 0, time.UTC)
	// ofAScheduler is what each one shows, in a pool of 300,000 tokens. Any other series shows 1,000.
	ofAScheduler = map[string]float64{
		"sglang:num_queue_reqs": 3, "sglang:num_running_reqs": 20, "sglang:num_used_tokens": 60_000,
		"sglang:token_usage":        0.2,
		"vllm:num_requests_waiting": 3, "vllm:num_requests_running": 20, "vllm:kv_cache_usage_perc": 0.2,
	}
	sampleLine = regexp.MustCompile(`(?m)^([\w:]+)\{(.*(?:tp_rank|engine)="0".*)\} \S+$`)
)

// scraped is five minutes of the scheduler's series on a real engine's page, with more labels and with some replaced.
// The load doubles for the last minute.
func scraped(page, more string, replaced ...string) string {
	var text strings.Builder
	for _, line := range sampleLine.FindAllStringSubmatch(page, -1) {
		value, known := ofAScheduler[line[1]]
		if !known {
			value = 1000
		}
		for at := time.Duration(0); at <= 5*time.Minute; at += scrapeEvery {
			if at == 4*time.Minute+scrapeEvery {
				value *= 2
			}
			fmt.Fprintf(&text, "%s{%s,%s} %g %d\n",
				line[1], strings.NewReplacer(replaced...).Replace(line[2]), more, value, scrapedFrom.Add(at).Unix())
		}
	}
	return text.String()
}

func TestQueriesGiveWhatWasSimulatedOnARealPrometheus(t *testing.T) {
	t.Parallel()
	sglang, vllm := recorded.Page(t, "sglang/metrics"), recorded.Page(t, "vllm/metrics")
	ours := []string{`"rig"`, fmt.Sprintf("%q", awkwardModel)}
	with := func(pairs ...string) []string { return slices.Concat(ours, pairs) }
	// Each engine has three schedulers of our model.
	history := strings.Join([]string{
		scraped(sglang, `instance="a"`, ours...),
		scraped(sglang, `instance="a"`, with(`tp_rank="0"`, `tp_rank="1"`)...), // repeats it
		scraped(sglang, `instance="b",dp_rank="0"`, ours...),
		scraped(sglang, `instance="b",dp_rank="0",priority="5"`, ours...), // is part of it
		scraped(sglang, `instance="b",dp_rank="1"`, with(`tp_rank="0"`, `tp_rank="1"`)...),
		scraped(sglang, `instance="c"`),
		scraped(vllm, `instance="d"`, ours...),
		scraped(vllm, `instance="e"`, ours...),
		scraped(vllm, `instance="e"`, with(`engine="0"`, `engine="1"`)...),
		scraped(vllm, `instance="f"`),
	}, "")
	server := v1.NewAPI(must(api.NewClient(api.Config{Address: promtest.Start(t, history+"# EOF\n").String()})))

	census, asked := engine.Census{Waiting: 3 * 3, Running: 3 * 20, UsedTokens: 3 * 60_000}, 0
	for _, sets := range [][]string{{}, {"kv=null"}, {"engine=vllm"}} {
		d := deployment(sets...)
		for _, s := range signalsOf(d) {
			query := s.query(lever.Engine(d).Monitoring, map[string]string{"model_name": awkwardModel}, 2*time.Minute)
			// Between two scrapes, where all releases agree on which of them a window holds.
			answer, _, err := server.Query(t.Context(), query, scrapedFrom.Add(5*time.Minute+time.Second))
			// KEDA refuses an answer with more than one element.
			got, _ := answer.(prom.Vector)
			if want := 1.5 * s.read(census); len(got) != 1 || math.Abs(float64(got[0].Value)/want-1) > 1e-9 {
				t.Errorf("%s gives %v and %v, want %v", query, got, err, want)
			}
			asked++
		}
	}
	if asked != 9 {
		t.Errorf("%d signals were tried", asked)
	}
}
