package schedlog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
)

// reader collects the lines of one engine.
type reader struct {
	*dialect
	log     Log
	servers []*server
	origins map[string]origin // by prefix, without its time stamps

	file    string
	sources map[string]*source // of that file

	batches, processes int
}

func newReader(d *dialect) *reader {
	return &reader{
		dialect: d, log: Log{Engine: d.engine, TransferErrors: map[string]bool{}}, origins: map[string]origin{},
	}
}

func (r *reader) beginFile(name string) { r.file, r.sources = name, map[string]*source{} }

func (r *reader) read(text string, number int) {
	m, at := r.find(text)
	if m.kind == otherLine {
		return
	}
	l := r.parse(text, m, at)
	src := r.sources[l.source]
	if src == nil {
		src = &source{}
		r.sources[l.source] = src
		r.processes++
	}
	switch l.kind {
	case prefillLine, decodeLine, summaryLine:
		r.readBatch(src, &l, number)
	case argumentsLine:
		r.begin(src, &l)
	case acceptLine:
		readAcceptLength(src, &l)
	case retractionLine:
		if q := src.queueOf(l.speaker); q != nil {
			q.Retracted += int(numberAfter(l.text, l.words))
		}
	case transferErrorLine:
		r.readTransferError(text)
	default:
		r.readStartUp(src, &l)
	}
}

func (r *reader) readStartUp(src *source, l *line) {
	switch l.kind {
	case moreArgumentsLine, statementLine:
		r.starters(src)[0].readArguments(l, r.dialect)
	case capacityLine, longestLine:
		r.starters(src)[0].readCapacity(l, r.dialect)
	case sizesLine:
		r.readSizes(src, l)
	case hostPoolLine:
		if s := r.starters(src)[0]; s.hostTokens == 0 {
			s.hostTokens = int(numberAfter(l.text, l.words))
		}
	default:
		all := r.allocators(src)
		for _, s := range all {
			s.pools.read(l, r.dialect)
			s.pools.muddled = s.pools.muddled || len(all) > 1
		}
	}
}

// readSizes leaves the line out if both sides are starting and it could be from either.
func (r *reader) readSizes(src *source, l *line) {
	if repeated := l.dp > 0 && slices.ContainsFunc(r.starters(src), (*server).sized); repeated {
		return
	}
	sizes := parseSizes(l, r.dialect)
	all := narrow(r.allocators(src), func(s *server) bool { return s.couldHave(sizes) })
	if len(all) == 1 && sizes[poolKey] > 0 {
		all[0].sizes = sizes
	}
}

func (r *reader) readBatch(src *source, l *line, number int) {
	b, retracted, found := parseBatch(l, r.Figures)
	if !found {
		return // it only mentions a batch
	}
	if !b.whole() {
		if r.log.Damaged++; r.log.Damaged == 1 {
			r.log.FirstDamaged = fmt.Sprintf("%s:%d", r.file, number)
		}
		return
	}
	s := r.serverOf(src, &b)
	q := s.bySpeaker[l.speaker]
	if q == nil {
		q = &Queue{speaker: l.speaker}
		s.bySpeaker[l.speaker], s.queues = q, append(s.queues, q)
		r.processes++
	} else if b.repeats(&q.Batches[len(q.Batches)-1]) {
		return
	}
	q.Batches, q.Retracted = append(q.Batches, b), q.Retracted+retracted
	s.last, s.summed = q, l.ranks
	r.log.PD = r.log.PD || b.pd
	r.batches++
}

// readAcceptLength completes the summary before it. The line names no rank.
func readAcceptLength(src *source, l *line) {
	if src.main != nil && src.main.last != nil {
		batches := src.main.last.Batches
		batches[len(batches)-1].AcceptLength = numberAfter(l.text, l.words)
	}
}

var requestID = regexp.MustCompile(`rid='([^']*)'`)

// readTransferError counts a request once, though every rank reports it, and so may both sides.
func (r *reader) readTransferError(text string) {
	failed := r.log.TransferErrors
	if match := requestID.FindStringSubmatch(text); match != nil && len(failed) < maxErrors {
		id := strings.Clone(match[1]) // so as not to hold the whole line
		failed[id] = failed[id] || strings.Contains(text, r.Aborted)
	}
}

func (r *reader) finish() *Log {
	var main, decoders []*server
	for _, s := range r.servers {
		if s.decodes {
			decoders = append(decoders, s)
		} else {
			main = append(main, s)
		}
	}
	log := &r.log
	log.Main, log.Decoder = r.sideOf(main), r.sideOf(decoders)
	log.PD = log.PD || len(decoders) > 0 || log.Main.Role == servers.Prefill
	return log
}
