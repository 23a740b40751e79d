package schedlog

import (
	"slices"

	"github.com/spillway-llm/spillway/internal/servers"
)

// server is one life of a server, as one source saw it. Each node of a large server may be a source.
type server struct {
	start
	decodes bool // it is on the decode side of a PD pair
	queues  []*Queue
	// bySpeaker finds those queues.
	bySpeaker map[speaker]*Queue
	last      *Queue // the one that logged last
	summed    int    // the DP ranks that its line added up, if it said
}

func (s *server) starting() bool { return s != nil && len(s.queues) == 0 }

// source is one file, or the lines of it that a wrapper names alike. It may hold
// both sides of a PD pair, and one life of each after another.
type source struct {
	main, decoder *server
	// unplaced has stated sizes but no arguments, so only its first batch will show its side.
	unplaced *server
}

func (src *source) side(decodes bool) **server {
	if decodes {
		return &src.decoder
	}
	return &src.main
}

func (r *reader) newServer() *server {
	s := &server{bySpeaker: map[speaker]*Queue{}}
	r.servers = append(r.servers, s)
	r.processes++
	return s
}

// begin takes the line that opens a start-up, which is a new life or another node of the one that is starting.
func (r *reader) begin(src *source, l *line) {
	var next start
	next.readArguments(l, r.dialect)
	node, decodes := next.count(r.Node), next.arguments.Role == servers.Decode

	current := src.side(decodes)
	if s := *current; !s.starting() || s.nodes[node] || !s.sameSpeed(&next) || !s.sawArguments() {
		*current = r.newServer()
		next.nodes = map[int]bool{}
		(*current).start, (*current).decodes = next, decodes
	}
	(*current).nodes[node] = true
	src.unplaced = nil
}

// starters returns the servers that a start-up line may be from. There is at least one.
func (r *reader) starters(src *source) []*server {
	all := slices.DeleteFunc([]*server{src.main, src.decoder, src.unplaced}, func(s *server) bool {
		return !s.starting()
	})
	if len(all) == 0 {
		src.unplaced = r.newServer()
		return []*server{src.unplaced}
	}
	return all
}

// allocators returns those of the starters that are likely to be allocating.
func (r *reader) allocators(src *source) []*server {
	all := narrow(r.starters(src), func(s *server) bool { return !s.follows() })
	return narrow(all, func(s *server) bool { return !s.sized() })
}

// narrow keeps the servers of which something holds, unless there are none.
func narrow(all []*server, holds func(*server) bool) []*server {
	if !slices.ContainsFunc(all, holds) {
		return all
	}
	return slices.DeleteFunc(all, func(s *server) bool { return !holds(s) })
}

// serverOf returns the server that ran b.
func (r *reader) serverOf(src *source, b *Batch) *server {
	onlyDecoderCan := src.decoder != nil && (src.main == nil || src.main.arguments.Role == servers.Prefill)
	decodes := b.Decode && (b.pd || onlyDecoderCan)
	current := src.side(decodes)
	switch {
	case src.unplaced != nil:
		*current, src.unplaced = src.unplaced, nil
	case *current == nil:
		*current = r.newServer()
	}
	(*current).decodes = decodes
	return *current
}

// queueOf returns that of a process which has logged a batch, or nil.
func (src *source) queueOf(who speaker) *Queue {
	for _, s := range []*server{src.decoder, src.main} {
		if s != nil && s.bySpeaker[who] != nil {
			return s.bySpeaker[who]
		}
	}
	return nil
}
