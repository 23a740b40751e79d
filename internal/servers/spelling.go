package servers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Type says how a server writes a setting's value.
type Type string

// The types. A value that is not above 0 means no limit, unless the type says otherwise.
const (
	Count        Type = ""        // a whole number
	Integer      Type = "integer" // a whole number, for which 0 is a value like any other
	Number       Type = "number"
	Text         Type = "text"
	On           Type = "on"  // a flag with no value, which makes the key true
	Off          Type = "off" // a flag with no value, which makes the key false
	Seconds      Type = "seconds"
	Milliseconds Type = "milliseconds"
	Addresses    Type = "addresses" // a list of URLs, of which only the number is kept
)

// Setting is how a server spells one thing.
type Setting struct {
	Flag    string   `yaml:"flag"`
	Aliases []string `yaml:"aliases"`
	// Switches are further flags, which take no value and each give the key a fixed one. They win over Flag.
	Switches map[string]string `yaml:"switches"`
	Env      string            `yaml:"env"`
	// Fields are its paths in the server's account of itself, best first. The default is the flag with underscores.
	Fields []string `yaml:"fields"`

	Type Type `yaml:"type"`
	// Values turns the server's words into ours. A word that it lacks is not simulated.
	Values map[string]string `yaml:"values"`
	// Harmless lists the values of a setting that is not simulated at which it changes nothing, besides off and 0.
	Harmless []string `yaml:"harmless"`
	// SplitAmongRanks says that DP attention's ranks divide the flag's value, while the key is for one rank.
	SplitAmongRanks bool `yaml:"split_among_ranks"`

	// Automatic says that without the flag the server chooses, by its GPU or its model.
	Automatic bool `yaml:"automatic"`

	// Before and After are the words that must go with the flag.
	Before []string `yaml:"before"`
	After  []string `yaml:"after"`
}

// Name is the flag, or else the environment variable.
func (s Setting) Name() string { return cmp.Or(s.Flag, s.Env) }

// Takes reports whether this release has a flag or variable for the deployment key.
func (p *Profile) Takes(key string) bool { return p.Settings[key].Name() != "" }

// NameOf is the flag or variable for the deployment key, or the key itself where there is none.
func (p *Profile) NameOf(key string) string { return cmp.Or(p.Settings[key].Name(), key) }

// Since returns the release that brought the flag or variable for the key, as the newest release spells it. It is
// empty if every release that we know has it, or if the newest has none.
func (p *Profile) Since(key string) string {
	name := p.Newest().Settings[key].Name()
	return p.FirstRelease(func(release *Profile) bool { return release.Settings[key].Name() == name && name != "" })
}

// PDRoles are the flags that make this engine a prefill server and a decode server. Both are nil if we know none.
func (p *Profile) PDRoles() (prefill, decode []string) {
	role := p.Facts[factRole]
	if role.Flag == "" {
		return nil, nil
	}
	return []string{role.Flag, "prefill"}, []string{role.Flag, "decode"}
}

// PDSwitch is the flag that puts this router in PD mode, or nil.
func (p *Profile) PDSwitch() []string {
	if flag := p.Facts[factPD].Flag; flag != "" {
		return []string{flag}
	}
	return nil
}

// Spelling is a setting as it is given to a server. Both lists are empty where leaving the flag out says it.
type Spelling struct {
	Args []string
	Env  []string // NAME=VALUE
}

// Spell writes a deployment key's value, which is an int, float64, bool, string or time.Duration, and reports
// whether this release can be told so. AttentionRanks is the deployment's dp under DP attention, and otherwise 0.
// The value for hicache.size_gb is in the HostCache's own Unit.
func (p *Profile) Spell(key string, value any, attentionRanks int) (Spelling, bool) {
	s := p.Settings[key]
	if ranks, ok := p.Facts[factAttentionRanks]; ok && key == "dp" && attentionRanks > 1 {
		s = ranks
	}
	if s.Name() == "" {
		return Spelling{}, false
	}
	if flag, ok := keyOf(s.Switches, fmt.Sprint(value)); ok {
		return Spelling{Args: []string{flag}}, true
	}
	if s.Type == On || s.Type == Off {
		if value == (s.Type == On) {
			return Spelling{Args: []string{s.Flag}}, true
		}
		return Spelling{}, true
	}
	if n, ok := value.(int); ok && s.SplitAmongRanks {
		value = n * max(attentionRanks, 1)
	}
	word, ok := s.spellValue(value)
	switch {
	case !ok:
		return Spelling{}, false
	case s.Flag == "":
		return Spelling{Env: []string{s.Env + "=" + word}}, true
	default:
		return Spelling{Args: slices.Concat(s.Before, []string{s.Flag, word}, s.After)}, true
	}
}

func (s Setting) spellValue(value any) (string, bool) {
	if wait, ok := value.(time.Duration); ok {
		value = float64(wait) / float64(s.Type.unit())
	}
	word := fmt.Sprint(value)
	if number, ok := value.(float64); ok {
		word = formatNumber(number)
	}
	if s.Values == nil || s.Values[word] == word {
		return word, true
	}
	return keyOf(s.Values, word)
}

// keyOf finds the first key, in order, that has the value.
func keyOf(m map[string]string, value string) (string, bool) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if m[key] == value {
			return key, true
		}
	}
	return "", false
}

// unit is what 1 means in a setting that is a time.
func (t Type) unit() time.Duration {
	if t == Milliseconds {
		return time.Millisecond
	}
	return time.Second
}

func formatNumber(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// RoleWord is the server's own word for the role Colocated, Prefill or Decode.
func (p *Profile) RoleWord(role string) string {
	word, _ := keyOf(p.Facts[factRole].Values, role)
	return word
}

// CapLines is the configuration with which a proxy that takes no flags caps the requests in flight.
func (p *Profile) CapLines(limit int) []string {
	var lines []string
	for _, line := range p.Routing.CapConfig {
		lines = append(lines, strings.ReplaceAll(line, "{limit}", strconv.Itoa(limit)))
	}
	return lines
}

// HasPolicy reports whether a router can be told to follow that value of router.policy.
func (p *Profile) HasPolicy(policy string) bool {
	_, hasFlag := p.Spell("router.policy", policy, 0)
	return hasFlag || p.Routing.PolicyConfig[policy] != ""
}

// CacheReportHint says how to make a server report cached tokens: that engine, or each one if it is unknown.
func CacheReportHint(engine string) string {
	var ways []string
	for _, p := range All() {
		flag := p.Facts[factCacheReport].Flag
		if flag != "" && p.Name == engine {
			return fmt.Sprintf("start %s with %s", p.Title, flag)
		}
		if flag != "" {
			ways = append(ways, p.Title+" with "+flag)
		}
	}
	return "start " + strings.Join(ways, ", or ")
}
