package config

import (
	"cmp"
	"fmt"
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
	inFile := map[string]bool{}
	if checker, ok := v.(Checker); ok && d.name != "" && len(sets) > 0 {
		checker.Check(func(path, _ string) { inFile[path] = true })
	}
	for _, set := range sets {
		d.apply(reflect.ValueOf(v).Elem(), set)
	}
	first := len(d.problems)
	d.check(v)
	for i := first; i < len(d.problems); i++ {
		if p := &d.problems[i]; p.at.set == "" && !inFile[p.path] && len(sets) > 0 {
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
	var all []reflect.StructField
	for _, v := range values {
		for _, f := range fieldsOf(pointee(reflect.TypeOf(v))) {
			if lookup(reflect.StructOf(all), f.key) == nil {
				source := pointee(reflect.TypeOf(v)).Field(f.index)
				all = append(all, reflect.StructField{Name: "F" + strconv.Itoa(len(all)), Type: f.typ, Tag: source.Tag})
			}
		}
	}
	msg, _ := unknown(head, reflect.StructOf(all))
	return (&decoder{problems: []problem{{at: place{set: set}, msg: msg}}}).err()
}

var brackets = strings.NewReplacer("[", ".", "]", "")

func keyOf(set string) string {
	key, _, _ := strings.Cut(set, "=")
	return brackets.Replace(strings.TrimSpace(key))
}

func (d *decoder) apply(root reflect.Value, set string) {
	d.set = cmp.Or(set, `""`)
	_, text, _ := strings.Cut(set, "=")
	if text = strings.TrimSpace(text); text == "" || keyOf(set) == "" {
		d.problems = append(d.problems, problem{at: place{set: d.set}, msg: "write KEY=VALUE, or KEY=null to clear a key"})
		return
	}
	// Most values are plain, and a sweep sets thousands of them.
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if strings.ContainsAny(text[:1], `{["'~`) || strings.EqualFold(text, "null") {
		var p *problem
		if n, p = parse([]byte(text)); p != nil {
			d.problems = append(d.problems, problem{at: place{set: d.set}, msg: p.msg})
			return
		}
	}
	d.descend(root, nil, "", keyOf(set), n)
}

// descend follows rest from v, which is at path, and stores n there. A nil n clears.
func (d *decoder) descend(v reflect.Value, f *field, path, rest string, n *yaml.Node) {
	at := place{set: d.set}
	if rest == "" {
		if f.key == "version" && n != nil {
			if err := f.tooNew(n.Value); err != nil {
				d.refuse(at, path, err.Error())
				return
			}
		}
		v.SetZero()
		maps.DeleteFunc(d.given, func(given string, _ place) bool { return within(given, path) })
		if n != nil {
			d.value(n, v, f, path)
		}
		return
	}
	if path != "" && n != nil {
		d.given[path] = cmp.Or(d.given[path], at)
	}
	switch v = allocate(v); v.Kind() {
	case reflect.Struct:
		head, tail, _ := strings.Cut(rest, ".")
		if next := lookup(v.Type(), head); next != nil {
			d.descend(v.Field(next.index), next, join(path, next.key), tail, n)
		} else {
			d.unknownKey(at, head, v.Type(), path)
		}
	case reflect.Slice:
		indexes, tail, names := pick(v, rest)
		for _, i := range indexes {
			d.descend(v.Index(i), f, join(path, strconv.Itoa(i)), tail, n)
		}
		if len(indexes) == 0 {
			head, _, _ := strings.Cut(rest, ".")
			hint := "the list is empty, so set all of it: " + path + "=[…]"
			if v.Len() > 0 {
				hint = fmt.Sprintf("use %s, or * for all", strings.Join(names, ", "))
			}
			d.problems = append(d.problems, problem{at, path, fmt.Sprintf("no item %s; %s", units.Quote(head), hint)})
		}
	default:
		d.problems = append(d.problems, problem{at, path, "is one value, with no key " + units.Quote(rest) + " under it"})
	}
}

// pick finds the items of list that rest starts with, and the path after them.
// If there are none, names lists what would have worked.
func pick(list reflect.Value, rest string) (indexes []int, tail string, names []string) {
	head, tail, _ := strings.Cut(rest, ".")
	if head == "*" {
		for i := range list.Len() {
			indexes = append(indexes, i)
		}
		return indexes, tail, nil
	}
	if i, err := strconv.Atoi(head); err == nil && i >= 0 && i < list.Len() {
		return []int{i}, tail, nil
	}
	longest := 0 // names may contain dots
	for i := range list.Len() {
		name := nameOf(list.Index(i))
		if len(name) > longest && len(name) <= len(rest) && strings.EqualFold(rest[:len(name)], name) && within(rest, rest[:len(name)]) {
			indexes, tail, longest = []int{i}, strings.TrimPrefix(rest[len(name):], "."), len(name)
		}
		if names = append(names, strconv.Itoa(i)); name != "" {
			names[i] += " or " + units.Quote(name)
		}
	}
	return indexes, tail, names
}

func nameOf(item reflect.Value) string {
	if item = reflect.Indirect(item); item.Kind() == reflect.Struct {
		if f := lookup(item.Type(), "name"); f != nil {
			return item.Field(f.index).String()
		}
	}
	return ""
}
