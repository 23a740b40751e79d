package record

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// syncEvery is about 20 MB of records. Waiting for the disk cannot be
// interrupted, so Save does it in short spells rather than all at the end.
const syncEvery = 50_000

// Save writes the run to dir, by the rules of CheckOut, numbering its requests
// in order of dispatch. If it fails, dir is as it was: missing, empty, or an earlier run.
func (r *Run) Save(dir string, overwrite bool) error {
	return r.SaveContext(context.Background(), dir, overwrite)
}

// SaveContext is Save, but gives up with the error of ctx once that has ended.
func (r *Run) SaveContext(ctx context.Context, dir string, overwrite bool) error {
	if err := CheckOut(dir, overwrite); err != nil {
		return err
	}
	made := missingFolders(dir)
	err := r.replace(ctx, dir)
	if err == nil {
		return nil
	}
	for _, folder := range made {
		_ = os.Remove(folder) // it stays if someone else has put something there
	}
	if errors.Is(err, ErrExists) {
		return err
	}
	return cmp.Or(ctx.Err(), writeError(dir, rootCause(err)))
}

// missingFolders lists dir and those of its parents that do not exist, innermost first.
func missingFolders(dir string) (missing []string) {
	for dir = filepath.Clean(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	return missing
}

// rootCause strips the wrappers from an error, since they name a stage that is gone.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// replace writes the run in a stage inside dir, and moves its files up once all are on disk.
func (r *Run) replace(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	stage, err := os.MkdirTemp(dir, stagePrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()
	if err := r.write(ctx, stage); err != nil {
		return err
	}

	release, err := claimFolder(dir)
	defer release()
	if err != nil {
		return err
	}
	// From here on it takes an instant, and stopping would leave parts of two runs.
	if err := remove(dir, requestsFile+gzipped, samplesFile, samplesFile+gzipped); err != nil {
		return err
	}
	for _, name := range []string{requestsFile, samplesFile, metaFile} {
		err := os.Rename(filepath.Join(stage, name), filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (r *Run) write(ctx context.Context, dir string) error {
	w, err := Create(dir, r.Meta, false)
	if err != nil {
		return err
	}
	if err := r.writeRecords(ctx, w); err != nil {
		w.abandon()
		return err
	}
	return cmp.Or(w.Close(r.Meta), ctx.Err())
}

func (r *Run) writeRecords(ctx context.Context, w *Writer) error {
	order, err := r.Order(ctx, func(request *Request) int64 { return int64(request.Dispatched) })
	if err != nil {
		return err
	}
	r.orderTies(order)
	var numbered, scratch Request
	for seq, place := range order {
		numbered = *r.At(int(place), &scratch)
		numbered.Seq = seq
		if err := cmp.Or(ctx.Err(), w.Write(&numbered)); err != nil {
			return err
		}
		if (seq+1)%syncEvery == 0 {
			if err := w.requests.file.Sync(); err != nil {
				return err
			}
		}
	}
	for _, sample := range r.Samples {
		if err := cmp.Or(ctx.Err(), w.Sample(sample)); err != nil {
			return err
		}
	}
	return nil
}

// orderTies puts the attempts that were dispatched at one instant in order of Seq.
func (r *Run) orderTies(order []int32) {
	var a, b Request
	for len(order) > 0 {
		at, n := r.At(int(order[0]), &a).Dispatched, 1
		for n < len(order) && r.At(int(order[n]), &a).Dispatched == at {
			n++
		}
		slices.SortFunc(order[:n], func(x, y int32) int {
			return cmp.Or(cmp.Compare(r.At(int(x), &a).Seq, r.At(int(y), &b).Seq), int(x-y))
		})
		order = order[n:]
	}
}
