// Package importer turns the plain request table, and the per-request results
// of other load testers, into runs. It detects the format from the content.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/record"
)

// Options say what a file does not. The zero value takes the file as it is.
type Options struct {
	// Benchmark picks one of several in a file, by name or by number from 0.
	Benchmark string
	// Concurrency marks a closed loop of that many clients.
	Concurrency int
	// SharedPrefixTokens is the length of a prefix that all prompts had in common.
	SharedPrefixTokens int
}

// benchmark is one load level of a file. Its times are still on the file's clock.
type benchmark struct {
	record.Run
	label        string
	prefixTokens int
	epoch        bool // the clock counts from 1970
}

func (b *benchmark) warn(code, format string, args ...any) {
	if !b.Warned(code) {
		b.Warnings = append(b.Warnings, record.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
	}
}

// Read imports the file at path. What it had to assume, and what the file
// cannot show, is in the run's warnings.
func Read(path string, opts Options) (*record.Run, error) {
	if opts.Concurrency < 0 || opts.SharedPrefixTokens < 0 {
		return nil, errors.New("the concurrency and the shared prefix cannot be below 0")
	}
	f, err := textfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	problems := &textfile.Problems{Path: path}
	var all []*benchmark
	if text, isJSON := textfile.SniffJSON(f); isJSON {
		all = readJSON(textfile.NewObjects(text, problems), problems)
	} else {
		all = readTable(text, problems)
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	b, err := choose(all, opts.Benchmark)
	if err == nil {
		err = b.finish(opts)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	name := strings.TrimSuffix(filepath.Base(path), ".gz")
	b.Name = strings.TrimSpace(strings.TrimSuffix(name, filepath.Ext(name)) + " " + b.Name)
	return &b.Run, nil
}

// choose returns the benchmark that was asked for. With no choice it takes all
// that share a clock, since more load levels make a better fit, or else the last.
func choose(all []*benchmark, choice string) (*benchmark, error) {
	if !slices.ContainsFunc(all, func(b *benchmark) bool { return len(b.Requests) > 0 }) {
		return nil, errors.New("the file has no requests")
	}
	var contents []string
	last := 0
	for i, b := range all {
		if b.label = cmp.Or(b.label, b.Source); len(b.Requests) > 0 {
			last = i
		}
		if i < 30 {
			contents = append(contents, fmt.Sprintf("%d = %s (%d requests)", i, b.label, len(b.Requests)))
		}
	}
	list := strings.Join(contents, ", ")
	if choice != "" {
		i, err := strconv.Atoi(choice)
		if err != nil {
			i = slices.IndexFunc(all, func(b *benchmark) bool { return strings.EqualFold(b.label, choice) })
		}
		if i < 0 || i >= len(all) || len(all[i].Requests) == 0 {
			return nil, fmt.Errorf("there is no benchmark %.40q with requests; the file has %s", choice, list)
		}
		all[i].Name = all[i].label
		return all[i], nil
	}
	if len(all) == 1 {
		return all[0], nil
	}
	b, taken := all[last], fmt.Sprintf("only number %d was imported", last)
	if !slices.ContainsFunc(all, func(b *benchmark) bool { return !b.epoch || !b.Complete }) {
		b, taken = joined(all), "each was imported as a stream, so the totals mix their loads"
	}
	b.warn("several_benchmarks", "the file has %d benchmarks, and %s; pick one with --benchmark: %s", len(all), taken, list)
	return b, nil
}

func joined(all []*benchmark) *benchmark {
	whole := &benchmark{prefixTokens: all[0].prefixTokens, epoch: true}
	whole.Source, whole.Server, whole.Complete = all[0].Source, all[0].Server, true
	for i, b := range all {
		stream := fmt.Sprintf("%d-%s", i, b.label)
		for _, r := range b.Requests {
			r.Stream = stream
			whole.Requests = append(whole.Requests, r)
		}
		for _, w := range b.Warnings {
			whole.warn(w.Code, "%s: %s", stream, w.Message)
		}
		if b.prefixTokens != whole.prefixTokens {
			whole.prefixTokens = 0
		}
	}
	return whole
}
