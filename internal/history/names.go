package history

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
)

// part is which series of a metric one is.
type part uint8

const (
	value part = iota
	sum
	count
	bucket
)

var suffixes = [...]string{value: "", sum: "_sum", count: "_count", bucket: "_bucket"}

// Name is the name of a series that a history uses.
type Name struct {
	metric servers.KnownMetric
	part   part
}

// levels are the quantities that rise and fall. All others only add up.
var levels = []servers.Quantity{
	servers.Waiting, servers.NotStarted, servers.Running, servers.KVUsage,
	servers.PoolTokens, servers.PageTokens, servers.HostTotalTokens, servers.AcceptLength,
}

var unused = []servers.Quantity{
	servers.Reserving, servers.Transferring, servers.UsedTokens, servers.HostUsedTokens, servers.QueueTime,
}

// Recognise knows a name also as collectors change it: with a prefix, with dots or
// underscores for the colon, or without _total.
func Recognise(stored string) (Name, bool) {
	for name := strings.ReplaceAll(stored, ".", "_"); name != ""; {
		if n, ok := recogniseWhole(name); ok {
			m := n.metric
			return n, m.Role == servers.RoleInfo || len(m.By) > 0 || m.Shows != "" && !slices.Contains(unused, m.Shows)
		}
		prefix := strings.IndexAny(name, "_/") // one that ends in a colon is a recording rule's, which adds pods up
		if prefix < 0 {
			break
		}
		name = name[prefix+1:]
	}
	return Name{}, false
}

func recogniseWhole(name string) (Name, bool) {
	for p, suffix := range suffixes {
		if base, ok := strings.CutSuffix(name, suffix); ok {
			if metric, known := servers.FindMetric(base); known {
				return Name{metric, part(p)}, true
			}
		}
	}
	metric, known := servers.FindMetric(name + "_total")
	return Name{metric, value}, known
}

// IsAnchor reports whether every replica has a series of this name, so that a few such names list them all.
func (n Name) IsAnchor() bool {
	shows := n.metric.Shows
	countsAnswers := shows == servers.TTFT && n.part == count
	return n.metric.Server.Kind == servers.KindEngine && (shows == servers.Running || countsAnswers)
}

// IsTotal reports whether the series is a counter, or the sum or count of a histogram.
func (n Name) IsTotal() bool {
	return n.part != bucket && n.metric.Role != servers.RoleInfo && !slices.Contains(levels, n.metric.Shows)
}

// Labels are those of a series, without its name.
type Labels map[string]string

// own returns a label that the server set. Prometheus renames it where the target has one of the same name.
func (l Labels) own(name string) string {
	if renamed, ok := l["exported_"+name]; ok {
		return renamed
	}
	return l[name]
}

// modelLabels name the model: as the engines do, and as collectors rename that.
var modelLabels = []string{"exported_model_name", "model_name", "model"}

// Model returns the model that a series is about and the label that says so, or nothing.
func (l Labels) Model() (model, label string) {
	for _, name := range modelLabels {
		if l[name] != "" {
			return l[name], name
		}
	}
	return "", ""
}

// only writes the labels that pass a test, in one order.
func (l Labels) only(keep func(name string) bool) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if l[name] != "" && keep(name) {
			fmt.Fprintf(&text, "%s=%q,", name, l[name])
		}
	}
	return text.String()
}

// Match holds the values that labels must have. The label model stands for any that names the model.
type Match map[string]string

var labelName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

// ParseMatch reads pairs of LABEL=VALUE.
func ParseMatch(pairs []string) (Match, error) {
	m := Match{}
	for _, pair := range pairs {
		name, wanted, ok := strings.Cut(pair, "=")
		if !ok || !labelName.MatchString(name) {
			return nil, fmt.Errorf("--match %s: write LABEL=VALUE, such as model=llama; the value is plain text",
				units.Quote(pair))
		}
		if slices.Contains(modelLabels, name) {
			name = "model"
		}
		if earlier, twice := m[name]; twice && earlier != wanted {
			return nil, fmt.Errorf("--match gives %s two values, and nothing has both", name)
		}
		m[name] = wanted
	}
	return m, nil
}

// Model is the model that was asked for, or empty.
func (m Match) Model() string { return m["model"] }

// takes lets a series that names no model pass, since a server's HTTP counters name none.
func (m Match) takes(labels Labels) bool {
	for name, wanted := range m {
		got := labels[name]
		if name == "model" {
			if got, _ = labels.Model(); got == "" {
				continue
			}
		}
		if got != wanted {
			return false
		}
	}
	return true
}

// Selector is the PromQL for the series of one name that may match. Values are quoted, so they stay text.
// The model is asked for only by modelLabel, if that is given, and series that lack that label pass.
func (m Match) Selector(name, modelLabel string) string {
	matchers := []string{fmt.Sprintf("__name__=%q", name)}
	for _, label := range slices.Sorted(maps.Keys(m)) {
		switch {
		case label != "model":
			matchers = append(matchers, fmt.Sprintf("%s=%q", label, m[label]))
		case modelLabel != "":
			matchers = append(matchers, fmt.Sprintf("%s=~%q", modelLabel, regexp.QuoteMeta(m[label])+"|"))
		}
	}
	return "{" + strings.Join(matchers, ",") + "}"
}

// Choose returns an error that lists the models, unless exactly one of them is meant.
// label is the name by which the error tells the user to choose.
func (m Match) Choose(models []string, label string) error {
	const mostListed = 20
	models = slices.Compact(slices.Sorted(slices.Values(models)))
	wanted, chosen := m["model"]
	if chosen && slices.Contains(models, wanted) || !chosen && len(models) <= 1 || len(models) == 0 {
		return nil
	}
	text := fmt.Sprintf("there are %d models; choose one:", len(models))
	if chosen {
		text = fmt.Sprintf("there is no model %s; choose one of these:", units.Quote(wanted))
	}
	for _, model := range models[:min(len(models), mostListed)] {
		text += "\n  --match " + units.ShellWords([]string{label + "=" + model})
	}
	if len(models) > mostListed {
		text += fmt.Sprintf("\n  and %d more", len(models)-mostListed)
	}
	return Mendable(errors.New(text))
}

type mendable struct{ error }

func (e mendable) Unwrap() error { return e.error }

// Mendable marks an error as one that the user can mend by giving other sources or flags.
func Mendable(err error) error { return mendable{err} }

// IsMendable reports whether err is so marked.
func IsMendable(err error) bool { return errors.As(err, new(mendable)) }
