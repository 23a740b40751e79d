package exchange

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// socket reads and writes without telling Go's scheduler, as its calls never block. Told, the scheduler
// wakes a thread to watch over the call, which at a light load costs more than the call itself.
type socket struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is one direction of a socket. net/http uses each from one goroutine at a time.
type transfer struct {
	bytes []byte
	moved uintptr
	errno syscall.Errno
	try   func(fd uintptr) (done bool)
}

// direct returns a socket for a TCP connection, and any other as it is.
func direct(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{Conn: conn, raw: raw}
	s.in.prepare(syscall.SYS_READ)
	s.out.prepare(syscall.SYS_WRITE)
	return s
}

func (t *transfer) prepare(call uintptr) {
	t.try = func(fd uintptr) bool {
		for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
			size := uintptr(len(t.bytes))
			t.moved, _, t.errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&t.bytes[0])), size)
		}
		return t.errno != syscall.EAGAIN
	}
}

func (t *transfer) do(p []byte, await func(func(uintptr) bool) error, name string) (int, error) {
	t.bytes = p
	err := await(t.try)
	t.bytes = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, &net.OpError{Op: name, Net: "tcp", Err: os.NewSyscallError(name, t.errno)}
	}
	return int(t.moved), nil
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := s.in.do(p, s.raw.Read, "read")
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		n, err := s.out.do(p[written:], s.raw.Write, "write")
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}
