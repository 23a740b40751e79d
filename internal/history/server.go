package history

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/servers/stored"
	"github.com/spillway-llm/spillway/model/record"
)

// at returns the replicas that were being scraped at a moment.
func (f Fleet) at(moment time.Duration) Fleet {
	return slices.DeleteFunc(slices.Clone(f), func(r *Replica) bool {
		// Targets are scraped at different moments, so each counts for half a step beyond its ends.
		first, last, n := r.scrapes[0], r.scrapes[len(r.scrapes)-1], len(r.scrapes)
		margin := (last - first) / time.Duration(2*max(n-1, 1))
		return !Span{first - margin, last + margin}.Holds(moment)
	})
}

// Sizes returns the fewest, the usual and the most replicas that there were at once in a span.
func (f Fleet) Sizes(span Span) (fewest, usual, most int) {
	const looks = 51
	var sizes []int
	for _, part := range span.Parts(looks) {
		if n := len(f.at(part.From + part.Length()/2)); n > 0 {
			sizes = append(sizes, n)
		}
	}
	if len(sizes) == 0 {
		return 0, 0, 0
	}
	slices.Sort(sizes)
	return sizes[0], sizes[len(sizes)/2], sizes[len(sizes)-1]
}

// Disaggregated reports whether prefill ran on servers of its own.
func (h *History) Disaggregated() bool { return len(h.prefillers) > 0 }

// Server is what the metrics show of the servers' settings in a span.
func (h *History) Server(span Span) record.Server {
	const largest = 1 << 40 // keeps an absurd metric within an int
	first := h.Fleet
	if h.Disaggregated() {
		first = h.prefillers
	}
	size := func(f Fleet, q servers.Quantity) int { return int(min(f.Peak(q, span), largest)) }
	newest := slices.MaxFunc(first, func(a, b *Replica) int {
		return cmp.Compare(min(a.scrapes[len(a.scrapes)-1], span.To), min(b.scrapes[len(b.scrapes)-1], span.To))
	})
	s := stored.Server(newest.statedSettings(h.Engine))
	s.Engine, s.Model = h.Engine.Name, h.Model
	_, s.Replicas, _ = first.Sizes(span)
	if ranks := newest.ranks(); ranks > 1 {
		s.DP = ranks
	}
	s.DeviceTokens = cmp.Or(s.DeviceTokens, size(first, servers.PoolTokens))
	s.PageTokens = cmp.Or(s.PageTokens, size(first, servers.PageTokens))
	s.HostTokens = size(first, servers.HostTotalTokens)
	s.HiCache = s.HiCache || s.HostTokens > 0
	s.Speculative = h.Peak(servers.AcceptLength, span) > 1
	s.PriorityScheduling = len(h.Priorities()) > 0
	if h.Disaggregated() {
		s.Mode, s.DecodeDeviceTokens = servers.Prefill, size(h.Fleet, servers.PoolTokens)
		_, s.DecodeReplicas, _ = h.Sizes(span)
		if len(h.Fleet) > 0 {
			s.DecodeDP = h.Fleet[0].ranks()
		}
	}
	return s
}

func (r *Replica) ranks() int { return len(r.curves[key{quantity: servers.Running}]) }

// statedSettings reads the latest labels in which an engine shows its settings.
func (r *Replica) statedSettings(engine *servers.Profile) servers.Settings {
	if len(r.settings) == 0 {
		return servers.Settings{Server: engine.Name}
	}
	latest := slices.MaxFunc(r.settings, func(a, b *Series) int { return cmp.Compare(a.span().To, b.span().To) })
	pairs := maps.Clone(latest.labels)
	// The reader needs the number of ranks, as the pool is their sum.
	dp := strings.ReplaceAll(strings.TrimLeft(engine.NameOf("dp"), "-"), "-", "_")
	pairs[dp] = strconv.Itoa(max(r.ranks(), 1))
	return engine.ReadPairs(pairs)
}

// Mixed returns a label that suggests that the replicas belong to several deployments, with its values.
func (h *History) Mixed() (label string, values []string) {
	for _, label := range []string{"cluster", "namespace"} {
		seen := map[string]bool{}
		for _, r := range h.Fleet {
			seen[r.labels[label]] = true
		}
		if delete(seen, ""); len(seen) > 1 {
			return label, slices.Sorted(maps.Keys(seen))
		}
	}
	return "", nil
}
