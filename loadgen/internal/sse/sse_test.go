package sse

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// readAll lists the events of a stream, with a mark before those that are errors.
func readAll(src io.Reader) (events []string, err error) {
	r := NewReader(src)
	defer r.Release()
	for {
		event, err := r.Next()
		if err != nil {
			return events, err
		}
		events = append(events, map[bool]string{true: "!"}[event.IsError]+string(event.Data))
	}
}

var framings = map[string][]string{
	"data: a\n\ndata:b\r\n\r\ndata:  c\r\r":      {"a", "b", " c"},
	"data: a\ndata\ndata: b\n\n":                 {"a\n\nb"},
	"\ufeffdata: a\n\n: ping\n\nid: 1\n\n":       {"a"},
	"event: error\n\ndata: a\n\n":                {"a"},
	"event: error\ndata: a\n\nerror: b\n\ndata:": {"!a", "!b", ""},
}

func TestFraming(t *testing.T) {
	for stream, want := range framings {
		if got, err := readAll(strings.NewReader(stream)); !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("%q: %q and %v, want %q", stream, got, err, want)
		}
	}
}

func TestABrokenStreamDeliversNoPartOfAnEvent(t *testing.T) {
	got, err := readAll(io.MultiReader(strings.NewReader("data: a\n\ndata: b\n"), iotest.ErrReader(io.ErrClosedPipe)))
	if !slices.Equal(got, []string{"a"}) || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("%q, %v", got, err)
	}
}

func FuzzFramingIgnoresHowReadsAreCut(f *testing.F) {
	for stream := range framings {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		whole, _ := readAll(strings.NewReader(stream))
		split, _ := readAll(iotest.OneByteReader(strings.NewReader(stream)))
		if !slices.Equal(whole, split) {
			t.Errorf("%q whole, but %q a byte at a time", whole, split)
		}
	})
}

func TestAllStreamsShareOneBound(t *testing.T) {
	var open []*account
	var err error
	for len(open) < 300 && err == nil {
		open = append(open, new(account))
		_, err = open[len(open)-1].grow(nil, maxEventBytes)
	}
	if !errors.Is(err, ErrNoRoom) || len(open) != maxSharedBytes/maxEventBytes+1 {
		t.Errorf("%v after %d streams", err, len(open))
	}
	starved := NewReader(strings.NewReader("data: " + strings.Repeat("a", 1<<20)))
	if _, err := starved.Next(); !errors.Is(err, ErrNoRoom) {
		t.Errorf("a long line: %v", err)
	}
	starved.Release()
	ordinary := NewReader(strings.NewReader("data: a\n\n"))
	if _, err := ordinary.Next(); err != nil {
		t.Errorf("a short line: %v", err)
	}
	ordinary.Release()
	for _, a := range open {
		a.close()
	}
	if left := sharedBytes.Load(); left != 0 {
		t.Errorf("%d bytes were not given back", left)
	}
}
