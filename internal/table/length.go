package table

import (
	"bytes"
	"os"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// tooLong reports, as a problem, a file with more lines than a table may have rows. Counting them takes a
// hundredth of the time that reading them would. A pipe or a packed file is found out only as it is read.
func tooLong(problems *textfile.Problems) bool {
	const shortestRow, mostLines = len("0,1,1\n"), textfile.MaxRequests + maxTitleRows
	if info, err := os.Stat(problems.Path); err != nil || info.Size() < int64(shortestRow*mostLines) {
		return false
	}
	f, err := os.Open(problems.Path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	buffer := make([]byte, 1<<20)
	for lines := 0; err == nil; {
		var n int
		n, err = f.Read(buffer)
		if lines += bytes.Count(buffer[:n], []byte("\n")); lines > mostLines {
			problems.Add(0, 0, "there are more rows than the limit of %d; split the file", textfile.MaxRequests)
			return true
		}
	}
	return false
}
