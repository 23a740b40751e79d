package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
)

const (
	// maxSamples take about 500 MB.
	maxSamples = 30_000_000
	maxSeries  = 1_000_000
	// largestValue is above any count, and low enough that sums of values stay finite.
	largestValue = 1e18
)

// Collector gathers series from any number of sources. It is not safe for concurrent use.
type Collector struct {
	match  Match
	series map[string]*Series
	models map[string]bool // of engines, whether they match or not
	size   int             // in samples

	// Sketched says that samples outside the Detailed spans are only every so many of those scraped.
	Sketched bool
	Detailed []Span
	// PlacedBy, if set, is the one label that tells replicas apart. They are then a fixed set.
	PlacedBy string
}

// NewCollector keeps the series that match.
func NewCollector(match Match) *Collector {
	return &Collector{match: match, series: map[string]*Series{}, models: map[string]bool{}}
}

// key says what a series counts.
type key struct {
	quantity servers.Quantity
	part     part
	bound    float64 // of a bucket
}

// unstreamedTTFT counts first tokens, but its times are too long: such replies are reported many tokens at a time.
const unstreamedTTFT servers.Quantity = "unstreamed_ttft"

// Series is one series being collected.
type Series struct {
	key
	metric  servers.KnownMetric
	labels  Labels
	samples []sample
	owner   *Collector
}

type sample struct {
	at    time.Duration
	value float64
}

// Series returns the series of that name and labels, or nil if it is of no use. It keeps the labels.
func (c *Collector) Series(name Name, labels Labels) *Series {
	m := name.metric
	if model, _ := labels.Model(); model != "" && name.IsAnchor() {
		c.models[model] = true
	}
	k := key{quantity: cmp.Or(m.By[labels.own(m.Label)], m.Shows), part: name.part}
	if k.quantity == servers.TTFT && strings.EqualFold(labels.own("is_streaming"), "false") {
		k.quantity = unstreamedTTFT
	}
	if name.part == bucket {
		var err error
		if k.bound, err = strconv.ParseFloat(labels["le"], 64); err != nil || !(k.bound >= 0) {
			return nil
		}
		labels["le"] = "" // a newer Prometheus writes 1 as 1.0
	}
	if k.quantity == "" && m.Role != servers.RoleInfo || !c.match.takes(labels) {
		return nil
	}
	return c.find(&Series{key: k, metric: m, labels: labels})
}

// Reading is Series for a quantity that an engine reports outside its metrics.
func (c *Collector) Reading(engine *servers.Profile, q servers.Quantity, labels Labels) *Series {
	// Where the metrics show the same quantity, the name that sorts first is used.
	metric := servers.KnownMetric{Name: "/", Server: engine}
	return c.find(&Series{key: key{quantity: q}, metric: metric, labels: labels})
}

// find joins the ranks that repeat one scheduler's figures into one series.
func (c *Collector) find(s *Series) *Series {
	countsApart := func(label string) bool { return label == "dp_rank" || !strings.HasSuffix(label, "_rank") }
	id := fmt.Sprint(s.metric.Name, s.key, s.labels.only(countsApart))
	if c.series[id] == nil {
		s.owner, c.series[id] = c, s
	}
	return c.series[id]
}

// Add takes samples in any order. It leaves out what cannot be a count, such as the mark of a stale series.
func (s *Series) Add(at time.Duration, value float64) {
	if value >= 0 && value <= largestValue {
		s.samples = append(s.samples, sample{at, value})
		s.owner.size++
	}
}

// Grow makes room for n more samples.
func (s *Series) Grow(n int) { s.samples = slices.Grow(s.samples, n) }

// Err reports that a limit is passed. Sources should ask as they go.
func (c *Collector) Err() error {
	if c.size <= maxSamples && len(c.series) <= maxSeries {
		return nil
	}
	return Mendable(fmt.Errorf("the metrics pass the limit of %s samples or %s series: "+
		"narrow them with --from, --to or --match", units.Count(maxSamples), units.Count(maxSeries)))
}

// Forget drops the samples in a span, to make way for better ones.
func (c *Collector) Forget(span Span) {
	for _, s := range c.series {
		c.size -= len(s.samples)
		s.samples = slices.DeleteFunc(s.samples, func(x sample) bool { return span.Holds(x.at) })
		c.size += len(s.samples)
	}
}

// tidy sorts the samples. Of several at one moment, which come from ranks, the highest stays.
func (s *Series) tidy() {
	slices.SortFunc(s.samples, func(a, b sample) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(b.value, a.value))
	})
	s.samples = slices.CompactFunc(s.samples, func(a, b sample) bool { return a.at == b.at })
}

func (s *Series) span() Span { return Span{s.samples[0].at, s.samples[len(s.samples)-1].at} }

// Always is a span that holds every moment.
var Always = Span{math.MinInt64 / 2, math.MaxInt64 / 2}
