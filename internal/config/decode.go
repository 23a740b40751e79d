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

type decoder struct {
	name     string // of the file
	root     reflect.Type
	set      string // the --set being applied, if any
	given    map[string]place
	refused  []string // paths whose value could not be used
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
		d.section(root, target, "", map[*field]int{}, false)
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
		if f := lookup(d.root, key); f != nil && f.key == "version" {
			if err := f.tooNew(value.Value); err != nil {
				return &problem{at: placeOf(value), msg: err.Error()}
			}
		} else if f != nil || ignored(key) {
			familiar = true
		} else {
			strange = append(strange, units.Quote(key))
		}
	}
	if !familiar && len(strange) >= 3 {
		return &problem{at: placeOf(root), msg: fmt.Sprintf("is not a %s: it has %s where a %[1]s has %[3]s", kind, strings.Join(strange[:3], ", "), keyList(d.root))}
	}
	return nil
}

// ignored keys give room, at the top level, for anchors and an editor's schema.
func ignored(key string) bool { return strings.HasPrefix(key, "x-") || key == "$schema" }

// tooNew refuses a value of the version key that a later release wrote.
func (f *field) tooNew(text string) error {
	newest, _ := strconv.ParseFloat(cmp.Or(f.max, "1"), 64)
	if n, err := units.ParseNumber(text); err == nil && n > newest {
		return fmt.Errorf("format version %g is newer than this release reads (version %g); upgrade Spillway", n, newest)
	}
	return nil
}

func (d *decoder) at(n *yaml.Node) place {
	if d.set != "" {
		return place{set: d.set}
	}
	return placeOf(n)
}

// value stores n in v, which is f or one of its items.
func (d *decoder) value(n *yaml.Node, v reflect.Value, f *field, path string) {
	at := d.at(n)
	if n = resolve(n); isNull(n) {
		return
	}
	d.given[path] = at
	switch v = allocate(v); {
	case v.Kind() == reflect.Slice:
		d.list(n, v, f, path)
	case v.Kind() == reflect.Struct && n.Kind == yaml.MappingNode:
		d.section(n, v, path, map[*field]int{}, false)
	case v.Kind() == reflect.Struct:
		if short := shorthand(v.Type()); short != nil && n.Kind == yaml.ScalarNode {
			d.value(n, v.Field(short.index), short, path)
			return
		}
		d.refuse(at, path, fmt.Sprintf("expected {key: value, …}, not %s; the keys are %s", describe(n), keyList(v.Type())))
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

// section stores a mapping in a struct. seen has the line of each key so far;
// a mapping merged in with << yields to those.
func (d *decoder) section(n *yaml.Node, v reflect.Value, path string, seen map[*field]int, merged bool) {
	var merges []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		name := resolve(key).Value
		switch f := lookup(v.Type(), name); {
		case name == "<<" && resolve(value).Kind == yaml.SequenceNode:
			merges = append(merges, resolve(value).Content...)
		case name == "<<":
			merges = append(merges, value)
		case path == "" && ignored(name):
		case f == nil:
			d.unknownKey(d.at(key), name, v.Type(), path)
		case seen[f] == 0:
			seen[f] = max(key.Line, 1)
			keyPath := join(path, f.key)
			d.value(value, v.Field(f.index), f, keyPath)
			if len(value.Content) > 0 {
				d.given[keyPath] = d.at(key)
			}
		case !merged:
			d.problems = append(d.problems, problem{d.at(key), join(path, f.key), fmt.Sprintf("already given on line %d; keep one", seen[f])})
		}
	}
	for _, m := range merges {
		if resolve(m).Kind != yaml.MappingNode {
			d.refuse(d.at(m), path, "<< takes keys and values, not "+describe(resolve(m)))
			continue
		}
		d.section(resolve(m), v, path, seen, true)
	}
}

func (d *decoder) unknownKey(at place, key string, t reflect.Type, path string) {
	msg, meant := "", ""
	if len(d.problems) < maxProblems { // the rest are only counted
		msg, meant = unknown(key, t, d.root)
	}
	d.problems = append(d.problems, problem{at, path, msg})
	if meant != "" {
		d.refused = append(d.refused, join(path, meant))
	}
}
