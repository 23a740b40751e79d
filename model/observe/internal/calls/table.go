package calls

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/model/record"
)

// readTable reads the plain request table, or a database's export of another format.
func (f *file) readTable(text *bufio.Reader) {
	t := table.Open(text, &f.damage, slices.Concat(table.RequestHeader(), liteLLM.columns, langfuse.columns)...)
	if t == nil {
		return
	}
	for _, format := range []*format{&liteLLM, &langfuse} {
		if t.Column(format.columns[0]).Found() && t.Column(format.columns[1]).Found() {
			f.readExportedTable(t, format)
			return
		}
	}
	f.title = "a request table"
	requests, ok := requestColumns(t)
	for ok && t.Next() && f.proceed() {
		before := f.damage.Count()
		if e := requests.read(); f.damage.Count() == before {
			f.take(&e, t.Line())
		} else {
			f.extraProblems += f.damage.Count() - before - 1
		}
	}
}

func (f *file) readExportedTable(t *table.Table, format *format) {
	f.title = format.title
	var columns []table.Column
	for _, name := range format.columns {
		columns = append(columns, t.Column(name))
	}
	for t.Next() && f.proceed() {
		f.row.reset()
		before := f.damage.Count()
		for i, column := range columns {
			if !t.Blank(column) && f.damage.Count() == before {
				text := plainCell(t, column, format.columns[i])
				f.row.add(format.columns[i], gjson.Result{Type: gjson.String, Str: text, Raw: text})
			}
		}
		if f.damage.Count() == before {
			f.readRow(format, t.Line())
		}
	}
}

// plainCell undoes the ways in which a spreadsheet spells a count of tokens or a date.
func plainCell(t *table.Table, column table.Column, name string) string {
	text := t.Text(column)
	if strings.HasSuffix(name, "_tokens") && !strings.EqualFold(text, "null") {
		return strconv.Itoa(t.Count(column, 0))
	}
	if isDate := strings.HasSuffix(strings.ToLower(name), "time") && strings.Contains(text, ":"); isDate {
		if _, plain := parseMoment(text); !plain {
			return strconv.FormatInt(t.Date(column).Microseconds(), 10)
		}
	}
	return text
}

// requestTable is the plain request table. Beside its three columns, it needs a time.
type requestTable struct {
	*table.Table
	arrival, input, output, ttft, e2e, status, cached   table.Column
	conversation, model, stream, tenant, priority, host table.Column
}

func requestColumns(plain *table.Table) (t requestTable, ok bool) {
	t = requestTable{
		Table: plain, ttft: plain.Column("ttft_s"), e2e: plain.Column("e2e_s", "latency_s"),
		status: plain.Column("status", "http_status", "status_code"), cached: plain.Column("cached_tokens"),
		conversation: plain.Column("conversation", "conversation_id", "session", "session_id"),
		model:        plain.Column("model"), stream: plain.Column("stream"), tenant: plain.Column("tenant"),
		priority: plain.Column("priority"), host: plain.Column("replica", "host"),
	}
	t.arrival, t.input, t.output = t.RequestColumns()
	needed := []table.Column{t.arrival, t.input, t.output}
	for name, column := range map[string]table.Column{"ttft": t.ttft, "e2e": t.e2e} {
		if !column.Found() && t.Column(name).Found() { // to be told that it lacks its unit
			needed = append(needed, column)
		}
	}
	return t, t.Require(needed...)
}

func (t *requestTable) read() entry {
	e := entry{model: t.Text(t.model), host: t.Text(t.host)}
	e.Sent, e.Cached, e.Session = t.Moment(t.arrival), -1, hash(t.Text(t.conversation))
	e.stream = Stream{Name: t.Text(t.stream), tenant: t.Text(t.tenant)}
	t.readStatus(&e)
	if !t.Blank(t.ttft) {
		e.ttft = t.Duration(t.ttft)
	}
	if !t.Blank(t.e2e) {
		e.e2e = t.Duration(t.e2e)
	}
	for _, count := range []struct {
		column table.Column
		into   *int32
	}{{t.input, &e.Prompt}, {t.output, &e.Output}, {t.cached, &e.Cached}} {
		if !t.Blank(count.column) {
			*count.into = int32(t.Count(count.column, 0))
		}
	}
	if !t.Blank(t.priority) {
		var err error
		if e.stream.Priority, err = strconv.Atoi(t.Text(t.priority)); err != nil {
			t.Problem(t.priority, "priority must be a whole number")
		}
	}
	return e
}

// statusWords are the outcomes that a table may give in place of a status.
var statusWords = map[string]record.Outcome{
	"ok": record.OK, "rejected": record.Rejected, "abandoned": record.Abandoned, "timeout": record.Abandoned,
	"failed": record.Failed,
}

func (t *requestTable) readStatus(e *entry) {
	if !t.status.Found() {
		return
	}
	word, _, _ := strings.Cut(strings.ToLower(t.Text(t.status)), " ")
	code, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSuffix(word, ".0"), ",0"))
	outcome, isWord := statusWords[word]
	switch {
	case isWord:
		e.Outcome = outcome
	case err != nil || code != 0 && (code < 200 || code > 599):
		t.Problem(t.status, "status must be an HTTP status, 499 if the client gave up, or 0 if no reply came")
	case code/100 != 2:
		e.fail(code, "")
	}
}

// readRun takes the attempts of a RUN.
func (f *file) readRun(run *record.Run) {
	f.title, f.server, f.warnings = "a RUN", run.Server, append(f.warnings, run.Warnings...)
	for i := range run.Requests {
		r := &run.Requests[i]
		conversation := fmt.Sprint(r.Stream, r.Conversation)
		e := entry{ttft: r.TTFT, e2e: r.E2E, stream: Stream{Name: r.Stream, Priority: r.Priority}, Call: Call{
			Sent: r.Sent, Outcome: r.Outcome, Expired: r.Reason == record.ReasonQueueTimeout,
			Prompt: int32(r.PromptTokens), Output: int32(r.OutputTokens), Cached: int32(r.CachedTokens),
			Session: hash(conversation), Identity: hash(fmt.Sprint(conversation, " ", r.Turn)),
		}}
		if !run.Start.IsZero() {
			e.Sent += time.Duration(run.Start.UnixNano())
		}
		if r.MayStop {
			e.Limit = int32(r.MaxTokens)
		}
		if r.Reason == record.ReasonBadRequest {
			e.skip = invalid
		}
		f.take(&e, i+1)
	}
}
