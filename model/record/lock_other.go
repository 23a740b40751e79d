//go:build !unix || aix || solaris

package record

import "os"

// claim lets every writer pass. Windows itself refuses to remove a file that another run has open.
func claim(*os.File) bool { return true }
