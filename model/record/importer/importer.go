// Package importer turns the plain request table, and the per-request results
// of other load testers, into runs. It detects the format from the content.
//
// A reader turns a file into benchmarks, one for each level of load. table.go
// reads the table, and formats.go lists the readers of JSON, each of which has a
// file of its own and picks its fields with value.go. finish.go then makes a run
// of a benchmark, whatever its format, and loop.go looks for a closed loop in it.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/jsonfile"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/totals"
	"github.com/spillway-llm/spillway/model/record"
)

// maxListed keeps the list of a file's benchmarks to a few lines.
const maxListed = 30

// Options say what a file does not. The zero value takes the file as it is.
type Options struct {
	// Benchmark picks one of several in a file, by name or by number from 0.
	Benchmark string
	// Concurrency marks a closed loop of that many clients.
	Concurrency int
	// SharedPrefixTokens is the length of a prefix that all prompts had in common.
	SharedPrefixTokens int
	// Packed puts the attempts in the run's Packed, which suits a long file.
	Packed bool
}

// benchmark is one load level of a file. Its times are still on the file's clock.
type benchmark struct {
	record.Run
	label        string
	prefixTokens int  // that all its prompts share, by the file's own word
	epoch        bool // the clock counts from 1970
	// conversations numbers those that the file names, from 1. A request holds that number until linkTurns.
	conversations map[string]int
}

func newBenchmark(source string) *benchmark {
	return &benchmark{Run: record.Run{Meta: record.Meta{Source: source, Complete: true}, Packed: new(record.Packed)}}
}

func (b *benchmark) add(r *record.Request) { b.Packed.Put(b.Len(), r) }

// edit lets change alter each request.
func (b *benchmark) edit(change func(i int, r *record.Request)) {
	var r record.Request
	for i := range b.Len() {
		change(i, b.Packed.At(i, &r))
		b.Packed.Put(i, &r)
	}
}

// request returns a copy of one.
func (b *benchmark) request(i int) (r record.Request) {
	b.Packed.At(i, &r)
	return r
}

func (b *benchmark) has(such func(*record.Request) bool) bool {
	for _, r := range b.All() {
		if such(r) {
			return true
		}
	}
	return false
}

// warn keeps the first warning of each kind.
func (b *benchmark) warn(w record.Warning) {
	if !b.Warned(w.Code) {
		b.Warnings = append(b.Warnings, w)
	}
}

func (b *benchmark) name() string { return cmp.Or(b.label, b.Source) }

// Read imports the file at path. What it had to assume, and what the file
// cannot show, is in the run's warnings.
func Read(path string, opts Options) (*record.Run, error) {
	return ReadContext(context.Background(), path, opts)
}

// ReadContext is Read, but gives up once ctx has ended, with an error that wraps that of ctx.
func ReadContext(ctx context.Context, path string, opts Options) (*record.Run, error) {
	if opts.Concurrency < 0 || opts.SharedPrefixTokens < 0 {
		return nil, errors.New("the concurrency and the shared prefix cannot be below 0")
	}
	all, err := readFile(ctx, path)
	if err != nil {
		return nil, err
	}
	b, err := choose(all, opts.Benchmark)
	if err == nil {
		err = b.finish(ctx, opts)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	name := strings.TrimSuffix(filepath.Base(path), ".gz")
	name = strings.TrimSuffix(name, filepath.Ext(name))
	b.Name = strings.TrimSpace(name + " " + b.Name)
	if opts.Packed {
		return &b.Run, nil
	}
	return b.Unpacked(ctx)
}

func readFile(ctx context.Context, path string) (all []*benchmark, _ error) {
	f, err := textfile.OpenContext(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	problems := &textfile.Problems{Path: path}
	if text, isJSON := jsonfile.Holds(f); isJSON {
		all = readJSON(ctx, text, problems)
	} else if totals.Is(path) {
		problems.Add(0, 0, "%s", isTotals)
	} else {
		all = readTable(text, problems)
	}
	return all, cmp.Or(ctx.Err(), problems.Err())
}

// choose returns the benchmark that was asked for. With no choice it takes all
// that share a clock, since more load levels make a better fit, or else the last.
func choose(all []*benchmark, choice string) (*benchmark, error) {
	last := -1
	joinable := true
	for i, b := range all {
		if b.Len() > 0 {
			last = i
		}
		joinable = joinable && b.epoch && b.Complete
	}
	switch {
	case last < 0:
		return nil, errors.New("the file has no requests")
	case choice != "":
		return pick(all, choice)
	case len(all) == 1:
		return all[0], nil
	}
	b, taken := all[last], fmt.Sprintf("only number %d was imported", last)
	if joinable {
		b, taken = join(all), "each was imported as a stream, so the totals mix their loads"
	}
	b.warn(warn.SeveralBenchmarks.Newf("the file has %d benchmarks, and %s; pick one with --benchmark: %s",
		len(all), taken, contents(all)))
	return b, nil
}

// pick finds a benchmark by its number or its name.
func pick(all []*benchmark, choice string) (*benchmark, error) {
	i, err := strconv.Atoi(choice)
	if err != nil {
		i = slices.IndexFunc(all, func(b *benchmark) bool { return strings.EqualFold(b.name(), choice) })
	}
	if i < 0 || i >= len(all) || all[i].Len() == 0 {
		return nil, fmt.Errorf("there is no benchmark %.40q with requests; the file has %s", choice, contents(all))
	}
	all[i].Name = all[i].name()
	return all[i], nil
}

func contents(all []*benchmark) string {
	var items []string
	for i, b := range all[:min(len(all), maxListed)] {
		items = append(items, fmt.Sprintf("%d = %s (%d requests)", i, b.name(), b.Len()))
	}
	return strings.Join(items, ", ")
}

// join makes each benchmark a stream of one.
func join(all []*benchmark) *benchmark {
	whole := newBenchmark(all[0].Source)
	whole.Server, whole.prefixTokens, whole.epoch = all[0].Server, all[0].prefixTokens, true
	for i, b := range all {
		stream := fmt.Sprintf("%d-%s", i, b.name())
		b.edit(func(_ int, r *record.Request) {
			r.Stream = stream
			whole.add(r)
		})
		for _, w := range b.Warnings {
			w.Message = stream + ": " + w.Message
			whole.warn(w)
		}
		if b.prefixTokens != whole.prefixTokens {
			whole.prefixTokens = 0
		}
	}
	return whole
}
