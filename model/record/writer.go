package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	flushAfter = 200 * time.Millisecond // the most that kill -9 can lose
	flushBytes = 256 << 10
)

// Writer records a run while it happens. The folder is a readable, incomplete
// RUN from Create onward. A Writer is safe for concurrent use.
type Writer struct {
	dir   string
	start time.Time

	mu                sync.Mutex
	requests, samples lineFile
	timer             *time.Timer // set while lines wait to be flushed
	err               error       // the first failure; nothing is written after it
}

// Create starts a RUN in dir, by the rules of CheckOut. Files that an earlier
// run did not write are left alone.
func Create(dir string, meta Meta, overwrite bool) (*Writer, error) {
	if err := CheckOut(dir, overwrite); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, writeError(dir, err)
	}
	meta.Complete = false
	if overwrite && IsRun(dir) {
		// The header goes first: if it cannot be written, the old run is still whole.
		if err := writeHeader(dir, meta, 0); err != nil {
			return nil, writeError(dir, err)
		}
		if err := firstError(remove(dir, requestsFile), remove(dir, samplesFile)); err != nil {
			return nil, writeError(dir, err)
		}
	}
	// O_EXCL settles a race between two runs that were given one folder.
	f, err := os.OpenFile(filepath.Join(dir, requestsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s %w and another run is writing to it; give each run its own folder", dir, ErrExists)
	} else if err != nil {
		return nil, writeError(dir, err)
	}
	if err := writeHeader(dir, meta, 0); err != nil {
		_ = firstError(f.Close(), remove(dir, requestsFile))
		return nil, writeError(dir, err)
	}
	w := &Writer{dir: dir, start: meta.Start.UTC(), requests: lineFile{file: f}}
	if meta.Start.IsZero() {
		w.start = time.Unix(0, 0).UTC() // vegeta takes the zero time for none
	}
	return w, nil
}

func remove(dir, name string) error {
	if err := os.Remove(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Write records an attempt, in any order of Seq, and keeps no reference to it.
// After an error the run should stop; Close still marks what was kept.
func (w *Writer) Write(r *Request) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	w.requests.pending = appendLine(w.requests.pending, r, w.start)
	return w.flushSoon()
}

// Sample records a scrape. Values that are not finite, which Prometheus
// allows and JSON does not, are dropped.
func (w *Writer) Sample(s Sample) error {
	unfit := func(_ string, v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }
	for _, v := range []*float64{&s.Queued, &s.Running, &s.KVUsage} {
		if unfit("", *v) {
			*v = 0
		}
	}
	s.Values = maps.Clone(s.Values)
	maps.DeleteFunc(s.Values, unfit)
	line, err := json.Marshal(s)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	if w.samples.file == nil {
		f, err := os.Create(filepath.Join(w.dir, samplesFile))
		if err != nil {
			return w.fail(err)
		}
		w.samples.file = f
	}
	w.samples.pending = append(append(w.samples.pending, line...), '\n')
	return w.flushSoon()
}

func (w *Writer) flushSoon() error {
	if len(w.requests.pending)+len(w.samples.pending) >= flushBytes {
		return w.flush()
	}
	if w.timer == nil {
		w.timer = time.AfterFunc(flushAfter, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.timer = nil
			_ = w.flush() // the next call returns the error
		})
	}
	return nil
}

func (w *Writer) flush() error {
	return w.fail(firstError(w.requests.flush(), w.samples.flush()))
}

func (w *Writer) fail(err error) error {
	if w.err == nil && err != nil {
		w.err = writeError(w.dir, err)
	}
	return w.err
}

// Close stores the run's final facts. If any write failed, the run is marked
// incomplete whatever meta says, and the error says how much was kept.
func (w *Writer) Close(meta Meta) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if errors.Is(w.err, fs.ErrClosed) {
		return w.err
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.fail(firstError(w.flush(), w.requests.close(), w.samples.close())) != nil {
		meta.Complete, meta.Stopped = false, "its records could not all be written"
	}
	// On a full disk this may fail too, which leaves Create's incomplete header.
	err := w.fail(writeHeader(w.dir, meta, w.requests.lines))
	w.err = fs.ErrClosed
	if err != nil {
		return &partialError{err, w.requests.lines}
	}
	return nil
}

// partialError is a failure that left some records on disk.
type partialError struct {
	cause error
	kept  int
}

func (e *partialError) Error() string {
	return fmt.Sprintf("%v; the first %d records were kept", e.cause, e.kept)
}

func (e *partialError) Unwrap() error { return e.cause }

// lineFile is a file that is only ever left with whole lines.
type lineFile struct {
	file interface {
		io.WriteCloser
		Truncate(size int64) error
		Sync() error
	}
	pending []byte
	size    int64
	lines   int
}

func (l *lineFile) flush() error {
	if len(l.pending) == 0 {
		return nil
	}
	n, err := l.file.Write(l.pending)
	whole := l.pending[:bytes.LastIndexByte(l.pending[:n], '\n')+1]
	l.size += int64(len(whole))
	l.lines += bytes.Count(whole, []byte{'\n'})
	l.pending = l.pending[:0]
	if err != nil {
		_ = l.file.Truncate(l.size) // Open copes with a cut line, but vegeta does not
	}
	return err
}

func (l *lineFile) close() error {
	if l.file == nil {
		return nil
	}
	return firstError(l.file.Sync(), l.file.Close())
}

// Save writes the run to dir, by the rules of CheckOut, numbering its requests
// in order of dispatch. A run that it replaces stays whole until the new one is on disk.
func (r *Run) Save(dir string, overwrite bool) error {
	if err := CheckOut(dir, overwrite); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return writeError(dir, err)
	}
	stage, err := os.MkdirTemp(dir, ".new")
	if err != nil {
		return writeError(dir, err)
	}
	defer func() { _ = os.RemoveAll(stage) }()
	if err := r.write(stage); err != nil {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err) // the wrappers speak of the stage, which is about to go
		}
		return writeError(dir, err)
	}
	if err := remove(dir, samplesFile); err != nil {
		return writeError(dir, err)
	}
	for _, name := range []string{requestsFile, samplesFile, metaFile} {
		err := os.Rename(filepath.Join(stage, name), filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return writeError(dir, err)
		}
	}
	return nil
}

func (r *Run) write(dir string) error {
	w, err := Create(dir, r.Meta, false)
	if err != nil {
		return err
	}
	order := make([]*Request, len(r.Requests))
	for i := range order {
		order[i] = &r.Requests[i]
	}
	slices.SortStableFunc(order, func(a, b *Request) int {
		return cmp.Or(cmp.Compare(a.Dispatched, b.Dispatched), cmp.Compare(a.Seq, b.Seq))
	})
	for seq := 0; seq < len(order) && err == nil; seq++ {
		numbered := *order[seq]
		numbered.Seq = seq
		err = w.Write(&numbered)
	}
	for i := 0; i < len(r.Samples) && err == nil; i++ {
		err = w.Sample(r.Samples[i])
	}
	return firstError(w.Close(r.Meta), err)
}
