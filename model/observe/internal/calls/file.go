package calls

import (
	"bufio"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/jsonfile"
	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// format is one kind of log.
type format struct {
	title string
	marks func(*row) bool
	// columns are those that it reads when it comes as a table. The first two mark it.
	columns []string
	// split, if set, makes the row each of the entries that one object holds.
	split func(r *row, each func())
	read  func(*row, *entry)
	// ownFolder says that an engine wrote it, so that each folder is one replica's.
	ownFolder bool
}

var formats = []*format{&liteLLM, &otel, &envoy, &langfuse, &engineExport}

const (
	// lookEvery is the number of entries between looks at the context.
	lookEvery = 1 << 12
	// hopeless is how many broken entries, with none that is whole, show that this is no log that we know.
	hopeless = 10_000
)

// file is one file being read.
type file struct {
	*Reader
	ctx    context.Context
	title  string
	row    row
	damage textfile.Problems

	entries, whole int
	extraProblems  int // beyond the first of each line
}

func (r *Reader) newFile(ctx context.Context, path string) *file {
	if r.models == nil {
		r.models = map[string]bool{}
	}
	return &file{Reader: r, ctx: ctx, damage: textfile.Problems{Path: path, Endless: true}}
}

// proceed is asked before each entry.
func (f *file) proceed() bool {
	if f.entries++; f.entries%lookEvery != 0 {
		return true
	}
	f.Progress(fmt.Sprintf("reading %s: %s entries", f.damage.Path, units.Count(f.entries)))
	return f.ctx.Err() == nil && !f.full() && (f.whole > 0 || f.damage.Count() < hopeless)
}

func (f *file) readJSON(text *bufio.Reader) {
	var format *format
	for objects := jsonfile.NewObjects(text, &f.damage); objects.Next() && f.proceed(); {
		f.row.reset()
		f.row.addAll(objects.Value())
		page := f.row.get("data") // of an API's reply
		if !page.IsArray() {
			format = f.readObject(format, objects.Line)
			continue
		}
		for _, object := range page.Array() {
			f.row.reset()
			f.row.addAll(object)
			format = f.readObject(format, objects.Line)
		}
	}
}

// readObject reads the row as of a format, which is nil until an object has shown it. It returns the format.
func (f *file) readObject(format *format, line int) *format {
	for _, candidate := range formats {
		if format == nil && candidate.marks(&f.row) {
			format, f.title = candidate, candidate.title
		}
	}
	switch {
	case format == nil:
		f.damage.Add(line, 0, "this is an entry of no log that Spillway knows")
	case !format.marks(&f.row):
		f.damage.Add(line, 0, "this lacks the fields of %s", format.title)
	case format.split != nil:
		format.split(&f.row, func() { f.readRow(format, line) })
	default:
		f.readRow(format, line)
	}
	return format
}

func (f *file) readRow(format *format, line int) {
	var e entry
	format.read(&f.row, &e)
	if format.ownFolder {
		e.host, f.server.Engine = filepath.Dir(f.damage.Path), exportingEngine()
	}
	if e.Sent == 0 {
		f.row.bad("the time of its start", "there")
	}
	if f.row.problem != "" && e.skip == kept {
		f.damage.Add(line, 0, "%s", f.row.problem)
		return
	}
	// Gateways give a reply that was not streamed its first token at its end, and an error one too.
	if allAtOnce := e.Output > 1 && (e.e2e-e.ttft).Abs() <= time.Millisecond; allAtOnce || e.Output == 0 && !e.OK() {
		e.ttft = 0
	}
	f.take(&e, line)
}

// take checks what all formats must agree on.
func (f *file) take(e *entry, line int) {
	const rounding = time.Millisecond
	switch {
	case e.skip != kept:
	case e.e2e < 0 || max(e.e2e, e.ttft) > table.MaxLatency:
		f.damage.Add(line, 0, "it ends before it starts, or more than 30 days after; check the units and the zones")
		return
	case e.OK() && e.e2e > 0 && e.ttft > e.e2e+rounding:
		f.damage.Add(line, 0, "its first token comes after its end; check the units")
		return
	case e.Prompt > 0 && e.Cached > e.Prompt:
		f.damage.Add(line, 0, "it has more cached tokens than prompt tokens, which must include them")
		return
	}
	if e.Outcome == record.Rejected {
		e.ttft = 0
	}
	f.whole++
	f.admit(e, f.title)
}

// finish refuses a file that is mostly broken, and otherwise reports what was.
func (f *file) finish() error {
	broken := f.damage.Count() - f.extraProblems
	switch {
	case f.ctx.Err() != nil:
		return f.ctx.Err()
	case f.full():
		return fmt.Errorf("%s: there are more calls than the limit of %s: choose some with --from, --to or --match",
			f.damage.Path, units.Count(textfile.MaxRequests))
	case broken > f.whole && f.title == "":
		titles := []string{"a request table", "a RUN", "OpenMetrics"}
		for _, format := range formats {
			titles = append(titles, format.title)
		}
		first, _, _ := strings.Cut(f.damage.Err().Error(), "\n")
		return fmt.Errorf("%s\nobserve reads %s", first, strings.Join(titles, ", "))
	case broken > f.whole:
		return f.damage.Err()
	case broken > 0:
		f.warn(warn.DamagedLines, "%s of %s entries were broken, and are left out of the traffic. The first is %s",
			units.Count(broken), units.Count(broken+f.whole), f.damage.Brief())
	}
	return nil
}
