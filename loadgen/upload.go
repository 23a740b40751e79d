package loadgen

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// maxUnconnectedBytes bounds the bodies that wait for a connection. Beyond it a
// body is only measured, and made again once it can be sent.
const maxUnconnectedBytes = 16 << 20

var (
	bodies           = sync.Pool{New: func() any { return new([]byte) }}
	unconnectedBytes atomic.Int64
)

// upload owns a request's body until it has been written. Letting go of it
// then is what keeps an open stream small, however long its prompt.
type upload struct {
	fill    func([]byte) []byte // must give the same bytes each time
	counted atomic.Int64        // its part of unconnectedBytes

	// These belong to the goroutine that makes the round trip.
	conn   *connection
	reused bool

	mu     sync.Mutex
	buf    *[]byte
	reader bytes.Reader
	sent   time.Time
}

// attach gives req its body. The caller must call connected after the round trip.
func (u *upload) attach(req *http.Request) *http.Request {
	u.build()
	size := u.reader.Size()
	u.counted.Store(size)
	if unconnectedBytes.Add(size) > maxUnconnectedBytes {
		u.connected()
		u.drop()
	}
	// net/http knows this kind of body, and sends it in one write with the headers.
	req.Body, req.ContentLength = io.NopCloser(&u.reader), size
	return req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GotConn: u.gotConn, WroteRequest: u.wrote}))
}

func (u *upload) build() {
	u.buf, _ = bodies.Get().(*[]byte)
	*u.buf = u.fill((*u.buf)[:0])
	u.reader.Reset(*u.buf)
}

func (u *upload) drop() {
	u.reader.Reset(nil)
	bodies.Put(u.buf)
	u.buf = nil
}

func (u *upload) connected() { unconnectedBytes.Add(-u.counted.Swap(0)) }

// connection remembers whether its last reply may be followed by a close.
type connection struct {
	net.Conn
	doomed atomic.Bool
}

// mayCloseAfter knows the servers that close a connection with no notice: SGLang's
// router after a refusal, whose body it has not read, and llama.cpp after every stream.
func mayCloseAfter(resp *http.Response) bool {
	return resp.StatusCode != http.StatusOK || resp.Header.Get("Server") == "llama.cpp"
}

// Write hides that the server has closed the connection, and leaves that for
// Read to find. A refusal may be waiting there, which net/http would otherwise drop.
func (c *connection) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return len(p), nil
	}
	return n, err
}

// metClose reports whether a round trip failed only because the server was done with the connection.
func (u *upload) metClose(err error) bool {
	// net/http does not export this error, which means that the close came before the request.
	return u.reused && (strings.Contains(err.Error(), "server closed idle connection") || u.conn != nil && u.conn.doomed.Load())
}

func (u *upload) gotConn(info httptrace.GotConnInfo) {
	if secure, ok := info.Conn.(*tls.Conn); ok {
		info.Conn = secure.NetConn()
	}
	u.conn, _ = info.Conn.(*connection)
	u.reused = info.Reused
	u.connected()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.buf == nil {
		u.build()
	}
}

func (u *upload) wrote(info httptrace.WroteRequestInfo) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if info.Err == nil && u.buf != nil {
		u.sent = time.Now()
		u.drop()
	}
}

func (u *upload) sentOr(fallback time.Time) time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.sent.IsZero() {
		return fallback
	}
	return u.sent
}
