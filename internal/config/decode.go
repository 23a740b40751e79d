package config

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/spillway-llm/spillway/internal/units"
)

// strangeKeysToRefuse is how many unknown keys, with no known one, make a file some other kind of file.
const strangeKeysToRefuse = 3

// decoder gathers the problems of one file and its overrides.
type decoder struct {
	name     string // of the file
	root     reflect.Type
	set      string           // the --set being applied, if any
	given    map[string]place // where each path got its value
	refused  []string         // paths whose value could not be used
	problems []problem
}

// Decode reads the YAML in data into the struct that v points to, applies the
// KEY=VALUE overrides in sets, and checks the result. Keys left out keep the
// value that they had. It returns the dotted paths that were given, sections
// included, or an error with every problem on a line of its own.
func Decode(name string, data []byte, sets []string, v any) (given map[string]bool, err error) {
	target := reflect.ValueOf(v).Elem()
	d := &decoder{name: name, root: target.Type(), given: map[string]place{}}
	root, p := parseFile(data)
	if p == nil && root != nil {
		p = d.screen(root)
	}
	if p != nil {
		d.problems = append(d.problems, *p)
		return nil, d.err()
	}
	if root != nil {
		d.section(root, target, "")
	}
	d.override(v, sets)
	if err := d.err(); err != nil {
		return nil, err
	}
	given = make(map[string]bool, len(d.given))
	for path := range d.given {
		given[path] = true
	}
	return given, nil
}

// screen refuses a document whose single keys are not worth reporting on: one
// that is no mapping, that a later release wrote, or that is another kind of file.
func (d *decoder) screen(root *yaml.Node) *problem {
	kind := strings.ToLower(d.root.Name())
	if root.Kind != yaml.MappingNode {
		msg := fmt.Sprintf("expected a %s: YAML with lines of key: value", kind)
		if strings.ContainsAny(root.Value, ",;\t") {
			msg += "; " + traceHint
		}
		return &problem{at: placeOf(root), msg: msg}
	}
	var strange []string
	familiar := false
	for i := 0; i+1 < len(root.Content); i += 2 {
		key, value := root.Content[i].Value, root.Content[i+1]
		switch f := lookup(d.root, key); {
		case f != nil && f.key == "version": // many kinds of file have one
			if err := f.tooNew(value.Value); err != nil {
				return &problem{at: placeOf(value), msg: err.Error()}
			}
		case f != nil || ignored(key):
			familiar = true
		default:
			strange = append(strange, units.Quote(key))
		}
	}
	if familiar || len(strange) < strangeKeysToRefuse {
		return nil
	}
	msg := fmt.Sprintf("is not a %s: it has %s where a %[1]s has %[3]s",
		kind, strings.Join(strange[:strangeKeysToRefuse], ", "), keyList(d.root))
	return &problem{at: placeOf(root), msg: msg}
}

// ignored keys give room, at the top level, for anchors and an editor's schema.
func ignored(key string) bool { return strings.HasPrefix(key, "x-") || key == "$schema" }

// tooNew refuses a value of the version key that a later release wrote.
func (f *field) tooNew(text string) error {
	newest, _ := strconv.ParseFloat(cmp.Or(f.max, "1"), 64)
	if n, err := units.ParseNumber(text); err == nil && n > newest {
		return fmt.Errorf("format version %g is newer than this release reads (version %g); upgrade Spillway",
			n, newest)
	}
	return nil
}

// at places a node, which may be part of an override.
func (d *decoder) at(n *yaml.Node) place {
	if d.set != "" {
		return place{set: d.set}
	}
	return placeOf(n)
}

// value stores n in v, which is f or one of its items.
func (d *decoder) value(n *yaml.Node, v reflect.Value, f *field, path string) {
	at := d.at(n)
	n = resolve(n)
	if isNull(n) {
		return
	}
	d.given[path] = at
	v = allocate(v)
	switch {
	case f.freeform():
		d.storeFreeform(n, v, f, path)
	case v.Kind() == reflect.Slice:
		d.list(n, v, f, path)
	case v.Kind() == reflect.Struct && n.Kind == yaml.MappingNode:
		d.section(n, v, path)
	case v.Kind() == reflect.Struct:
		if short := shorthand(v.Type()); short != nil && n.Kind == yaml.ScalarNode {
			d.value(n, v.Field(short.index), short, path)
			return
		}
		d.refuse(at, path, "expected {key: value, …}, not "+describe(n)+"; the keys are "+keyList(v.Type()))
	case n.Kind != yaml.ScalarNode:
		d.refuse(at, path, "expected one value, not "+describe(n))
	default:
		if err := f.store(v, n.Value); err != nil {
			d.refuse(at, path, err.Error())
		}
	}
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys and values"
	case yaml.SequenceNode:
		return "a list"
	}
	return units.Quote(n.Value)
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, f *field, path string) {
	if n.Kind != yaml.SequenceNode {
		d.refuse(d.at(n), path, fmt.Sprintf(`expected a list, not %s; start each item with "- "`, describe(n)))
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		itemPath := join(path, strconv.Itoa(i))
		if isNull(resolve(item)) {
			d.refuse(d.at(item), itemPath, "this item is empty; fill it in or remove it")
		}
		d.value(item, v.Index(i), f, itemPath)
	}
}

// section is a struct that is being filled in.
type section struct {
	value reflect.Value
	path  string
	lines map[*field]int // on which each key was given
}

// section stores a mapping in a struct.
func (d *decoder) section(n *yaml.Node, v reflect.Value, path string) {
	d.fill(&section{value: v, path: path, lines: map[*field]int{}}, n, false)
}

// fill stores a mapping's own keys, and then those that it merges in with <<, which yield to any before them.
func (d *decoder) fill(s *section, n *yaml.Node, merged bool) {
	var merges []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		switch {
		case resolve(key).Value != "<<":
			d.entry(s, key, value, merged)
		case resolve(value).Kind == yaml.SequenceNode:
			merges = append(merges, resolve(value).Content...)
		default:
			merges = append(merges, value)
		}
	}
	for _, m := range merges {
		if resolve(m).Kind == yaml.MappingNode {
			d.fill(s, resolve(m), true)
		} else {
			d.refuse(d.at(m), s.path, "<< takes keys and values, not "+describe(resolve(m)))
		}
	}
}

// entry stores one key of a mapping.
func (d *decoder) entry(s *section, key, value *yaml.Node, merged bool) {
	name := resolve(key).Value
	if s.path == "" && ignored(name) {
		return
	}
	f := lookup(s.value.Type(), name)
	if f == nil {
		d.unknownKey(d.at(key), name, s.value.Type(), s.path)
		return
	}
	path := join(s.path, f.key)
	if line, given := s.lines[f]; given {
		if !merged {
			d.report(d.at(key), path, fmt.Sprintf("already given on line %d; keep one", line))
		}
		return
	}
	s.lines[f] = key.Line
	d.value(value, s.value.Field(f.index), f, path)
	if len(value.Content) > 0 {
		d.given[path] = d.at(key) // a section's first value is on a later line than its name
	}
}

func (d *decoder) unknownKey(at place, key string, t reflect.Type, path string) {
	msg, meant := "", ""
	if len(d.problems) < maxProblems { // the rest are only counted
		msg, meant = unknown(key, t, d.root)
	}
	d.report(at, path, msg)
	if meant != "" { // so that it is not reported as missing too
		d.refused = append(d.refused, join(path, meant))
	}
}
