//go:build !linux

package loadgen

import "net"

func newSocket(conn net.Conn) net.Conn { return conn }
