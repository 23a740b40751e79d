package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
)

// Trace names recorded traffic to replay, and the part of it to use.
type Trace struct {
	Path        string        `key:"path" short:"true" doc:"A trace file, gzipped or not, or a folder or glob of them. Relative to the scenario file."`
	Format      string        `key:"format" enum:"mooncake,bailian,azure,burstgpt,weka,table" doc:"The trace's format. Detected if left out."`
	Speedup     float64       `key:"speedup" above:"0" doc:"How many times faster than recorded the requests arrive. Default 1."`
	From        time.Duration `key:"from" min:"0" doc:"Start of the window to replay, in the trace's own time from its first request."`
	To          time.Duration `key:"to" min:"0" doc:"End of the window, not included. Default: the end of the trace."`
	MaxRequests int           `key:"max_requests" min:"0" doc:"Replay at most this many requests of the window."`
	BlockTokens int           `key:"block_tokens" unit:"tokens" min:"0" doc:"Tokens that each hash id stands for. Detected if left out."`
	Stagger     time.Duration `key:"stagger" min:"0" doc:"Time between the starts of WEKA sessions. Default: all start together."`
}

// traceRow is a request as its file gives it.
type traceRow struct {
	at                    time.Duration
	input, output, cached int
	session               int
	blocks                []uint64
	blockTokens           int // 0 if the file does not say
	scope                 int // rows share blocks only within a scope
}

// traceReader gathers the rows of a trace's files.
type traceReader struct {
	Trace
	problems *textfile.Problems // of the current file
	format   string             // of the rows so far
	rows     []traceRow
	ids      blockIDs
	sessions map[string]int
	weka     int // sessions read
}

// readTrace returns a trace's requests in order of arrival, with the window
// and speed-up applied. Time 0 is the start of the window.
func readTrace(t Trace) ([]Entry, error) {
	if t.To > 0 && t.To <= t.From {
		return nil, fmt.Errorf("the trace's window is empty: to (%s) must be after from (%s)", units.Duration(t.To), units.Duration(t.From))
	}
	paths, err := traceFiles(t.Path)
	if err != nil {
		return nil, err
	}
	r := &traceReader{Trace: t, sessions: map[string]int{}}
	var problems []error
	for i := 0; i < len(paths) && len(problems) < 5; i++ {
		if err := r.readFile(paths[i]); err != nil {
			problems = append(problems, err)
		}
	}
	if problems != nil {
		return nil, errors.Join(problems...)
	}
	entries, err := r.entries()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Path, err)
	}
	return entries, nil
}

// traceFiles expands a folder or a glob, in order of name.
func traceFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case path == "":
		return nil, errors.New("the trace has no path")
	case err != nil && strings.ContainsAny(path, "*?["):
		paths, _ := filepath.Glob(path) // a bad pattern matches nothing
		if len(paths) == 0 {
			return nil, fmt.Errorf("%s: no file matches", path)
		}
		return paths, nil
	case err != nil || !info.IsDir():
		return []string{path}, nil
	}
	files, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, f := range files {
		ext := filepath.Ext(strings.TrimSuffix(strings.ToLower(f.Name()), ".gz"))
		if !f.IsDir() && f.Name()[0] != '.' && slices.Contains([]string{".json", ".jsonl", ".csv", ".tsv"}, ext) {
			paths = append(paths, filepath.Join(path, f.Name()))
		}
	}
	if paths == nil {
		return nil, fmt.Errorf("%s: the folder has no .json, .jsonl, .csv or .tsv file", path)
	}
	return paths, nil
}

func (r *traceReader) readFile(path string) error {
	f, err := textfile.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	r.problems = &textfile.Problems{Path: path}
	if text, isJSON := textfile.SniffJSON(f); isJSON {
		r.readJSON(textfile.NewObjects(text, r.problems))
	} else if t := table.Open(text, r.problems, table.RequestHeader()...); t != nil {
		r.readTable(t)
	}
	return r.problems.Err()
}

// found notes the format of the rows that follow, and reports whether they may be read.
func (r *traceReader) found(format string, line int) bool {
	switch {
	case r.Format != "" && r.Format != format:
		r.problems.Add(line, 0, "the trace's format is given as %s, but this is %s; leave format out", r.Format, format)
	case r.format != "" && r.format != format:
		r.problems.Add(line, 0, "this is %s, but what came before is %s; give each trace its own stream", format, r.format)
	case len(r.rows) >= textfile.MaxRequests:
		r.problems.Add(line, 0, "the trace has more requests than the limit of %s", units.Count(textfile.MaxRequests))
	default:
		r.format = format
		return true
	}
	return false
}

// session numbers a conversation from 1, in order of appearance.
func (r *traceReader) session(name string) int {
	if name == "" {
		return 0
	}
	if r.sessions[name] == 0 {
		r.sessions[strings.Clone(name)] = len(r.sessions) + 1
	}
	return r.sessions[name]
}

func (r *traceReader) readTable(t *table.Table) {
	arrival, input, output := t.RequestColumns()
	format, moment := "table", t.Moment
	if c := t.Column("ContextTokens"); c.Found() {
		format, moment = "azure", t.Date
		arrival, input, output = t.Column("TIMESTAMP"), c, t.Column("GeneratedTokens")
	} else if c := t.Column("Request tokens"); c.Found() {
		format = "burstgpt"
		arrival, input, output = t.Column("Timestamp"), c, t.Column("Response tokens")
	}
	cached, status, session := t.Column("cached_tokens"), t.Column("status"), t.Column("session_id", "session")
	if !t.Require(arrival, input, output) || !r.found(format, 0) {
		return
	}
	for t.Next() {
		row := traceRow{at: moment(arrival)}
		if format == "table" {
			row.input = t.Count(input, 1)
		} else if row.input = t.Count(input, 0); row.input == 0 {
			continue // the published logs keep failed calls, with no tokens
		}
		if !status.Found() || !t.Blank(output) { // a measurement has no output for a rejection
			row.output = t.Count(output, 0)
		}
		if !t.Blank(cached) {
			row.cached = min(t.Count(cached, 0), row.input)
		}
		if !t.Blank(session) {
			row.session = r.session(t.Text(session))
		}
		r.rows = append(r.rows, row)
	}
}

func (r *traceReader) entries() ([]Entry, error) {
	if len(r.rows) == 0 {
		return nil, errors.New("the trace has no requests")
	}
	byTime := func(a, b traceRow) int { return cmp.Compare(a.at, b.at) }
	if !slices.IsSortedFunc(r.rows, byTime) {
		slices.SortStableFunc(r.rows, byTime)
	}
	origin := r.rows[0].at
	span, speedup := r.rows[len(r.rows)-1].at-origin, cmp.Or(r.Speedup, 1)
	if span < 0 || span > table.MaxSpan || !(float64(span)/speedup <= float64(table.MaxSpan)) {
		return nil, errors.New("the trace would last more than 5 years; check the unit of its times, and speedup")
	}
	blockTokens, err := r.blockTokens()
	if err != nil {
		return nil, err
	}
	rows := slices.DeleteFunc(r.rows, func(row traceRow) bool {
		return row.at-origin < r.From || r.To > 0 && row.at-origin >= r.To
	})
	if len(rows) == 0 {
		return nil, fmt.Errorf("no request lies in the window; the trace lasts %s, so change from or to", units.Duration(span))
	}
	if r.MaxRequests > 0 {
		rows = rows[:min(len(rows), r.MaxRequests)]
	}
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i] = Entry{
			At: time.Duration(float64(row.at-origin-r.From) / speedup), Session: row.session,
			PromptTokens: row.input, OutputTokens: max(row.output, 1), CachedTokens: row.cached,
		}
	}
	for i, prompt := range blockPrompts(rows, blockTokens, &r.ids) {
		entries[i].Prompt = prompt
	}
	return entries, nil
}
