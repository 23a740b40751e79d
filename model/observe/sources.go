package observe

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/observe/internal/calls"
	"github.com/spillway-llm/spillway/model/record"
)

// Sources gathers what production recorded. It is not safe for concurrent use.
type Sources struct {
	// Server is what a live server said of itself, and Warnings what weakens the sources.
	Server   record.Server
	Warnings []record.Warning

	progress func(string)
	reader   calls.Reader
	log      *calls.Log
	metrics  *history.Collector // nil until there are any
}

// NewSources keeps what lies from one time to another, either of which may be zero, and has the labels in
// match. The label model also chooses among the calls of a log. progress may be nil.
func NewSources(from, to time.Time, match map[string]string, progress func(doing string)) *Sources {
	if progress == nil {
		progress = func(string) {}
	}
	span := history.Always
	if !from.IsZero() {
		span.From = history.Moment(from)
	}
	if !to.IsZero() {
		span.To = history.Moment(to)
	}
	return &Sources{progress: progress, reader: calls.Reader{Span: span, Match: match, Progress: progress}}
}

// Read takes a request log, a RUN, a saved history of metrics, or a folder of such files.
func (s *Sources) Read(ctx context.Context, path string) error {
	if record.IsRun(path) {
		return s.reader.ReadRun(ctx, path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return s.readFile(ctx, path)
	}
	files := 0
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := s.readFile(ctx, filepath.Join(path, entry.Name())); err != nil {
			return err
		}
		files++
	}
	if files == 0 {
		return fmt.Errorf("%s is a folder with no file in it: give a log, or the folder that holds it", path)
	}
	return nil
}

func (s *Sources) readFile(ctx context.Context, path string) error {
	const bufferBytes, headBytes = 64 << 10, 4 << 10
	if strings.HasSuffix(path, ".parquet") {
		return fmt.Errorf("%s: Parquet is not read: export the log as JSON Lines or CSV", path)
	}
	file, err := textfile.OpenContext(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	text := bufio.NewReaderSize(file, bufferBytes)
	if head, _ := text.Peek(headBytes); !history.IsMetrics(head[:bytes.LastIndexByte(head, '\n')+1]) {
		return s.reader.Read(ctx, path, text)
	}
	damage := &textfile.Problems{Path: path, Endless: true}
	err = s.Metrics().ReadFile(ctx, text, s.reader.Span, damage, func(lines int) {
		s.progress(fmt.Sprintf("reading %s: %s lines", path, units.Count(lines)))
	})
	if damage.Count() > 0 {
		s.Warnings = append(s.Warnings, warn.DamagedLines.Newf(
			"%s lines of metrics were broken, and are left out. The first is %s",
			units.Count(damage.Count()), damage.Brief()))
	}
	return err
}

// Metrics is where Spillway's own command puts the metrics that it fetches.
func (s *Sources) Metrics() *history.Collector {
	if s.metrics == nil {
		s.metrics = history.NewCollector(s.reader.Match)
	}
	return s.metrics
}

// Logged ends the reading of logs, and returns the times of their first call and their last. Those are
// zero if there is no log, or if it has no dates.
func (s *Sources) Logged() (first, last time.Time, err error) {
	if s.log == nil {
		s.log, err = s.reader.Log()
	}
	if s.log != nil && s.log.Dated() {
		first, last = history.Time(s.log.From), history.Time(s.log.To)
	}
	return first, last, err
}

// open returns the log and the history, of which one may be nil.
func (s *Sources) open(o *Observation) (logged *logSource, metered *metricSource, err error) {
	o.Warnings = append(o.Warnings, s.Warnings...)
	if _, _, err := s.Logged(); err != nil {
		return nil, nil, err
	}
	if s.log != nil {
		if logged, err = newLogSource(s.log); err != nil {
			return nil, nil, err
		}
		o.Warnings = append(o.Warnings, s.log.Warnings...)
	}
	switch {
	case s.metrics != nil:
		metered, err = newMetricSource(s.metrics, s.reader.Span, o)
	case logged == nil:
		err = errors.New("there is nothing to observe: give a request log, or a history of metrics")
	case len(s.reader.Match) > 1 || len(s.reader.Match) == 1 && s.reader.Match.Model() == "":
		err = errors.New("in a request log only --match model=NAME chooses: leave the other labels out")
	}
	return logged, metered, err
}
