package calls

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/jsonfile"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// Reader reads any number of files into one Log.
type Reader struct {
	// Span and Match choose the calls. Progress is told how far it has come.
	Span     history.Span
	Match    history.Match
	Progress func(string)

	logs     []*Log // one for each format
	streams  numbering[Stream]
	hosts    numbering[string]
	models   map[string]bool
	recent   recent
	seen     history.Span // of the calls that the span left out
	skipped  [skips]int
	taken    int
	server   record.Server
	warnings []record.Warning
}

// numbering gives values the numbers from 1, and 0 to the zero value and to any past its limit.
type numbering[T comparable] struct {
	numbers map[T]uint16
	values  []T
}

func (n *numbering[T]) of(value T, clone func(T) T) uint16 {
	var zero T
	if n.numbers == nil {
		n.numbers, n.values = map[T]uint16{zero: 0}, []T{zero}
	}
	number, known := n.numbers[value]
	if !known && len(n.values) <= math.MaxUint16 {
		value, number = clone(value), uint16(len(n.values)) // or it would keep its whole line in memory
		n.numbers[value], n.values = number, append(n.values, value)
	}
	return number
}

// ReadRun reads a RUN folder.
func (r *Reader) ReadRun(ctx context.Context, path string) error {
	run, err := record.OpenContext(ctx, path)
	if err != nil {
		return err
	}
	if run.Warned(record.WarnNoSendTimes) {
		return fmt.Errorf("%s has no send times, so it shows no traffic: give it to fit", path)
	}
	if run.Kind == record.Predicted {
		r.warn(warn.PredictedRun, "%s is a prediction, so it says nothing of a real server", path)
	}
	f := r.newFile(ctx, path)
	f.readRun(run)
	return f.finish()
}

// Read reads a text from textfile.Open.
func (r *Reader) Read(ctx context.Context, path string, text *bufio.Reader) error {
	f := r.newFile(ctx, path)
	if text, isJSON := jsonfile.Holds(text); isJSON {
		f.readJSON(text)
	} else {
		f.readTable(text)
	}
	return f.finish()
}

// Log returns what was read, or nil if no file was.
func (r *Reader) Log() (*Log, error) {
	if r.models == nil {
		return nil, nil
	}
	if err := r.Match.Choose(slices.Collect(maps.Keys(r.models)), "model"); err != nil {
		return nil, err
	}
	if len(r.logs) == 0 {
		return nil, r.whyEmpty()
	}
	slices.SortStableFunc(r.logs, func(a, b *Log) int { return b.Len - a.Len })
	log := r.logs[0]
	for _, other := range r.logs[1:] {
		if other.Within(log.Span).Length() < 0 {
			log.join(other)
			continue
		}
		r.warn(warn.CallsLeftOut, "%s and %s cover the same time, and would count each call twice, "+
			"so the %s calls of the second were left out", log.Title, other.Title, units.Count(other.Len))
	}
	if busy := float64(log.Len) > log.Length().Seconds(); !log.fine && busy && log.Dated() {
		log.spreadWithinSeconds()
		r.warn(warn.CoarseTimes, "the log's times are whole seconds, so its calls were spread at random within "+
			"each, and the fit is rough: export it with milliseconds")
	}
	if skipped := r.skippedText(); skipped != "" {
		r.warn(warn.CallsLeftOut, "these were no load on the server, and were left out: %s", skipped)
	}
	log.Streams, log.Server, log.Warnings = r.streams.values, r.server, r.warnings
	return log, nil
}

func (r *Reader) warn(code warn.Code, format string, args ...any) {
	r.warnings = append(r.warnings, code.Newf(format, args...))
}

func (r *Reader) skippedText() string {
	var parts []string
	for why, words := range [skips]string{
		notACall: "entries that are no call to a model", fromCache: "calls answered from the gateway's cache",
		invalid: "calls refused as invalid or not allowed", loggedTwice: "calls that were logged twice",
		otherKind: "calls that generate no text",
	} {
		if n := r.skipped[why]; n > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", words, units.Count(n)))
		}
	}
	return strings.Join(parts, ", ")
}

func (r *Reader) whyEmpty() error {
	switch {
	case r.seen != history.Span{} && r.seen.Dated():
		return fmt.Errorf("no call lies between --from and --to: the log runs from %s", r.seen)
	case r.seen != history.Span{}:
		return errors.New("the log has no dates, so --from and --to cannot choose from it: leave them out")
	}
	return fmt.Errorf("the log has no call that reached a model: it holds %s", cmp.Or(r.skippedText(), "nothing"))
}

// mostModels are listed by an error. A log has more if clients make names up.
const mostModels = 1000

// admit counts a valid entry as left out, or else keeps it.
func (r *Reader) admit(e *entry, title string) {
	if e.skip != kept {
		r.skipped[e.skip]++
		return
	}
	if !r.Span.Holds(e.Sent) {
		r.seen = history.Span{From: min(cmp.Or(r.seen.From, e.Sent), e.Sent), To: max(r.seen.To, e.Sent, 1)}
		return
	}
	wanted := r.Match.Model()
	if wanted != "" && e.alias == wanted {
		e.model = wanted
	}
	if e.model != "" && !r.models[e.model] && (len(r.models) < mostModels || e.model == wanted) {
		r.models[strings.Clone(e.model)] = true
	}
	if wanted != "" && e.model != "" && e.model != wanted {
		return
	}

	e.SetTimes(e.ttft, e.e2e)
	e.Host = r.hosts.of(e.host, strings.Clone)
	e.Stream = r.streams.of(e.stream, func(s Stream) Stream {
		return Stream{strings.Clone(s.Name), s.Priority, strings.Clone(s.tenant)}
	})
	if r.recent.repeats(e) {
		r.skipped[loggedTwice]++
		return
	}
	r.taken++
	r.recent.remember(e, r.logOf(title).add(e.Call))
}

func (r *Reader) logOf(title string) *Log {
	for _, log := range r.logs {
		if log.Title == title {
			return log
		}
	}
	r.logs = append(r.logs, &Log{Title: title})
	return r.logs[len(r.logs)-1]
}

// full reports that the limit on calls is passed.
func (r *Reader) full() bool { return r.taken > textfile.MaxRequests }
