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
	"path/filepath"

	"github.com/spillway-llm/spillway/internal/ctxsort"
	"github.com/spillway-llm/spillway/internal/textfile"
)

// maxReserved bounds the records that run.json's count alone can make us allocate.
const maxReserved = 1 << 21

// Open reads a RUN. Of one that was killed or copied in part it returns what
// is left, marked incomplete.
func Open(dir string) (*Run, error) { return OpenContext(context.Background(), dir) }

// OpenContext is Open, but gives up with the error of ctx once that has ended.
func OpenContext(ctx context.Context, dir string) (*Run, error) {
	h, err := readHeader(dir)
	if err != nil {
		return nil, err
	}
	run := &Run{Meta: h.Meta}
	if run.Requests, err = readRequests(ctx, filepath.Join(dir, requestsFile), h.Records); err != nil {
		return nil, err
	}
	if run.Samples, err = readSamples(ctx, filepath.Join(dir, samplesFile)); err != nil {
		return nil, err
	}
	if found := len(run.Requests); run.Complete && found != h.Records {
		run.Complete = false
		run.Stopped = fmt.Sprintf("%d records were written, and %s now has %d", h.Records, requestsFile, found)
	}
	run.Warnings = run.caveats()
	return run, nil
}

// OpenMeta reads a RUN's run.json alone.
//
// Deprecated: use Open, which also notices when a run has lost records and is no longer complete.
func OpenMeta(dir string) (Meta, error) {
	h, err := readHeader(dir)
	return h.Meta, err
}

// readRequests returns the attempts in order of Seq.
func readRequests(ctx context.Context, path string, expected int) ([]Request, error) {
	requests := make([]Request, 0, min(max(expected, 0), maxReserved))
	parser := newLineParser()
	err := readLines(ctx, path, func(line []byte) error {
		r, err := parser.parse(line)
		if err == nil {
			requests = append(requests, r)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := ctxsort.Func(ctx, requests, func(a, b Request) int { return cmp.Compare(a.Seq, b.Seq) }); err != nil {
		return nil, err
	}
	for i := 1; i < len(requests); i++ {
		if seq := requests[i].Seq; seq == requests[i-1].Seq {
			return nil, fmt.Errorf("%s: two records have seq %d; to join runs, use spillway merge", path, seq)
		}
	}
	return requests, nil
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
		if lines.Number > textfile.MaxRequests {
			return fmt.Errorf("%s: more lines than the limit of %d", path, textfile.MaxRequests)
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
