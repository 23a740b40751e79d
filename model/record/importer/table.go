package importer

import (
	"bufio"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/record"
)

const isTrace = "this is a trace, with arrivals and sizes but no timings, so there is nothing to import; to replay it, give it as trace.path in a scenario's stream"

func readTable(text *bufio.Reader, problems *textfile.Problems) []*benchmark {
	t := table.Open(text, problems, table.RequestHeader()...)
	if t == nil {
		return nil
	}
	arrival, input, output := t.RequestColumns()
	ttft, e2e, status := t.Column("ttft_s"), t.Column("e2e_s", "latency_s"), t.Column("status", "http_status", "status_code")
	cached := t.Column("cached_tokens")
	if !ttft.Found() && !e2e.Found() && !status.Found() && !t.Column("ttft").Found() {
		problems.Add(0, 0, "%s. A measurement also has the columns ttft_s,e2e_s,status", isTrace)
		return nil
	}
	if !t.Require(arrival, input, output, ttft, e2e, status) {
		return nil
	}
	b := &benchmark{}
	b.Source, b.Complete = "table", true
	for t.Next() {
		r := record.Request{Sent: t.Moment(arrival), CachedTokens: -1}
		r.Scheduled = r.Sent
		readStatus(t, status, &r)
		ok := r.Outcome == record.OK
		if ok || !t.Blank(input) {
			r.PromptTokens = t.Count(input, 0)
		}
		if !t.Blank(ttft) {
			r.TTFT = t.Duration(ttft)
		}
		if ok && r.TTFT > 0 || !t.Blank(output) {
			r.OutputTokens = t.Count(output, 0)
		}
		if !t.Blank(e2e) {
			if r.E2E = t.Duration(e2e); ok && r.E2E > 0 && r.E2E < r.TTFT {
				t.Problem(e2e, "e2e_s is less than ttft_s; both count from when the request was sent, so check their units and order")
			}
		}
		if !t.Blank(cached) {
			if r.CachedTokens = t.Count(cached, 0); r.PromptTokens > 0 && r.CachedTokens > r.PromptTokens {
				t.Problem(cached, "cached_tokens is more than input_tokens, which must include them")
			}
		}
		if !ok { // the column then holds what was asked for
			r.MaxTokens, r.OutputTokens = r.OutputTokens, 0
		}
		b.Requests = append(b.Requests, r)
	}
	return []*benchmark{b}
}

func readStatus(t *table.Table, c table.Column, r *record.Request) {
	text := strings.ToLower(t.Text(c))
	word, _, _ := strings.Cut(text, " ") // as in "200 OK"
	code, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSuffix(word, ".0"), ",0"))
	switch {
	case err == nil && code >= 200 && code < 300, text == "ok":
		succeed(r)
	case err == nil && (code == 0 || code >= 300 && code < 600):
		fail(r, code, "")
	case text == "rejected":
		r.Outcome, r.Reason = record.Rejected, record.ReasonShed
	case text == "abandoned", text == "timeout":
		r.Outcome, r.Reason = record.Abandoned, record.ReasonTimeout
	case text == "failed":
		fail(r, 0, "")
	default:
		r.Outcome = record.Failed
		t.Problem(c, "status is %.40q; it must be an HTTP status, 499 if the client gave up, or 0 if no reply came", t.Text(c))
	}
}
