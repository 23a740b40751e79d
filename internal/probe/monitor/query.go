package monitor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/remote"
)

const (
	// queryTimeout is a little longer than Prometheus's own.
	queryTimeout = 150 * time.Second
	// maxReplyBytes bounds memory. A query whose reply is larger is split.
	maxReplyBytes = 128 << 20
	// mostSplits of a range give 256 queries.
	mostSplits = 8
)

var (
	errLargeReply = errors.New("the reply exceeds the limit on its size")
	// tooMuch matches how Prometheus, Mimir, Thanos and VictoriaMetrics refuse a large query.
	tooMuch = regexp.MustCompile(`(?i)too many|exceed|limit|timed out`)
)

// querier sends queries through the official client, and hands their series to a collector.
type querier struct {
	*Target
	api      v1.API
	into     *history.Collector
	match    history.Match
	progress func(string)

	names      map[string]history.Name // as they are stored
	modelLabel string
	status     int // of the latest reply
}

func newQuerier(t *Target, into *history.Collector, match history.Match, progress func(string)) (*querier, error) {
	q := &querier{Target: t, into: into, match: match, progress: progress, names: map[string]history.Name{}}
	client, err := api.NewClient(api.Config{Address: t.name, Client: &http.Client{
		Transport: q, Timeout: queryTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	q.api = v1.NewAPI(client)
	return q, err
}

// RoundTrip adds the user's credentials to a request of the client, and bounds the reply.
func (q *querier) RoundTrip(plain *http.Request) (*http.Response, error) {
	req := plain.Clone(plain.Context())
	ours := q.server.NewRequest(req.Context(), req.Method, req.URL)
	for name, values := range ours.Header {
		if name != "Content-Type" {
			req.Header[name] = values
		}
	}
	req.Host = ours.Host
	req.URL.RawQuery = strings.Trim(req.URL.RawQuery+"&"+q.server.URL("").RawQuery, "&")
	q.status = 0
	resp, err := q.server.RoundTrip(req)
	if err == nil {
		q.status, resp.Body = resp.StatusCode, &boundedBody{resp.Body, maxReplyBytes}
	}
	return resp, err
}

type boundedBody struct {
	io.ReadCloser
	left int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= n; b.left < 0 {
		return n, errLargeReply
	}
	return n, err
}

func (q *querier) storedNames(ctx context.Context, span history.Span) (names []string, _ error) {
	from, to := history.Time(span.From), history.Time(span.To)
	values, warnings, err := q.api.LabelValues(ctx, model.MetricNameLabel, nil, from, to)
	for _, value := range values {
		names = append(names, string(value))
	}
	return names, q.explain(ctx, warnings, err)
}

func (q *querier) series(ctx context.Context, selector string, span history.Span) (all []history.Labels, _ error) {
	sets, warnings, err := q.api.Series(ctx, []string{selector}, history.Time(span.From), history.Time(span.To))
	for _, set := range sets {
		all = append(all, labelsOf(set))
	}
	return all, q.explain(ctx, warnings, err)
}

func labelsOf(set model.LabelSet) history.Labels {
	labels := make(history.Labels, len(set))
	for name, value := range set {
		if name != model.MetricNameLabel {
			labels[string(name)] = string(value)
		}
	}
	return labels
}

// fetch halves the span for as long as the server finds a query too large.
func (q *querier) fetch(ctx context.Context, name string, span history.Span, step time.Duration) error {
	shortest := max(span.Length()>>mostSplits, step, time.Second)
	for length, from := span.Length(), span.From; ; {
		part := history.Span{From: from, To: min(from+length, span.To)}
		matrix, warnings, err := q.query(ctx, name, part, step)
		if err != nil && ctx.Err() == nil && tooMuch.MatchString(said(err)) && length/2 >= shortest {
			length = (length / 2).Truncate(max(step, time.Millisecond))
			continue
		}
		if err := q.explain(ctx, warnings, err); err != nil {
			return err
		}
		q.collect(q.names[name], matrix)
		if from = part.To; from == span.To || q.into.Err() != nil {
			return q.into.Err()
		}
	}
}

func (q *querier) query(
	ctx context.Context, name string, span history.Span, step time.Duration,
) (model.Matrix, v1.Warnings, error) {
	var value model.Value
	var warnings v1.Warnings
	var err error
	selector, end := q.match.Selector(name, q.modelLabel), history.Time(span.To)
	if step == 0 {
		// A range of Prometheus 3 leaves out its start, hence the further millisecond.
		value, warnings, err = q.api.Query(ctx, fmt.Sprintf("%s[%dms]", selector, span.Length().Milliseconds()+1), end)
	} else {
		if q.names[name].IsTotal() { // so that a pod's last minutes count. Buckets are many, and only give shares.
			selector = fmt.Sprintf("last_over_time(%s[%dms])", selector, step.Milliseconds())
		}
		points := v1.Range{Start: history.Time(span.From), End: end, Step: step}
		value, warnings, err = q.api.QueryRange(ctx, selector, points)
	}
	matrix, isMatrix := value.(model.Matrix)
	if err == nil && !isMatrix {
		err = errors.New("the reply holds no range of samples")
	}
	return matrix, warnings, err
}

func (q *querier) collect(name history.Name, matrix model.Matrix) {
	for _, stream := range matrix {
		if stream == nil {
			continue
		}
		if s := q.into.Series(name, labelsOf(model.LabelSet(stream.Metric))); s != nil {
			s.Grow(len(stream.Values))
			for _, pair := range stream.Values {
				s.Add(history.Moment(pair.Timestamp.Time()), float64(pair.Value))
			}
		}
	}
}

// said is an error with the server's own words.
func said(err error) string {
	if refusal, ok := errors.AsType[*v1.Error](err); ok {
		return strings.TrimSpace(refusal.Msg + " " + refusal.Detail)
	}
	return remote.RootCause(err)
}

// explain names the fix. A reply with warnings is partial, and would pass for less traffic.
func (q *querier) explain(ctx context.Context, warnings v1.Warnings, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil && len(warnings) == 0:
		return nil
	case err == nil:
		return fmt.Errorf("%s gave only a partial reply (%s), which would understate the traffic: try again when all "+
			"its stores answer, or choose a range that they hold with --from and --to",
			q.name, q.server.Clean(warnings[0]))
	case q.status == http.StatusUnauthorized || q.status == http.StatusForbidden:
		return q.refused(q.status, said(err))
	case q.status == http.StatusOK:
		return fmt.Errorf("the reply of %s was cut short or unreadable (%s): try again, or narrow the query with "+
			"--from, --to or --match", q.name, q.server.Clean(said(err)))
	}
	return fmt.Errorf("%s failed a query (%s): try again, or narrow it with --from, --to or --match",
		q.name, q.server.Clean(said(err)))
}
