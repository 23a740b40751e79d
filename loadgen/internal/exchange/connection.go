package exchange

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spillway-llm/spillway/internal/servers"
)

// connection remembers whether its last reply may be followed by a close.
type connection struct {
	net.Conn
	doomed atomic.Bool
}

// Wrap prepares a new connection for a Sender.
func Wrap(conn net.Conn) net.Conn { return &connection{Conn: direct(conn)} }

// Write hides that the server has closed the connection, and leaves that for
// Read to find. A refusal may be waiting there, which net/http would otherwise drop.
func (c *connection) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return len(p), nil
	}
	return n, err
}

// lease is one request's use of a connection. It is zero until there is one.
type lease struct {
	conn   *connection
	reused bool
}

func leaseOf(info httptrace.GotConnInfo) lease {
	if secure, ok := info.Conn.(*tls.Conn); ok {
		info.Conn = secure.NetConn()
	}
	conn, _ := info.Conn.(*connection)
	return lease{conn, info.Reused}
}

// answered notes whether the server may now close the connection with no notice.
// A router does so after a refusal whose body it has not read, and some engines after every stream.
func (l lease) answered(resp *http.Response) {
	if l.conn != nil {
		refused := resp.StatusCode != http.StatusOK
		l.conn.doomed.Store(refused || closesAfterStream()[resp.Header.Get("Server")])
	}
}

// metClose reports whether a round trip failed only because the server was done with the connection.
func (l lease) metClose(err error) bool {
	// net/http does not export this error, which means that the close came before the request.
	closedWhileIdle := strings.Contains(err.Error(), "server closed idle connection")
	doomed := l.conn != nil && l.conn.doomed.Load()
	return l.reused && (closedWhileIdle || doomed)
}

// closesAfterStream is keyed by the Server header, since it is the last hop that closes, whatever is behind it.
var closesAfterStream = sync.OnceValue(func() map[string]bool {
	closes := map[string]bool{}
	for _, p := range servers.All() {
		if p.Marks.ServerHeader != "" {
			closes[p.Marks.ServerHeader] = p.Wire.ClosesAfterStream
		}
	}
	return closes
})
