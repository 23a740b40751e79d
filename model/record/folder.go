package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spillway-llm/spillway/internal/textfile"
)

const (
	metaFile     = "run.json"
	requestsFile = "requests.jsonl"
	samplesFile  = "metrics.jsonl"
	gzipped      = ".gz" // a user may have packed either of the last two
	formatName   = "spillway-run"
	// stagePrefix begins the name of the folder, inside a RUN, in which Save writes the next.
	stagePrefix = ".spillway-new-"
)

// ErrExists matches the error for an output folder that is already taken.
var ErrExists = errors.New("already exists")

// header is run.json as stored. Its count shows when records go missing later.
type header struct {
	Format string `json:"format"`
	Meta
	Records int `json:"records"`
}

// IsRun reports whether path is a RUN folder, of any format version. Other
// tools also write a run.json, so the name alone does not decide.
func IsRun(path string) bool {
	data, err := textfile.ReadFile(filepath.Join(path, metaFile))
	var h struct{ Format string }
	return err == nil && json.Unmarshal(data, &h) == nil && h.Format == formatName
}

// CheckOut says whether a run may be written to dir, so that a caller can
// refuse before doing the work. The folder must be missing or empty, or, with
// overwrite, a RUN.
func CheckOut(dir string, overwrite bool) error {
	if dir == "" {
		return errors.New("the output folder has no name")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("%s %w and is a file; a RUN is a folder, so choose another name", dir, ErrExists)
	}
	entries, err := os.ReadDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return writeError(dir, err)
	case !slices.ContainsFunc(entries, isContent):
		return nil
	case !IsRun(dir):
		return fmt.Errorf("%s %w and is not a RUN, so it is never replaced; choose a new or empty folder",
			dir, ErrExists)
	case !overwrite:
		return fmt.Errorf("%s %w; choose another folder, or add --overwrite to replace that run", dir, ErrExists)
	}
	release, err := claimFolder(dir)
	release()
	return err
}

// claimFolder keeps other runs from replacing the one in dir until release is called. It fails if that is still going.
func claimFolder(dir string) (release func(), _ error) {
	f, err := os.OpenFile(filepath.Join(dir, requestsFile), os.O_WRONLY, 0)
	if err != nil {
		return func() {}, nil // nobody is writing what is not there
	}
	release = func() { _ = f.Close() }
	if !claim(f) {
		return release, inUse(dir)
	}
	if runtime.GOOS == "windows" {
		release() // or we could not remove it ourselves
	}
	return release, nil
}

func inUse(dir string) error {
	return fmt.Errorf("%s %w and another run is writing to it; give each run its own folder", dir, ErrExists)
}

// isContent is false of the stage that a killed Save leaves behind.
func isContent(entry fs.DirEntry) bool { return !strings.HasPrefix(entry.Name(), stagePrefix) }

func readHeader(dir string) (header, error) {
	if err := checkFolder(dir); err != nil {
		return header{}, err
	}
	path := filepath.Join(dir, metaFile)
	data, err := textfile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return header{}, fmt.Errorf("%s is not a RUN: it has no %s", dir, metaFile)
	} else if err != nil {
		return header{}, err
	}
	return parseHeader(path, data)
}

// checkFolder explains a path that is no folder.
func checkFolder(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: no such RUN folder; run, import and predict write one with --out", dir)
	case err != nil || info.IsDir():
		return err
	case IsRun(filepath.Dir(dir)):
		return fmt.Errorf("%s is a file inside a RUN; name the folder, %s", dir, filepath.Dir(dir))
	}
	return fmt.Errorf("%s is a file, and a RUN is a folder; "+
		"spillway import makes one from a table or another tool's results", dir)
}

func parseHeader(path string, data []byte) (h header, _ error) {
	// The version is read alone first: a newer format may have changed any other field.
	var stamp struct {
		Format  string
		Version int `json:"format_version"`
	}
	if err := json.Unmarshal(data, &stamp); err != nil {
		return h, damaged(path, data, err)
	}
	if stamp.Format != formatName || stamp.Version < 1 {
		return h, fmt.Errorf("%s: Spillway did not write this file: it lacks format %q or a format_version",
			path, formatName)
	}
	if stamp.Version > FormatVersion {
		return h, fmt.Errorf("%s: this RUN has format version %d, and this Spillway reads up to version %d; "+
			"upgrade Spillway", path, stamp.Version, FormatVersion)
	}

	if err := json.Unmarshal(data, &h); err != nil {
		return h, damaged(path, data, err)
	}
	if !slices.Contains([]Kind{Measured, Imported, Predicted}, h.Kind) {
		return h, fmt.Errorf("%s: kind is %.40q; it must be measured, imported or predicted", path, h.Kind)
	}
	return h, nil
}

// damaged places an error from decoding data by its line or its field.
func damaged(path string, data []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := data[:min(int(syntax.Offset), len(data))]
		return fmt.Errorf("%s:%d: the file is damaged: %w", path, 1+bytes.Count(before, []byte("\n")), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: the file is damaged: %q cannot be a JSON %s", path, wrong.Field, wrong.Value)
	}
	return fmt.Errorf("%s: the file is damaged: %w", path, err)
}

// writeHeader replaces run.json in one step, so that it is never half written.
func writeHeader(dir string, meta Meta, records int) error {
	meta.Version = FormatVersion
	meta.Kind = cmp.Or(meta.Kind, Measured)
	data, err := json.MarshalIndent(header{formatName, meta, records}, "", "  ")
	if err != nil {
		return err
	}
	temp := filepath.Join(dir, "."+metaFile+".new")
	f, err := os.Create(temp)
	if err != nil {
		return err
	}
	_, err = f.Write(append(data, '\n'))
	if err = cmp.Or(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(temp, filepath.Join(dir, metaFile))
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

// remove deletes those of the named files that dir has.
func remove(dir string, names ...string) error {
	for _, name := range names {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func writeError(dir string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("cannot write to %s: the disk is full (%w); free some space or choose another folder",
			dir, err)
	}
	return fmt.Errorf("cannot write to %s: %w", dir, err)
}
