package loadgen

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// socket reads and writes a TCP connection without telling the scheduler that
// the call may block, which on a non-blocking socket it cannot. Telling it
// wakes the runtime's monitor thread, which doubles the context switches of a run.
type socket struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the call in progress in one direction. As for tls.Conn under
// net/http, each direction has one caller at a time.
type transfer struct {
	try   func(fd uintptr) (done bool) // bound once, so that a call allocates nothing
	trap  uintptr
	buf   []byte
	n     int
	errno syscall.Errno
}

func newSocket(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{TCPConn: tcp, raw: raw, in: transfer{trap: syscall.SYS_READ}, out: transfer{trap: syscall.SYS_WRITE}}
	s.in.try, s.out.try = s.in.call, s.out.call
	return s
}

func (t *transfer) call(fd uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall(t.trap, fd, uintptr(unsafe.Pointer(&t.buf[0])), uintptr(len(t.buf)))
		if errno != syscall.EINTR {
			t.n, t.errno = int(n), errno
			return errno != syscall.EAGAIN
		}
	}
}

func (t *transfer) do(name string, whenReady func(func(uintptr) bool) error, p []byte) (int, error) {
	t.buf = p
	err := whenReady(t.try)
	t.buf = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError(name, t.errno)
	}
	return t.n, nil
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := s.in.do("read", s.raw.Read, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = s.out.do("write", s.raw.Write, p[written:])
		written += n
	}
	return written, err
}
