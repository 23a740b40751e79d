package sse

import (
	"fmt"
	"sync/atomic"
)

// maxSharedBytes bounds the buffers of all open streams together, beyond the maxPooledBytes that each may have.
const maxSharedBytes = 256 << 20

var sharedBytes atomic.Int64

// The errors that end a stream whose event would take too much memory.
var (
	ErrTooLarge = fmt.Errorf("an event is larger than %d MiB", maxEventBytes>>20)
	ErrNoRoom   = fmt.Errorf("the unfinished events of all open streams are larger than %d MiB", maxSharedBytes>>20)
)

// account is one stream's part of sharedBytes.
type account struct{ bytes int64 }

// grow returns buf with room for so many more bytes.
func (a *account) grow(buf []byte, more int) ([]byte, error) {
	need := len(buf) + more
	switch {
	case need <= cap(buf):
		return buf, nil
	case need > maxEventBytes:
		return buf, ErrTooLarge
	}
	size := min(max(need, 2*cap(buf)), maxEventBytes)
	charge := int64(max(size, maxPooledBytes) - max(cap(buf), maxPooledBytes))
	if charge > 0 && sharedBytes.Add(charge) > maxSharedBytes {
		sharedBytes.Add(-charge)
		return buf, ErrNoRoom
	}
	a.bytes += charge
	return append(make([]byte, 0, size), buf...), nil
}

func (a *account) close() {
	if a.bytes > 0 {
		sharedBytes.Add(-a.bytes)
		a.bytes = 0
	}
}
