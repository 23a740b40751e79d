package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// Open reads a RUN. Of one that was killed or copied in part it returns what
// is left, marked incomplete.
func Open(dir string) (*Run, error) {
	h, err := readHeader(dir)
	if err != nil {
		return nil, err
	}
	run := &Run{Meta: h.Meta, Requests: make([]Request, 0, min(max(h.Records, 0), 1<<21))}
	parser := lineParser{texts: map[string]string{}}
	err = readLines(filepath.Join(dir, requestsFile), func(line []byte) error {
		r, err := parser.parse(line)
		if err == nil {
			run.Requests = append(run.Requests, r)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	err = readLines(filepath.Join(dir, samplesFile), func(line []byte) error {
		var s Sample
		if json.Unmarshal(line, &s) != nil {
			return errors.New("the line is not a metrics sample; remove it, or the file")
		}
		run.Samples = append(run.Samples, s)
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	slices.SortFunc(run.Requests, func(a, b Request) int { return cmp.Compare(a.Seq, b.Seq) })
	slices.SortStableFunc(run.Samples, func(a, b Sample) int { return cmp.Compare(a.At, b.At) })
	for i := 1; i < len(run.Requests); i++ {
		if seq := run.Requests[i].Seq; seq == run.Requests[i-1].Seq {
			return nil, fmt.Errorf("%s: two records have seq %d; to join runs, use spillway merge", filepath.Join(dir, requestsFile), seq)
		}
	}
	if run.Complete && len(run.Requests) != h.Records {
		run.Complete = false
		run.Stopped = fmt.Sprintf("%d records were written, and %s now has %d", h.Records, requestsFile, len(run.Requests))
	}
	return run, nil
}

// readLines passes each line to use, and forgives a last line that was cut
// short. It also finds the file if it has since been gzipped.
func readLines(path string, use func(line []byte) error) error {
	f, err := textfile.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if packed, gzErr := textfile.Open(path + ".gz"); !errors.Is(gzErr, fs.ErrNotExist) {
			f, err, path = packed, gzErr, path+".gz"
		}
	}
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
		if err != nil && (!lines.Unended || json.Valid(bytes.TrimSpace(lines.Bytes()))) {
			problems.Add(lines.Number, 0, "%v", err)
		}
	}
	if err := lines.Err(); err != nil {
		problems.Add(lines.Number+1, 0, "%v", err)
	}
	return problems.Err()
}
