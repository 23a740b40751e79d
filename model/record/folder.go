package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spillway-llm/spillway/internal/textfile"
)

const (
	metaFile     = "run.json"
	requestsFile = "requests.jsonl"
	samplesFile  = "metrics.jsonl"
	formatName   = "spillway-run"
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
	case len(entries) == 0:
		return nil
	case !IsRun(dir):
		return fmt.Errorf("%s %w and is not a RUN, so it is never replaced; choose a new or empty folder", dir, ErrExists)
	case !overwrite:
		return fmt.Errorf("%s %w; choose another folder, or add --overwrite to replace that run", dir, ErrExists)
	}
	return nil
}

// OpenMeta reads a RUN's run.json alone.
func OpenMeta(dir string) (Meta, error) {
	h, err := readHeader(dir)
	return h.Meta, err
}

func readHeader(dir string) (header, error) {
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return header{}, fmt.Errorf("%s: no such RUN folder; run, import and predict write one with --out", dir)
	case err != nil:
		return header{}, err
	case !info.IsDir() && IsRun(filepath.Dir(dir)):
		return header{}, fmt.Errorf("%s is a file inside a RUN; name the folder, %s", dir, filepath.Dir(dir))
	case !info.IsDir():
		return header{}, fmt.Errorf("%s is a file, and a RUN is a folder; spillway import makes one from a table or another tool's results", dir)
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

func parseHeader(path string, data []byte) (header, error) {
	// The version is read alone first: a newer format may have changed any other field.
	var version struct {
		Format  string
		Version int `json:"format_version"`
	}
	var h header
	err := json.Unmarshal(data, &version)
	switch {
	case err != nil:
	case version.Format != formatName || version.Version < 1:
		return h, fmt.Errorf("%s: Spillway did not write this file: it lacks format %q or a format_version", path, formatName)
	case version.Version > FormatVersion:
		return h, fmt.Errorf("%s: this RUN has format version %d, and this Spillway reads up to version %d; upgrade Spillway", path, version.Version, FormatVersion)
	default:
		err = json.Unmarshal(data, &h)
	}
	var syntax *json.SyntaxError
	var wrongType *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax):
		line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		return h, fmt.Errorf("%s:%d: the file is damaged: %w", path, line, err)
	case errors.As(err, &wrongType):
		return h, fmt.Errorf("%s: the file is damaged: %q cannot be a JSON %s", path, wrongType.Field, wrongType.Value)
	case err != nil:
		return h, fmt.Errorf("%s: the file is damaged: %w", path, err)
	case h.Kind != Measured && h.Kind != Imported && h.Kind != Predicted:
		return h, fmt.Errorf("%s: kind is %.40q; it must be measured, imported or predicted", path, h.Kind)
	}
	return h, nil
}

// writeHeader replaces run.json in one step, so that it is never half written.
func writeHeader(dir string, meta Meta, records int) error {
	meta.Version = FormatVersion
	if meta.Kind == "" {
		meta.Kind = Measured
	}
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
	if err = firstError(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(temp, filepath.Join(dir, metaFile))
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func writeError(dir string, err error) error {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("cannot write to %s: the disk is full (%w); free some space or choose another folder", dir, err)
	}
	return fmt.Errorf("cannot write to %s: %w", dir, err)
}
