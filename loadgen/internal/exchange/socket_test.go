package exchange

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"syscall"
	"testing"
)

func socketPair(t *testing.T) (ours net.Conn, theirs *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	dialled, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if theirs, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = dialled.Close(), theirs.Close() })
	return direct(dialled), theirs
}

func TestASocketCarriesMoreThanTheKernelHolds(t *testing.T) {
	ours, theirs := socketPair(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = io.CopyN(theirs, theirs, int64(len(sent)))
		_ = theirs.Close()
	}()
	go func() { _, _ = ours.Write(sent) }()
	if echoed, err := io.ReadAll(ours); err != nil || !bytes.Equal(echoed, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(echoed), len(sent), err)
	}
}

func TestASocketFailsAsAConnectionDoes(t *testing.T) {
	ours, theirs := socketPair(t)
	_, _ = theirs.SetLinger(0), theirs.Close()
	if _, err := ours.Read(make([]byte, 1)); runtime.GOOS != "windows" && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a reset: %v", err)
	}

	ours, _ = socketPair(t)
	go func() { _ = ours.Close() }()
	if _, err := ours.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after our own close: %v", err)
	}
}
