// Package sse frames a text/event-stream as model servers send it, and
// allocates nothing for an event.
package sse

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

const (
	// maxEventBytes leaves room for /generate, which repeats all output so far in every event.
	maxEventBytes = 32 << 20
	// maxStrayBytes is as much as is kept of a body that is neither a stream nor JSON.
	maxStrayBytes = 4 << 10
	// readBytes holds a few tokens' events. Every open stream has a buffer, so it starts small.
	readBytes = 2 << 10
	// maxPooledBytes keeps one long event from enlarging the streams that come after it.
	maxPooledBytes = 8 * readBytes

	byteOrderMark = "\ufeff"
)

// Event is one server-sent event. Its Data is valid until the next is read.
type Event struct {
	Data    []byte
	IsError bool // named "error", or sent in a field of that name, as llama.cpp once did
}

// Reader reads the events of one stream. It works on bytes, so a character
// split between two reads is harmless. It is not safe for concurrent use.
type Reader struct {
	lines   lineReader
	event   Event // the one being read
	hasData bool  // the event has had a data field, if only an empty one
	stray   []byte
}

var readers = sync.Pool{New: func() any { return &Reader{lines: lineReader{buf: make([]byte, readBytes)}} }}

// NewReader returns a Reader that the caller should Release.
func NewReader(src io.Reader) *Reader {
	r, _ := readers.Get().(*Reader)
	*r = Reader{lines: lineReader{src: src, buf: r.lines.buf}, event: Event{Data: r.event.Data}}
	return r
}

// Release gives up the Reader and the events that it returned.
func (r *Reader) Release() {
	r.lines.src, r.stray = nil, nil
	r.lines.close()
	if len(r.lines.buf) <= maxPooledBytes && cap(r.event.Data) <= maxPooledBytes {
		readers.Put(r)
	}
}

// Reads counts the reads of the source. Events after which it is equal arrived together.
func (r *Reader) Reads() int { return r.lines.reads }

// Stray returns the lines that were no fields: all of a plain JSON body, and the first of any other.
func (r *Reader) Stray() []byte { return r.stray }

// Next returns the next event that has data, or io.EOF after a clean end.
// Unlike a browser it delivers a last event that lacks its blank line, because
// SGLang's router sends errors that way.
func (r *Reader) Next() (Event, error) {
	r.event, r.hasData = Event{Data: r.event.Data[:0]}, false
	for {
		line, err := r.lines.next()
		switch {
		case r.hasData && errors.Is(err, io.EOF):
			return r.event, nil
		case err != nil:
			return Event{}, err
		case len(line) > 0:
			if err := r.readField(line); err != nil {
				return Event{}, err
			}
		case r.hasData:
			return r.event, nil
		default: // an event without data ends, and its name with it
			r.event.IsError = false
		}
	}
}

func (r *Reader) readField(line []byte) error {
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "data":
		return r.addData(value)
	case "error":
		r.event.IsError = true
		return r.addData(value)
	case "event":
		r.event.IsError = string(value) == "error"
	case "", "id", "retry": // a comment, or what only a browser needs
	default:
		return r.addStray(bytes.TrimSpace(line))
	}
	return nil
}

func (r *Reader) addStray(line []byte) (err error) {
	start := r.stray
	if len(start) == 0 {
		start = line
	}
	if !bytes.HasPrefix(start, []byte("{")) {
		line = line[:min(len(line), maxStrayBytes-len(r.stray))]
	}
	if r.stray, err = r.lines.grow(r.stray, len(line)); err == nil {
		r.stray = append(r.stray, line...)
	}
	return err
}

func (r *Reader) addData(value []byte) (err error) {
	if r.event.Data, err = r.lines.grow(r.event.Data, len("\n")+len(value)); err != nil {
		return err
	}
	if r.hasData {
		r.event.Data = append(r.event.Data, '\n')
	}
	r.event.Data = append(r.event.Data, value...)
	r.hasData = true
	return nil
}
