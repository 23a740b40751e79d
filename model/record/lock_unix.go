//go:build unix && !aix && !solaris

package record

import (
	"errors"
	"os"
	"syscall"
)

// claim marks f as being written, until it is closed or the process ends. It reports false if another
// has done so. A file system without locks lets every claim pass.
func claim(f *os.File) bool {
	return !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
