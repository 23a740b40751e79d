package textfile

import (
	"errors"
	"fmt"
	"io"
)

// Limits on input, which docs/formats.md lists.
const (
	// MaxBytes bounds a file that is read as a stream, after decompression.
	MaxBytes = 16 << 30
	// MaxWholeBytes bounds a file that is held in memory whole.
	MaxWholeBytes = 64 << 20
	// MaxLineBytes bounds one line of a table or of a JSON Lines file.
	MaxLineBytes = 64 << 20
	// MaxRequests bounds the requests in a trace, a result file or a RUN.
	MaxRequests = 20_000_000
	// MaxTokens bounds the length of one prompt or reply.
	MaxTokens = 100_000_000

	// maxExpansion stops a gzip bomb: real logs shrink 5 to 50 times, and gzip cannot pass about 1,000.
	maxExpansion = 500
)

// bounded fails once more than limit bytes have passed, and repeats its first error.
type bounded struct {
	r        io.Reader
	n, limit int64
	packed   *bounded // the gzip data that r unpacks, if any
	err      error
}

func (b *bounded) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.r.Read(p)
	b.n += int64(n)
	switch {
	case b.n > b.limit:
		n, b.err = 0, tooLarge(b.limit)
	case b.packed == nil:
	case b.n > MaxWholeBytes && b.n > b.packed.n*maxExpansion:
		n = 0
		b.err = fmt.Errorf("the gzip data expands more than %d times; if the file is genuine, unpack it first",
			maxExpansion)
	case b.err != nil && !errors.Is(b.err, io.EOF):
		b.err = badGzip(b.err)
	}
	return n, b.err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the file is larger than the limit of %d MiB; split it", limit>>20)
}

// badGzip does not wrap err, which may be an EOF that callers would take for the end of the text.
func badGzip(err error) error {
	return fmt.Errorf("the gzip data is damaged or cut short (%s); copy the file again", err.Error())
}
