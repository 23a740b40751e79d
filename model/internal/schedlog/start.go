package schedlog

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
)

// start is what a server said of itself as it started, on one node or on several.
type start struct {
	// pairs are its arguments. They may hold secrets, and so never leave this package.
	pairs     map[string]string
	arguments servers.Settings // what was read of those
	nodes     map[int]bool     // the nodes that have spoken

	sizes      map[string]int // what it then allocated, by deployment key
	hostTokens int
	pools      pools
}

const (
	poolKey  = "kv.device_tokens"
	slotsKey = "max_running_requests"
	chunkKey = "prefill.chunk_tokens"
)

func (s *start) sawArguments() bool { return s.pairs != nil }

func (s *start) sized() bool { return s.sizes[poolKey] > 0 }

// follows reports whether these are only later nodes of a server, which leave its sizes to the first.
func (s *start) follows() bool { return len(s.nodes) > 0 && !s.nodes[0] }

// count returns an argument that has no deployment key, or 0.
func (s *start) count(name string) int {
	n, _ := strconv.ParseUint(s.pairs[name], 10, 16)
	return int(n)
}

// readArguments takes a line that gives some of them.
func (s *start) readArguments(l *line, d *dialect) {
	if s.pairs == nil {
		s.pairs = map[string]string{}
	}
	addPairs(s.pairs, cmp.Or(d.Statements[l.words], l.afterMark()))
	if _, version, found := strings.Cut(l.prefix, d.Version); found && d.Version != "" {
		s.pairs["version"] = version
	}
	s.arguments = d.engine.ReadPairs(s.pairs)
}

// parseSizes reads what is in force on the rank that logs it, whatever the arguments were.
func parseSizes(l *line, d *dialect) map[string]int {
	pairs := map[string]string{}
	addPairs(pairs, l.text)
	stated := d.engine.ReadPairs(pairs)
	return map[string]int{poolKey: stated.Int(poolKey), slotsKey: stated.Int(slotsKey), chunkKey: stated.Int(chunkKey)}
}

// couldHave reports whether those sizes go with the arguments.
func (s *start) couldHave(sizes map[string]int) bool {
	agrees := func(key string) bool { return s.arguments.Int(key) == 0 || s.arguments.Int(key) == sizes[key] }
	return agrees(slotsKey) && agrees(chunkKey)
}

// readCapacity takes a line with the tokens of the pool, or the number of longest requests that it holds, or both.
func (s *start) readCapacity(l *line, d *dialect) {
	if stated := int(numberAfter(l.text, d.Capacity)); stated > 0 {
		s.sizes = map[string]int{poolKey: stated}
	}
	// With several kinds of layer, older releases state the tokens of one kind, which understates
	// what fits. The number of requests has two decimals, so it counts only if it is clearly more.
	const rounding, clearly = 0.005, 1.05
	longest, fit := numberAfter(l.text, d.Longest), numberAfter(l.text, d.LongestFit)
	if longest*(fit-rounding) > clearly*float64(s.sizes[poolKey]) && longest*fit <= largestFigure {
		s.sizes = map[string]int{poolKey: int(longest * fit)}
	}
}

// settings returns the arguments with the sizes in force.
func (s *start) settings(engine *servers.Profile) servers.Settings {
	settings := servers.Settings{Server: engine.Name}
	if s.sawArguments() {
		settings = engine.ReadPairs(s.pairs) // a copy would share its keys
	}
	for key, n := range s.sizes {
		if n != 0 {
			settings.Set(key, n)
		}
	}
	if s.hostTokens > 0 {
		settings.HostCache = true
		settings.Set("hicache.tokens", s.hostTokens)
	}
	return settings
}

// sameSpeed reports whether two starts agree, as far as is known, on what sets a server's speed.
func (s *start) sameSpeed(other *start) bool {
	if !s.sawArguments() || !other.sawArguments() {
		return true
	}
	a, b := s.arguments, other.arguments
	sameModel := a.Model == b.Model || a.ServedModel != "" && a.ServedModel == b.ServedModel
	same := func(key string) bool { return max(a.Int(key), 1) == max(b.Int(key), 1) }
	return sameModel && a.Role == b.Role && same("tp") && same("dp")
}
