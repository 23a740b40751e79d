//go:build !linux

package exchange

import "net"

func direct(conn net.Conn) net.Conn { return conn }
