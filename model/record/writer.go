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
	"sync"
	"time"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// Lines are handed to the operating system in batches, by whichever of these comes first.
const (
	flushAfter = 200 * time.Millisecond // so the most that kill -9 can lose
	flushBytes = 256 << 10
)

// Writer records a run while it happens. The folder is a readable, incomplete
// RUN from Create onward. A Writer is safe for concurrent use.
type Writer struct {
	dir   string
	start time.Time

	mu                sync.Mutex
	requests, samples lineFile
	written           int
	current           line        // reused, which spares the collector one for each attempt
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
		release, err := claimFolder(dir)
		defer release()
		if err != nil {
			return nil, err
		}
		if err := emptyRun(dir, meta); err != nil {
			return nil, writeError(dir, err)
		}
	}
	// O_EXCL settles a race between two runs that were given one folder.
	f, err := os.OpenFile(filepath.Join(dir, requestsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, inUse(dir)
	} else if err != nil {
		return nil, writeError(dir, err)
	}
	if !claim(f) {
		_ = f.Close()
		return nil, inUse(dir)
	}
	if err := writeHeader(dir, meta, 0); err != nil {
		_ = f.Close()
		_ = remove(dir, requestsFile)
		return nil, writeError(dir, err)
	}
	w := &Writer{dir: dir, start: meta.Start.UTC(), requests: lineFile{file: f}}
	if meta.Start.IsZero() {
		w.start = time.Unix(0, 0).UTC() // vegeta takes the zero time for none
	}
	return w, nil
}

// emptyRun drops the records of the run in dir. The header goes first: if it
// cannot be written, that run is still whole.
func emptyRun(dir string, meta Meta) error {
	if err := writeHeader(dir, meta, 0); err != nil {
		return err
	}
	return remove(dir, requestsFile, requestsFile+gzipped, samplesFile, samplesFile+gzipped)
}

// Write records an attempt, in any order of Seq, and keeps no reference to it.
// After an error the run should stop; Close still marks what was kept.
func (w *Writer) Write(r *Request) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	if w.written++; w.written > textfile.MaxRequests {
		return w.fail(fmt.Errorf("a RUN may have %d attempts", textfile.MaxRequests))
	}
	if err := r.checkRanges(); err != nil {
		return w.fail(fmt.Errorf("attempt %d could not be read back: %w", r.Seq, err))
	}
	w.current = lineOf(r, w.start)
	err := w.requests.add(&w.current)
	w.current = line{}
	return cmp.Or(w.fail(err), w.flushSoon())
}

// Sample records a scrape. Values that are not finite, which Prometheus
// allows and JSON does not, are dropped.
func (w *Writer) Sample(s Sample) error {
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
	return cmp.Or(w.fail(w.samples.add(s.finite())), w.flushSoon())
}

func (s Sample) finite() Sample {
	unfit := func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }
	for _, v := range []*float64{&s.Queued, &s.Running, &s.KVUsage} {
		if unfit(*v) {
			*v = 0
		}
	}
	s.Values = maps.Clone(s.Values)
	maps.DeleteFunc(s.Values, func(_ string, v float64) bool { return unfit(v) })
	return s
}

func (w *Writer) flushSoon() error {
	if w.requests.pending.Len()+w.samples.pending.Len() >= flushBytes {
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
	return w.fail(cmp.Or(w.requests.flush(), w.samples.flush()))
}

// fail notes err, and returns the first failure so far.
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
	if w.fail(cmp.Or(w.flush(), w.requests.close(), w.samples.close())) != nil {
		meta.Complete, meta.Stopped = false, "its records could not all be written"
	}
	// On a full disk this may fail too, which leaves Create's incomplete header.
	err := w.fail(writeHeader(w.dir, meta, w.requests.lines))
	w.err = fs.ErrClosed
	if err != nil {
		return fmt.Errorf("%w; the first %d records were kept", err, w.requests.lines)
	}
	return nil
}

// abandon closes a run that is about to be deleted, without waiting for the disk.
func (w *Writer) abandon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = fs.ErrClosed
	for _, l := range []*lineFile{&w.requests, &w.samples} {
		l.pending.Reset()
		if l.file != nil {
			_ = l.file.Close()
		}
	}
}

// lineFile is a JSON Lines file that is only ever left with whole lines.
type lineFile struct {
	file interface {
		io.WriteCloser
		Truncate(size int64) error
		Sync() error
	}
	pending bytes.Buffer
	size    int64 // of the lines in the file
	lines   int
}

func (l *lineFile) add(value any) error {
	encoder := json.NewEncoder(&l.pending)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (l *lineFile) flush() error {
	pending := l.pending.Bytes()
	if len(pending) == 0 {
		return nil
	}
	n, err := l.file.Write(pending)
	whole := pending[:bytes.LastIndexByte(pending[:n], '\n')+1]
	l.size += int64(len(whole))
	l.lines += bytes.Count(whole, []byte{'\n'})
	l.pending.Reset()
	if err != nil {
		_ = l.file.Truncate(l.size) // Open copes with a cut line, but vegeta does not
	}
	return err
}

func (l *lineFile) close() error {
	if l.file == nil {
		return nil
	}
	return cmp.Or(l.file.Sync(), l.file.Close())
}
