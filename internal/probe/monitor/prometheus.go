package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/servers"
)

// A long history of many replicas is too large to fetch whole. It is first sketched, with a sample every
// so often. Then every scrape is fetched of its busiest stretch and of an ordinary one.
const (
	// passSamples bounds the sketch, and the detail. That is about 100 MB of JSON.
	passSamples = 4_000_000
	// A replica has about so many series that are of use, and is scraped about this often.
	replicaSeries = 120
	usualScrape   = 15 * time.Second

	mostPoints, fewestPoints = 10_000, 200 // of a series in the sketch; Prometheus allows 11,000
	shortestDetail           = 10 * time.Minute
)

// Fetch collects a Prometheus's history of a span. It tells progress what it is doing.
func (t *Target) Fetch(
	ctx context.Context, into *history.Collector, match history.Match, span history.Span, progress func(string),
) error {
	q, err := newQuerier(t, into, match, progress)
	if err != nil {
		return err
	}
	replicas, err := q.discover(ctx, span)
	if err != nil {
		return err
	}
	points := passSamples / (replicas * replicaSeries)
	detail := max(time.Duration(points)*usualScrape, shortestDetail)
	if span.Length() <= detail {
		return q.all(ctx, "reading every scrape", span, 0)
	}

	points = min(max(points, fewestPoints), mostPoints)
	step := (span.Length() / time.Duration(points)).Truncate(time.Millisecond)
	sketch := history.Span{From: span.To - step*time.Duration(points), To: span.To}
	if err := q.all(ctx, "sketching the whole range", sketch, step); err != nil {
		return err
	}
	h, err := into.History(span)
	if err != nil {
		return err
	}
	if held := (history.Span{From: h.From - step, To: h.To + step}).Within(span); held.Length() <= detail {
		into.Forget(span) // the servers ran for only a small part of the range
		return q.all(ctx, "reading every scrape", held, 0)
	}
	into.Sketched = true
	for _, stretch := range worthDetail(h, sketch.Parts(points), max(int(detail/step), 1)) {
		into.Forget(stretch)
		into.Detailed = append(into.Detailed, stretch)
		if err := q.all(ctx, "reading every scrape of "+stretch.String(), stretch, 0); err != nil {
			return err
		}
	}
	return nil
}

// worthDetail picks the busiest n parts, and a shorter stretch round the median of the others that had traffic.
func worthDetail(h *history.History, parts []history.Span, n int) []history.Span {
	const shorter = 4
	tokens := h.Tokens(parts)
	busiest := history.Busiest(parts, tokens, n)
	n = max(n/shorter, 1)
	stretch := func(i int) history.Span { return history.Span{From: parts[i].From, To: parts[i+n-1].To} }
	var others []int
	for i := range len(parts) - n + 1 {
		if tokens[i] > 0 && stretch(i).Within(busiest).Length() < 0 {
			others = append(others, i)
		}
	}
	if len(others) == 0 {
		return []history.Span{busiest}
	}
	slices.SortStableFunc(others, func(a, b int) int { return int(tokens[a] - tokens[b]) })
	return []history.Span{busiest, stretch(others[len(others)/2])}
}

// discover finds the names under which metrics are stored, and settles the model before anything large is fetched.
// It returns about how many replicas there were.
func (q *querier) discover(ctx context.Context, span history.Span) (replicas int, err error) {
	q.progress("listing the metrics")
	stored, err := q.storedNames(ctx, span)
	if err != nil {
		return 0, err
	}
	var anchors []string
	for _, name := range stored {
		if n, ok := history.Recognise(name); ok {
			q.names[name] = n
			if n.IsAnchor() {
				anchors = append(anchors, name)
			}
		}
	}
	if len(anchors) == 0 {
		return 0, history.Mendable(fmt.Errorf("%s has no metrics of an engine from %s: %s, have Prometheus scrape "+
			"its /metrics, and check --from and --to", q.name, span, servers.MetricsHint()))
	}

	var models []string
	for _, name := range anchors {
		found, err := q.series(ctx, q.match.Selector(name, ""), span)
		if err != nil {
			return 0, err
		}
		matching := 0
		for _, labels := range found {
			model, label := labels.Model()
			models = append(models, model)
			if wanted := q.match.Model(); wanted == "" || wanted == model {
				matching, q.modelLabel = matching+1, label
			}
		}
		replicas = max(replicas, matching)
	}
	if len(models) == 0 {
		return 0, q.nothingMatches(span)
	}
	return max(replicas, 1), q.match.Choose(models, "model_name")
}

func (q *querier) nothingMatches(span history.Span) error {
	fix := "widen the range with --from and --to"
	if len(q.match) > 0 {
		fix = fmt.Sprintf("check --match for the labels %v, or %s", slices.Sorted(maps.Keys(q.match)), fix)
	}
	return history.Mendable(fmt.Errorf("%s has no series of an engine from %s: %s", q.name, span, fix))
}

// all fetches every known name: a sample each step, or with no step every scrape.
func (q *querier) all(ctx context.Context, doing string, span history.Span, step time.Duration) error {
	for i, name := range slices.Sorted(maps.Keys(q.names)) {
		q.progress(fmt.Sprintf("%s: metric %d of %d", doing, i+1, len(q.names)))
		if err := q.fetch(ctx, name, span, step); err != nil {
			return err
		}
	}
	return nil
}
