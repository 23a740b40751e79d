package history

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
)

var (
	// ownLabels tell apart the series of one engine. Any other says where the engine runs.
	ownLabels = []string{"engine", "engine_type", "priority", "is_streaming", "endpoint", "model", "model_name"}
	// scraperLabels say who scraped a target.
	scraperLabels = []string{"job", "prometheus", "prometheus_replica", "replica"}

	// ErrEmpty says that no engine's metrics lie in the span.
	ErrEmpty = errors.New("there are no metrics of an engine")
)

// History sorts what was collected within a span into replicas.
func (c *Collector) History(within Span) (*History, error) {
	if err := cmp.Or(c.Err(), c.match.Choose(slices.Collect(maps.Keys(c.models)), "model_name")); err != nil {
		return nil, err
	}
	var ofEngines, ofRouters []*Series
	for _, s := range withoutDoubleScrapes(c.tidied()) {
		if s.metric.Server.Kind == servers.KindRouter {
			ofRouters = append(ofRouters, s)
		} else {
			ofEngines = append(ofEngines, s)
		}
	}
	h := &History{Span: Span{Always.To, Always.From}}
	places := c.byPlace(ofEngines)
	for _, series := range places {
		scraped := anchorOf(series).span()
		h.Span = Span{min(h.From, scraped.From), max(h.To, scraped.To)}
	}
	for _, series := range places {
		h.add(series, c.PlacedBy != "")
	}
	if c.match.Model() == "" { // a router's counters name no model
		podOf := func(s *Series) string { return s.labels["instance"] + s.labels["pod"] }
		for _, series := range groups(ofRouters, podOf) {
			h.router = append(h.router, newReplica(series, longest(series), false))
		}
	}
	if h.Span = h.Within(within); len(places) == 0 || h.Length() < 0 {
		return nil, ErrEmpty
	}
	h.Detailed = []Span{h.Span}
	if c.Sketched {
		h.Detailed = c.Detailed
	}
	return h, nil
}

func (c *Collector) tidied() (all []*Series) {
	for _, id := range slices.Sorted(maps.Keys(c.series)) {
		if s := c.series[id]; len(s.samples) > 0 {
			s.tidy()
			all = append(all, s)
		}
	}
	return all
}

// withoutDoubleScrapes keeps one scraper of a target that several scraped at the same time.
func withoutDoubleScrapes(all []*Series) (kept []*Series) {
	isScraper := func(label string) bool { return slices.Contains(scraperLabels, label) }
	for _, ofTarget := range groups(all, func(s *Series) string { return s.labels["instance"] }) {
		if ofTarget[0].labels["instance"] == "" {
			kept = append(kept, ofTarget...)
			continue
		}
		scrapers := groups(ofTarget, func(s *Series) string { return s.labels.only(isScraper) })
		slices.SortStableFunc(scrapers, func(a, b []*Series) int {
			return len(longest(b).samples) - len(longest(a).samples)
		})
		var taken []*Series
		for _, series := range scrapers {
			if own := longest(series); !slices.ContainsFunc(taken, own.repeats) {
				kept, taken = append(kept, series...), append(taken, own)
			}
		}
	}
	return kept
}

// repeats reports whether s, which has the other's instance, is mostly of the same pod at the same time.
// Addresses recur in other clusters, and a collector passes on many pods under its own.
func (s *Series) repeats(other *Series) bool {
	differs := func(label string) bool {
		return s.labels[label] != "" && other.labels[label] != "" && s.labels[label] != other.labels[label]
	}
	return !slices.ContainsFunc([]string{"cluster", "pod", "exported_instance"}, differs) &&
		s.span().Within(other.span()).Length() > s.span().Length()/2
}

// groups divides series by a name, in the order of the names.
func groups(all []*Series, nameOf func(*Series) string) (sorted [][]*Series) {
	byName := map[string][]*Series{}
	for _, s := range all {
		name := nameOf(s)
		byName[name] = append(byName[name], s)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		sorted = append(sorted, byName[name])
	}
	return sorted
}

func longest(series []*Series) *Series {
	return slices.MaxFunc(series, func(a, b *Series) int { return len(a.samples) - len(b.samples) })
}

// anchorOf returns the series that best shows when a replica was scraped, or nil if these are no engine's.
func anchorOf(series []*Series) *Series {
	anchors := slices.DeleteFunc(slices.Clone(series), func(s *Series) bool {
		return s.quantity != servers.Running && s.metric.Shows != servers.TTFT
	})
	if len(anchors) == 0 {
		return nil
	}
	return longest(anchors)
}

// byPlace divides series into replicas.
func (c *Collector) byPlace(all []*Series) [][]*Series {
	places := map[string]bool{c.PlacedBy: true}
	if c.PlacedBy == "" {
		if places = placeLabels(all, servers.Running); places == nil {
			places = placeLabels(all, servers.TTFT)
		}
	}
	isPlace := func(label string) bool { return places[label] }
	replicas := groups(all, func(s *Series) string { return s.labels.only(isPlace) })
	return slices.DeleteFunc(replicas, func(series []*Series) bool { return anchorOf(series) == nil })
}

// placeLabels are those that say where an engine runs. Every setup has others, so they are taken
// from a quantity to which an engine adds few of its own. They are nil if no series shows it.
func placeLabels(all []*Series, q servers.Quantity) (places map[string]bool) {
	for _, s := range all {
		if s.quantity != q {
			continue
		}
		if places == nil {
			places = map[string]bool{}
		}
		for label := range s.labels {
			places[label] = !slices.Contains(ownLabels, strings.TrimPrefix(label, "exported_")) &&
				!strings.HasSuffix(label, "_rank")
		}
	}
	return places
}

func (h *History) add(series []*Series, fromTheStart bool) {
	anchor := anchorOf(series)
	r := newReplica(series, anchor, !fromTheStart && startedWithin(series, anchor, h.Span))
	h.Engine = anchor.metric.Server
	if model, _ := anchor.labels.Model(); model != "" {
		h.Model = model
	}
	if r.role == servers.Prefill {
		h.prefillers = append(h.prefillers, r)
	} else {
		h.Fleet = append(h.Fleet, r)
	}
}

// startedWithin reports whether a replica's first samples hold only what it did since the scrape before.
// If they hold much more, it was running already, and only its labels or its scraping are new.
func startedWithin(series []*Series, anchor *Series, all Span) bool {
	const plausible = 2 // times the most in any later step
	if len(anchor.samples) < 2 || anchor.samples[0].at-all.From < anchor.samples[1].at-anchor.samples[0].at {
		return false
	}
	var first, most float64
	for _, s := range series {
		if s.metric.Shows != servers.TTFT || s.part != count || s.samples[0].at > anchor.samples[0].at {
			continue
		}
		first += s.samples[0].value
		for i := 1; i < len(s.samples); i++ {
			most = max(most, s.samples[i].value-s.samples[i-1].value)
		}
	}
	return first <= plausible*most
}

func newReplica(series []*Series, anchor *Series, isNew bool) *Replica {
	r := &Replica{curves: map[key][]curve{}, labels: anchor.labels}
	r.restarts = firstRestarts(series, restartsOf(series))
	if isNew {
		r.scrapes = append(r.scrapes, 2*anchor.samples[0].at-anchor.samples[1].at)
	}
	for _, s := range anchor.samples {
		r.scrapes = append(r.scrapes, s.at)
	}
	for _, s := range withoutSynonyms(series) {
		r.role = cmp.Or(r.role, s.labels.own("engine_type"))
		if s.metric.Role == servers.RoleInfo {
			r.settings = append(r.settings, s)
			continue
		}
		c := curve{samples: s.samples, priority: s.labels.own("priority")}
		if !s.isLevel() {
			c.samples = accumulate(s.samples, r.restarts, r.scrapeBefore(s.samples[0].at))
		} else if c.priority != "" {
			continue // the series without one is their total
		}
		r.curves[s.key] = append(r.curves[s.key], c)
	}
	return r
}

// scrapeBefore returns the last scrape before a moment, or the moment itself if there was none.
func (r *Replica) scrapeBefore(moment time.Duration) time.Duration {
	if i, _ := slices.BinarySearch(r.scrapes, moment); i > 0 {
		return r.scrapes[i-1]
	}
	return moment
}

// scrapeAfter returns the first scrape from a moment on, or the moment itself if there was none.
func (r *Replica) scrapeAfter(moment time.Duration) time.Duration {
	if i, _ := slices.BinarySearch(r.scrapes, moment); i < len(r.scrapes) {
		return r.scrapes[i]
	}
	return moment
}

// withoutSynonyms keeps one of the metrics that show the same quantity at the same time. An old
// name and a new one that follow each other both stay.
func withoutSynonyms(series []*Series) (kept []*Series) {
	first := map[servers.Quantity]*Series{}
	byName := slices.Clone(series)
	slices.SortStableFunc(byName, func(a, b *Series) int { return cmp.Compare(a.metric.Name, b.metric.Name) })
	for _, s := range byName {
		first[s.quantity] = cmp.Or(first[s.quantity], s)
		if f := first[s.quantity]; f.metric.Name == s.metric.Name || f.span().Within(s.span()).Length() < 0 {
			kept = append(kept, s)
		}
	}
	return kept
}
