package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"
)

// object is a mapping that keeps its keys in order. Its values are objects,
// []any, strings, booleans and json.Numbers.
type object []member

type member struct {
	key   string
	value any
}

func (o object) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, m := range o {
		value, err := json.Marshal(m.value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, "%q:%s", m.key, value)
	}
	return append(out, '}'), nil
}

// JSON writes v with the keys of its file, for Decode to read back. It leaves
// out zero values, but for those at the dotted paths in keep, and it hides
// the texts of free-form sections.
func JSON(v any, keep ...string) []byte {
	out, _ := json.Marshal(tree(reflect.ValueOf(v), &field{}, keep)) // a tree holds only what JSON can
	// JSON allows raw characters that YAML does not. Those past four hex digits are all allowed.
	var safe []byte
	for _, r := range string(out) {
		if r <= 0xffff && !unicode.IsPrint(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = append(safe, string(r)...)
		}
	}
	return safe
}

// YAML is as JSON, but writes a file for people.
func YAML(v any, keep ...string) []byte {
	var out bytes.Buffer
	root, _ := tree(reflect.ValueOf(v), &field{}, keep).(object)
	writeObject(&out, root, "", "")
	return out.Bytes()
}

// tree turns v, which is f or one of its items, into objects, lists and plain values.
// The paths in keep start at v.
func tree(v reflect.Value, f *field, keep []string) any {
	v = reflect.Indirect(v)
	switch {
	case v.Kind() == reflect.Struct:
		return sectionTree(v, keep)
	case v.Kind() == reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = tree(v.Index(i), f, under(keep, strconv.Itoa(i)))
		}
		return items
	case !v.IsValid():
		return nil
	case f.freeform():
		return json.RawMessage(appendHidden(nil, gjson.Parse(v.String())))
	case v.Type() == durationType:
		return durationText(time.Duration(v.Int()))
	case v.CanInt():
		return json.Number(strconv.FormatInt(v.Int(), 10))
	case v.CanUint():
		return json.Number(strconv.FormatUint(v.Uint(), 10))
	case v.CanFloat():
		return floatValue(v.Float(), f.unit)
	case v.Kind() == reflect.Bool:
		return v.Bool()
	}
	return v.String()
}

// sectionTree returns the keys that are set, or the lone value that stands for them.
func sectionTree(v reflect.Value, keep []string) any {
	o := object{}
	for _, f := range fieldsOf(v.Type()) {
		value := v.Field(f.index)
		keepUnder := under(keep, f.key)
		kept := (slices.Contains(keep, f.key) || keepUnder != nil) && reflect.Indirect(value).IsValid()
		if value.IsZero() && !kept {
			continue
		}
		sub := tree(value, f, keepUnder)
		section, isSection := sub.(object)
		saysNothing := isSection && len(section) == 0 && value.Kind() != reflect.Pointer
		if !saysNothing {
			o = append(o, member{f.key, sub})
		}
	}
	if short := shorthand(v.Type()); short != nil && len(o) == 1 && o[0].key == short.key {
		return o[0].value
	}
	return o
}

// under returns the rest of those paths that start with key.
func under(paths []string, key string) (rests []string) {
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, key+"."); ok {
			rests = append(rests, rest)
		}
	}
	return rests
}

func floatValue(f float64, unit string) any {
	if unit == "share" && f == 1 {
		return "100%" // a bare 1 would be refused as ambiguous
	}
	text, err := json.Marshal(f)
	if err != nil { // it is not finite
		return fmt.Sprint(f)
	}
	return json.Number(text)
}

// durationText is exact and ASCII, without the zeros of "2h0m0s".
func durationText(d time.Duration) string {
	s := strings.Replace(d.String(), "µ", "u", 1)
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// writeObject starts its first line with lead, and the others with indent.
func writeObject(out *bytes.Buffer, o object, lead, indent string) {
	for _, m := range o {
		out.WriteString(lead + m.key + ":")
		lead = indent
		if section, ok := m.value.(object); ok && len(section) > 0 {
			out.WriteByte('\n')
			writeObject(out, section, indent+"  ", indent+"  ")
		} else if items, ok := m.value.([]any); ok && len(items) > 0 {
			out.WriteByte('\n')
			writeItems(out, items, indent+"  ")
		} else {
			out.WriteString(" " + inline(m.value) + "\n")
		}
	}
}

func writeItems(out *bytes.Buffer, items []any, indent string) {
	for _, item := range items {
		if section, ok := item.(object); ok && len(section) > 0 {
			writeObject(out, section, indent+"- ", indent+"  ")
		} else {
			out.WriteString(indent + "- " + inline(item) + "\n")
		}
	}
}

// A text needs no quotes in YAML if it is plain, and cannot be taken for another type.
var (
	plainText = regexp.MustCompile(`^[A-Za-z0-9_/][A-Za-z0-9_./%-]*$`)
	otherType = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n|[0-9_.e-]+|0[xob].*)$`)
)

// inline writes a value that takes one line.
func inline(value any) string {
	if s, ok := value.(string); ok {
		if plainText.MatchString(s) && !otherType.MatchString(s) {
			return s
		}
		return strconv.Quote(s)
	}
	text, _ := json.Marshal(value) // a tree holds only what JSON can
	return string(text)
}
