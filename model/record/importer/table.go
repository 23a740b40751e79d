package importer

import (
	"bufio"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/record"
)

// requestTable is the plain request table, with the columns of a measurement.
type requestTable struct {
	*table.Table
	arrival, input, output, ttft, e2e, status, cached, conversation table.Column
}

func readTable(text *bufio.Reader, problems *textfile.Problems) []*benchmark {
	t := requestTable{Table: table.Open(text, problems, table.RequestHeader()...)}
	if t.Table == nil {
		return nil
	}
	t.arrival, t.input, t.output = t.RequestColumns()
	t.ttft, t.e2e = t.Column("ttft_s"), t.Column("e2e_s", "latency_s")
	t.status, t.cached = t.Column("status", "http_status", "status_code"), t.Column("cached_tokens")
	t.conversation = t.Column("conversation", "conversation_id", "session", "session_id")
	if measured := t.ttft.Found() || t.Column("ttft").Found() || t.e2e.Found() || t.status.Found(); !measured {
		problems.Add(0, 0, "%s. A measurement also has the columns ttft_s,e2e_s,status", isTrace)
		return nil
	}
	if !t.Require(t.arrival, t.input, t.output, t.ttft, t.e2e, t.status) {
		return nil
	}
	b := newBenchmark("table")
	for t.Next() {
		sent := t.Moment(t.arrival)
		r := record.Request{Scheduled: sent, Sent: sent, CachedTokens: -1}
		t.readStatus(&r)
		t.readLatencies(&r)
		t.readTokens(&r)
		if !t.Blank(t.conversation) {
			r.Conversation = b.numberOf(t.Text(t.conversation))
		}
		b.add(&r)
	}
	return []*benchmark{b}
}

func (t *requestTable) readStatus(r *record.Request) {
	text := strings.ToLower(t.Text(t.status))
	code, isCode := statusCode(text)
	switch {
	case isCode && isSuccess(code), text == "ok":
		succeed(r)
	case isCode && (code == 0 || isFailure(code)):
		fail(r, code, "")
	case text == "rejected":
		r.Outcome, r.Reason = record.Rejected, record.ReasonShed
	case text == "abandoned", text == "timeout":
		r.Outcome, r.Reason = record.Abandoned, record.ReasonTimeout
	case text == "failed":
		fail(r, 0, "")
	default:
		r.Outcome = record.Failed
		t.Problem(t.status, "status is %.40q; it must be an HTTP status, 499 if the client gave up, "+
			"or 0 if no reply came", t.Text(t.status))
	}
}

// statusCode reads 200, "200 OK", and the 200.0 of a column that was saved as floats.
func statusCode(text string) (code int, ok bool) {
	word, _, _ := strings.Cut(text, " ")
	word = strings.TrimSuffix(strings.TrimSuffix(word, ".0"), ",0")
	code, err := strconv.Atoi(word)
	return code, err == nil
}

func (t *requestTable) readLatencies(r *record.Request) {
	if !t.Blank(t.ttft) {
		r.TTFT = t.Duration(t.ttft)
	}
	if !t.Blank(t.e2e) {
		r.E2E = t.Duration(t.e2e)
	}
	if r.Outcome == record.OK && r.E2E > 0 && r.E2E < r.TTFT {
		t.Problem(t.e2e, "e2e_s is less than ttft_s; both count from when the request was sent, "+
			"so check their units and order")
	}
}

// readTokens needs the lengths of a request that got its reply, and takes those of any other.
func (t *requestTable) readTokens(r *record.Request) {
	ok := r.Outcome == record.OK
	if ok || !t.Blank(t.input) {
		r.PromptTokens = t.Count(t.input, 0)
	}
	if replied := ok && r.TTFT > 0; replied || !t.Blank(t.output) {
		r.OutputTokens = t.Count(t.output, 0)
	}
	if !ok { // the column then holds what was asked for
		r.MaxTokens, r.OutputTokens = r.OutputTokens, 0
	}
	if !t.Blank(t.cached) {
		r.CachedTokens = t.Count(t.cached, 0)
	}
	if r.PromptTokens > 0 && r.CachedTokens > r.PromptTokens {
		t.Problem(t.cached, "cached_tokens is more than input_tokens, which must include them")
	}
}
