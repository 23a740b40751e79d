package schedlog

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spillway-llm/spillway/internal/servers"
)

// kind is what a line tells.
type kind int

const (
	otherLine kind = iota
	// From these on, a line is enough to know a log by.
	prefillLine
	decodeLine
	summaryLine
	argumentsLine
	sizesLine
	capacityLine
	poolLine
	// These are not.
	moreArgumentsLine
	statementLine
	longestLine
	windowPoolLine
	statePoolLine
	bytesLine
	hostPoolLine
	acceptLine
	retractionLine
	transferErrorLine
)

// dialect is an engine's way of logging, made ready for use.
type dialect struct {
	*servers.Log
	engine *servers.Profile
	marks  []mark // in the order in which they are tried

	dpRank, tpRank, ppRank, process, allRanks *regexp.Regexp // nil where the engine has none
}

// mark is the words by which a kind of line is known.
type mark struct {
	kind  kind
	words string
}

// dialects holds that of each engine whose log we read.
var dialects = sync.OnceValue(func() (all []*dialect) {
	for _, p := range servers.All() {
		if len(p.Log.Figures) > 0 {
			all = append(all, newDialect(p))
		}
	}
	return all
})

func newDialect(engine *servers.Profile) *dialect {
	w := &engine.Log
	d := &dialect{
		Log: w, engine: engine,
		dpRank: compile(w.DPRank), tpRank: compile(w.TPRank), ppRank: compile(w.PPRank),
		process: compile(w.Process), allRanks: compile(w.AllRanks),
	}
	d.add(prefillLine, w.PrefillPass)
	d.add(decodeLine, w.DecodeSteps)
	d.add(summaryLine, w.Summary)
	d.add(argumentsLine, w.Arguments...)
	d.add(moreArgumentsLine, w.MoreArguments...)
	d.add(statementLine, slices.Sorted(maps.Keys(w.Statements))...)
	d.add(sizesLine, w.Sizes)
	d.add(capacityLine, w.Capacity)
	d.add(longestLine, w.Longest)
	d.add(poolLine, w.Pools...)
	d.add(windowPoolLine, w.WindowPool...)
	d.add(statePoolLine, w.StatePool)
	d.add(bytesLine, w.BytesPerToken)
	d.add(hostPoolLine, w.HostPool)
	d.add(acceptLine, w.AcceptLength)
	d.add(retractionLine, w.Retractions)
	d.add(transferErrorLine, w.TransferError)
	return d
}

func compile(pattern string) *regexp.Regexp {
	if pattern == "" {
		return nil
	}
	return regexp.MustCompile(pattern) // the profiles are part of the program, and the tests load them
}

func (d *dialect) add(k kind, all ...string) {
	for _, words := range all {
		if words != "" {
			d.marks = append(d.marks, mark{k, words})
		}
	}
}

// find returns the mark that text holds, and where. It looks for nothing else, so the many other lines cost little.
func (d *dialect) find(text string) (m mark, at int) {
	for _, m := range d.marks {
		at := strings.Index(text, m.words)
		if at < 0 {
			continue
		}
		// A logged prompt may quote a log.
		if slices.ContainsFunc(d.Echoes, func(echo string) bool { return strings.Contains(text, echo) }) {
			break
		}
		return m, at
	}
	return mark{}, 0
}

func (d *dialect) recognises(text string) bool {
	m, _ := d.find(text)
	return prefillLine <= m.kind && m.kind <= poolLine
}

// batchMarks names the lines of which a log needs some.
func batchMarks() string {
	var names []string
	for _, d := range dialects() {
		for _, m := range d.marks {
			if m.kind <= summaryLine {
				names = append(names, strconv.Quote(strings.TrimSuffix(m.words, ":")))
			}
		}
	}
	return strings.Join(names, " or ")
}
