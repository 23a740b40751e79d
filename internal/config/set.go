package config

import (
	"cmp"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/spillway-llm/spillway/internal/units"
)

// Apply changes the struct that v points to by KEY=VALUE overrides, and checks
// the result. KEY is a dotted path, in which a list item is an index, a name or
// * for all. VALUE is YAML: a mapping replaces the whole section, and null
// clears the key. After an error v is partly changed, so Clone it first.
func Apply(v any, sets []string) error {
	d := &decoder{root: reflect.TypeOf(v).Elem(), given: map[string]place{}}
	d.override(v, sets)
	return d.err()
}

// override applies sets and checks v. A rule that the file alone kept is
// blamed on the overrides, even where it is about a key of the file.
func (d *decoder) override(v any, sets []string) {
	if len(sets) == 0 {
		d.check(v)
		return
	}
	brokenInFile := map[string]bool{}
	if checker, ok := v.(Checker); ok && d.name != "" {
		checker.Check(func(path, _ string) { brokenInFile[path] = true })
	}
	for _, set := range sets {
		d.apply(reflect.ValueOf(v).Elem(), set)
	}
	first := len(d.problems)
	d.check(v)
	for i := first; i < len(d.problems); i++ {
		if p := &d.problems[i]; p.at.set == "" && !brokenInFile[p.path] {
			p.at = place{set: strings.Join(sets, " --set ")}
		}
	}
}

// HasKey reports whether set, a KEY or KEY=VALUE, is addressed to v. Only the
// first part of the path decides, so that Apply can explain a slip in the rest.
func HasKey(v any, set string) bool {
	head, _, _ := strings.Cut(keyOf(set), ".")
	return lookup(pointee(reflect.TypeOf(v)), head) != nil
}

// UnknownKey explains a set for which HasKey is false of every one of values.
func UnknownKey(set string, values ...any) error {
	head, _, _ := strings.Cut(keyOf(set), ".")
	msg, _ := unknown(head, union(values))
	var d decoder
	d.report(place{set: set}, "", msg)
	return d.err()
}

// union returns a struct type with the keys of all the values, so that a suggestion may come from any.
func union(values []any) reflect.Type {
	var all []reflect.StructField
	taken := map[string]bool{}
	for _, v := range values {
		t := pointee(reflect.TypeOf(v))
		for _, f := range fieldsOf(t) {
			if !taken[f.folded] {
				name := "F" + strconv.Itoa(len(all))
				all = append(all, reflect.StructField{Name: name, Type: f.typ, Tag: t.Field(f.index).Tag})
			}
			taken[f.folded] = true
		}
	}
	return reflect.StructOf(all)
}

// brackets makes items[0] the same as items.0.
var brackets = strings.NewReplacer("[", ".", "]", "")

func keyOf(set string) string {
	key, _, _ := strings.Cut(set, "=")
	return brackets.Replace(strings.TrimSpace(key))
}

func (d *decoder) apply(root reflect.Value, set string) {
	d.set = cmp.Or(set, `""`)
	_, text, _ := strings.Cut(set, "=")
	text = strings.TrimSpace(text)
	if text == "" || keyOf(set) == "" {
		d.report(place{set: d.set}, "", "write KEY=VALUE, or KEY=null to clear a key")
		return
	}
	n, p := parseValue(text)
	if p != nil {
		d.report(place{set: d.set}, "", p.msg)
		return
	}
	d.descend(root, nil, "", keyOf(set), n)
}

// parseValue returns nil for null. Most values are plain, and a sweep sets
// thousands of them, so only the others go through the YAML parser.
func parseValue(text string) (*yaml.Node, *problem) {
	if strings.ContainsAny(text[:1], `{["'~`) || strings.EqualFold(text, "null") {
		return parse([]byte(text))
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}, nil
}

// descend follows rest from v, which is at path, and stores n there. A nil n clears.
func (d *decoder) descend(v reflect.Value, f *field, path, rest string, n *yaml.Node) {
	if rest == "" {
		d.replace(v, f, path, n)
		return
	}
	at := place{set: d.set}
	if path != "" && n != nil {
		d.given[path] = cmp.Or(d.given[path], at)
	}
	head, tail, _ := strings.Cut(rest, ".")
	v = allocate(v)
	switch v.Kind() {
	case reflect.Struct:
		if next := lookup(v.Type(), head); next != nil {
			d.descend(v.Field(next.index), next, join(path, next.key), tail, n)
		} else {
			d.unknownKey(at, head, v.Type(), path)
		}
	case reflect.Slice:
		indexes, tail := pick(v, rest)
		for _, i := range indexes {
			d.descend(v.Index(i), f, join(path, strconv.Itoa(i)), tail, n)
		}
		if len(indexes) == 0 {
			d.report(at, path, "no item "+units.Quote(head)+"; "+itemHint(v, path))
		}
	default:
		if f.freeform() {
			d.setFreeform(v, f, path, rest, n)
			return
		}
		d.report(at, path, "is one value, with no key "+units.Quote(rest)+" under it")
	}
}

// replace clears v and all under it, and then stores n, if there is one.
func (d *decoder) replace(v reflect.Value, f *field, path string, n *yaml.Node) {
	if f.key == "version" && n != nil {
		if err := f.tooNew(n.Value); err != nil {
			d.refuse(place{set: d.set}, path, err.Error())
			return
		}
	}
	v.SetZero()
	maps.DeleteFunc(d.given, func(given string, _ place) bool { return within(given, path) })
	if n != nil {
		d.value(n, v, f, path)
	}
}

// pick finds the items of list that rest starts with, and the path after them.
func pick(list reflect.Value, rest string) (indexes []int, tail string) {
	head, tail, _ := strings.Cut(rest, ".")
	if head == "*" {
		for i := range list.Len() {
			indexes = append(indexes, i)
		}
		return indexes, tail
	}
	if i, err := strconv.Atoi(head); err == nil && i >= 0 && i < list.Len() {
		return []int{i}, tail
	}
	longest := 0 // names may contain dots, so several can match
	for i := range list.Len() {
		name := nameOf(list.Index(i))
		if len(name) > longest && startsWithName(rest, name) {
			longest = len(name)
			indexes, tail = []int{i}, strings.TrimPrefix(rest[longest:], ".")
		}
	}
	return indexes, tail
}

func startsWithName(path, name string) bool {
	start := path[:min(len(name), len(path))]
	return strings.EqualFold(start, name) && within(path, start)
}

// itemHint says what would have picked an item of the list at path.
func itemHint(list reflect.Value, path string) string {
	if list.Len() == 0 {
		return "the list is empty, so set all of it: " + path + "=[…]"
	}
	choices := make([]string, list.Len())
	for i := range choices {
		choices[i] = strconv.Itoa(i)
		if name := nameOf(list.Index(i)); name != "" {
			choices[i] += " or " + units.Quote(name)
		}
	}
	return "use " + strings.Join(choices, ", ") + ", or * for all"
}

func nameOf(item reflect.Value) string {
	if item = reflect.Indirect(item); item.Kind() == reflect.Struct {
		if f := lookup(item.Type(), "name"); f != nil {
			return item.Field(f.index).String()
		}
	}
	return ""
}
