package config

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/spillway-llm/spillway/internal/units"
)

// A string field with one of these units is a section whose keys are the user's own. It holds them as
// a JSON object, in their order, and so leaves its struct comparable.
const (
	unitJSON  = "json"  // any values
	unitTexts = "texts" // each value is a text, or null
)

// hiddenText is written for each text of such a section, as it may be a key or a part of a prompt.
const hiddenText = `"REDACTED"`

func (f *field) freeform() bool { return f.unit == unitJSON || f.unit == unitTexts }

// storeFreeform stores a mapping, which n must be.
func (d *decoder) storeFreeform(n *yaml.Node, v reflect.Value, f *field, path string) {
	if n.Kind != yaml.MappingNode {
		d.refuse(d.at(n), path, "expected {key: value, …}, with a space after each colon")
		return
	}
	v.SetString(string(d.appendJSON(nil, n, f, path)))
}

func (d *decoder) appendJSON(out []byte, n *yaml.Node, f *field, path string) []byte {
	switch n = resolve(n); {
	case n.Kind == yaml.MappingNode:
		return d.appendMapping(out, n, f, path)
	case n.Kind == yaml.SequenceNode:
		out = append(out, '[')
		for _, item := range n.Content {
			out = append(d.appendJSON(out, item, f, path), ',')
		}
		return closeWith(out, ']')
	case isNull(n):
		return append(out, "null"...)
	}
	var value any
	isText := f.unit == unitTexts || !slices.Contains([]string{"!!int", "!!float", "!!bool"}, n.ShortTag())
	switch {
	case isText:
		value = n.Value
	case json.Valid([]byte(n.Value)):
		value = json.RawMessage(n.Value) // so that a long number is not rounded
	default:
		_ = n.Decode(&value) // its tag says that it is a number or a boolean
	}
	text, err := json.Marshal(value)
	if err != nil {
		d.refuse(d.at(n), path, "JSON has no "+units.Quote(n.Value)+"; put it in quotes if it is a text")
	}
	return append(out, text...)
}

func (d *decoder) appendMapping(out []byte, n *yaml.Node, f *field, path string) []byte {
	out = append(out, '{')
	given := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolve(pair[0]).Value, resolve(pair[1])
		switch {
		case key == "<<":
			d.refuse(d.at(pair[0]), path, "<< does not work here; write the keys out, or alias the whole section")
		case given[key]:
			d.refuse(d.at(pair[0]), path, units.Quote(key)+" is given twice; keep one")
		case f.unit == unitTexts && value.Kind != yaml.ScalarNode:
			d.refuse(d.at(pair[0]), path, units.Quote(key)+" needs one value; put it in quotes")
		}
		given[key] = true
		quoted, _ := json.Marshal(key) // a string always marshals
		out = append(append(out, quoted...), ':')
		out = append(d.appendJSON(out, value, f, path), ',')
	}
	return closeWith(out, '}')
}

// closeWith ends a list in which a comma follows each item.
func closeWith(out []byte, bracket byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, bracket)
}

// setFreeform stores n under the dotted keys of rest. A nil n stores null.
func (d *decoder) setFreeform(v reflect.Value, f *field, path, rest string, n *yaml.Node) {
	root, _ := parse([]byte(v.String())) // JSON is YAML
	if root == nil {
		root = &yaml.Node{Kind: yaml.MappingNode}
	}
	at := root
	for key := range strings.SplitSeq(rest, ".") {
		at = valueAt(at, key)
	}
	if n == nil {
		n = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	*at = *n
	if n.Kind == yaml.ScalarNode && n.Tag == "" && gjson.Valid(n.Value) {
		at.Tag = "!!float" // a plain value of --set comes without its type
	}
	d.storeFreeform(root, v, f, path)
}

// valueAt returns the value of a key of n, which it makes a mapping with that key if it is not.
func valueAt(n *yaml.Node, key string) *yaml.Node {
	if n.Kind != yaml.MappingNode {
		*n = yaml.Node{Kind: yaml.MappingNode}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{})
	return n.Content[len(n.Content)-1]
}

// appendHidden appends a JSON value with hiddenText for each of its texts.
func appendHidden(out []byte, value gjson.Result) []byte {
	switch {
	case value.Type == gjson.String:
		return append(out, hiddenText...)
	case value.Type != gjson.JSON:
		return append(out, value.Raw...)
	}
	out = append(out, value.Raw[0])
	for key, member := range value.ForEach {
		if value.IsObject() {
			out = append(append(out, key.Raw...), ':')
		}
		out = append(appendHidden(out, member), ',')
	}
	return closeWith(out, value.Raw[len(value.Raw)-1])
}
