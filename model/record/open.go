package record

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spillway-llm/spillway/internal/ctxsort"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
)

// Open reads a RUN. Of one that was killed or copied in part it returns what
// is left, marked incomplete.
func Open(dir string) (*Run, error) { return OpenContext(context.Background(), dir) }

// OpenContext is Open, but gives up with the error of ctx once that has ended.
func OpenContext(ctx context.Context, dir string) (*Run, error) { return open(ctx, dir, nil) }

// OpenPacked is OpenContext for a run that may be long. Its attempts are in Packed, and have no prompts.
func OpenPacked(ctx context.Context, dir string) (*Run, error) {
	return open(ctx, dir, &Packed{dir: dir})
}

func open(ctx context.Context, dir string, packed *Packed) (*Run, error) {
	h, err := readHeader(dir)
	if err != nil {
		return nil, err
	}
	run := &Run{Meta: h.Meta, Packed: packed}
	if err := run.checkLength(h.Records); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	if err := run.readRequests(ctx, filepath.Join(dir, requestsFile), h.Records); err != nil {
		return nil, err
	}
	if run.Samples, err = readSamples(ctx, filepath.Join(dir, samplesFile)); err != nil {
		return nil, err
	}
	if found := run.Len(); run.Complete && found != h.Records {
		run.Complete = false
		run.Stopped = fmt.Sprintf("%d records were written, and %s now has %d", h.Records, requestsFile, found)
	}
	run.Warnings = run.caveats()
	return run, nil
}

// These many records fit in 16 GB, with what the commands make of them.
const (
	mostPacked = 50_000_000 // which is also as many as any release has written
	mostWhole  = 10_000_000
)

func (r *Run) checkLength(records int) error {
	switch {
	case records > mostPacked:
		return fmt.Errorf("it has %s records, and the limit is %s", units.Count(records), units.Count(mostPacked))
	case records > mostWhole && r.Packed == nil:
		return fmt.Errorf("it has %s records, and the limit is %s for a job that holds them whole; "+
			"gate and report can read it", units.Count(records), units.Count(mostWhole))
	}
	return nil
}

// OpenMeta reads a RUN's run.json alone.
//
// Deprecated: use Open, which also notices when a run has lost records and is no longer complete.
func OpenMeta(dir string) (Meta, error) {
	h, err := readHeader(dir)
	return h.Meta, err
}

// readRequests gives the run its attempts, in order of Seq.
func (r *Run) readRequests(ctx context.Context, path string, expected int) error {
	keep := func(request *Request) {
		request.Prompt = nil
		r.Packed.Put(r.Len(), request)
	}
	if r.Packed == nil {
		r.Requests = make([]Request, 0, reserved(path, expected))
		keep = func(request *Request) { r.Requests = append(r.Requests, *request) }
	}
	parser := newLineParser()
	var request Request
	err := readLines(ctx, path, func(line []byte) (err error) {
		if request, err = parser.parse(line); err != nil {
			return err
		}
		if err := r.checkLength(r.Len() + 1); err != nil { // a run that was killed has no count in run.json
			return err
		}
		keep(&request)
		return nil
	})
	if err = cmp.Or(err, r.sortBySeq(ctx)); err != nil {
		return err
	}
	last := 0
	for i, request := range r.All() {
		if i > 0 && request.Seq == last {
			return fmt.Errorf("%s: two records have seq %d; to join runs, use spillway merge", path, last)
		}
		last = request.Seq
	}
	return nil
}

// reserved is how many records to make room for. It trusts run.json's count only as far as the file could hold them.
func reserved(path string, expected int) int {
	const shortestLine = 100
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return max(min(expected, int(info.Size()/shortestLine)), 0)
}

func (r *Run) sortBySeq(ctx context.Context) error {
	if r.Packed != nil {
		return r.Packed.Sort(ctx, func(request *Request) int64 { return int64(request.Seq) })
	}
	return ctxsort.Func(ctx, r.Requests, func(a, b Request) int { return cmp.Compare(a.Seq, b.Seq) })
}

// readSamples returns the scrapes in order of time. A run need not have any.
func readSamples(ctx context.Context, path string) ([]Sample, error) {
	var samples []Sample
	err := readLines(ctx, path, func(line []byte) error {
		var s Sample
		if json.Unmarshal(line, &s) != nil {
			return errors.New("the line is not a metrics sample; remove it, or the file")
		}
		samples = append(samples, s)
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return samples, ctxsort.Stable(ctx, samples, earlierSample)
}

func earlierSample(a, b Sample) int { return cmp.Compare(a.At, b.At) }

// readLines passes each line to use, and forgives a last line that was cut short.
func readLines(ctx context.Context, path string, use func(line []byte) error) error {
	f, path, err := openLines(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	problems := textfile.Problems{Path: path}
	lines := textfile.NewLines(f)
	for !problems.Full() && lines.Next() {
		if lines.Number > mostPacked {
			return fmt.Errorf("%s: more lines than the limit of %s", path, units.Count(mostPacked))
		}
		err := use(lines.Bytes())
		cutShort := lines.Unended && !json.Valid(bytes.TrimSpace(lines.Bytes()))
		if err != nil && !cutShort {
			problems.Add(lines.Number, 0, "%v", err)
		}
	}
	if err := lines.Err(); err != nil {
		problems.Add(lines.Number+1, 0, "%v", err)
	}
	return cmp.Or(ctx.Err(), problems.Err())
}

// openLines opens a RUN's file, which its user may have gzipped since.
func openLines(ctx context.Context, path string) (f io.ReadCloser, found string, err error) {
	f, err = textfile.OpenContext(ctx, path)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, path, err
	}
	packed, packedErr := textfile.OpenContext(ctx, path+gzipped)
	if errors.Is(packedErr, fs.ErrNotExist) {
		return nil, path, err
	}
	return packed, path + gzipped, packedErr
}
