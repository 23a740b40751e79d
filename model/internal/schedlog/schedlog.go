// Package schedlog reads the logs of SGLang and vLLM: the settings that each server
// started with, and the batches that each of its queues ran. It estimates nothing.
//
// Read schedlog.go for what is kept, and reader.go for what is done with each line.
// A line is unpacked in envelope.go, recognised in dialect.go and taken apart in
// line.go; batch.go, start.go, pairs.go and pools.go read its message. source.go says
// which server it belongs to, and side.go and untangle.go sum the servers up at the end.
// The words by which lines and fields are known come from the engine's profile.
package schedlog

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
)

// Log is all that is kept of the logs of one deployment.
type Log struct {
	Engine *servers.Profile
	// Main is the colocated or prefill servers, and Decoder the decode servers of a PD pair.
	Main, Decoder Side
	PD            bool

	Damaged      int    // batch lines that could not be read
	FirstDamaged string // the file and line of the first
	// TransferErrors has the id of each request whose KV transfer failed, and
	// whether that was because its client had gone.
	TransferErrors map[string]bool
}

// Queues returns those of both sides.
func (l *Log) Queues() []*Queue { return slices.Concat(l.Main.Queues, l.Decoder.Queues) }

// Queue is the batches of one DP rank, in order.
type Queue struct {
	// Server is the same for the queues that are known to be of one server.
	Server    int
	Batches   []Batch
	Retracted int // requests sent back to the queue

	speaker
}

// File is a log that textfile has decoded, with its name for errors.
type File struct {
	Name string
	Text io.Reader
}

// Bounds on what logs can make us hold.
const (
	maxBatches   = 20_000_000
	maxProcesses = 100_000
	maxErrors    = 1_000_000 // request ids that are remembered, to count each once
)

// Is reports whether the file at path looks like a scheduler log. A pipe cannot be
// looked at without using it up, and is taken to be one.
func Is(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	if !info.Mode().IsRegular() {
		return info.Mode()&os.ModeNamedPipe != 0
	}
	file, err := textfile.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	for lines := textfile.NewLines(io.LimitReader(file, textfile.MaxWholeBytes)); lines.Next(); {
		text := plain(string(lines.Bytes()))
		if slices.ContainsFunc(dialects(), func(d *dialect) bool { return d.recognises(text) }) {
			return true
		}
	}
	return false
}

// Read reads the files as the logs of one deployment, in any order.
func Read(files ...File) (*Log, error) {
	var readers []*reader // one for each engine, until the end shows whose the logs are
	for _, d := range dialects() {
		readers = append(readers, newReader(d))
	}
	var names []string
	for _, file := range files {
		if err := readFile(file, readers); err != nil {
			return nil, err
		}
		names = append(names, file.Name)
	}

	name := strings.Join(names, ", ")
	readers = slices.DeleteFunc(readers, func(r *reader) bool { return r.batches == 0 })
	switch len(readers) {
	case 0:
		return nil, fmt.Errorf("%s: has no whole %s line: give the log of the server, not the router's, "+
			"at log level info and with its statistics on", name, batchMarks())
	case 1:
		return readers[0].finish(), nil
	}
	return nil, fmt.Errorf("%s: has lines of both %s and %s: fit each engine's logs alone",
		name, readers[0].engine.Title, readers[1].engine.Title)
}

func readFile(file File, readers []*reader) error {
	for _, r := range readers {
		r.beginFile(file.Name)
	}
	var records unpacker
	lines := textfile.NewLines(file.Text)
	for lines.Next() {
		text := records.unpack(string(lines.Bytes()))
		for _, r := range readers {
			if r.read(text, lines.Number); r.batches > maxBatches || r.processes > maxProcesses {
				return fmt.Errorf("%s:%d: more than %s batches or %s processes: "+
					"cut the log to the hours that matter, and keep its start-up lines",
					file.Name, lines.Number, units.Count(maxBatches), units.Count(maxProcesses))
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w", file.Name, lines.Number, err)
	}
	return nil
}
