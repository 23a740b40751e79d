// Package config reads YAML files and --set overrides into structs, writes
// them back, and describes them as JSON Schema, all from the same field tags:
//
//	key    the name in the file; fields without one are left alone
//	unit   rate, share, gb or tokens
//	doc    one line for editors
//	enum   the allowed words, separated by commas
//	min, above, max   bounds, written as the value would be
//	short  "true" if a lone value in place of the whole section means this field
//	aka    other tools' names for the key, used only in suggestions
//
// Start with Decode. Problems carry their line and column, or their --set.
package config

import (
	"reflect"
	"strings"
	"sync"
	"time"
)

// field is one key of a section.
type field struct {
	index           int
	typ             reflect.Type
	key, folded     string
	unit, doc       string
	min, above, max string
	enum, aka       []string
	short           bool
}

var (
	durationType = reflect.TypeFor[time.Duration]()
	fieldCache   sync.Map // reflect.Type to []*field
)

func fieldsOf(t reflect.Type) []*field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]*field)
	}
	list := func(s string) []string { return strings.FieldsFunc(s, func(r rune) bool { return r == ',' }) }
	var fields []*field
	for i := range t.NumField() {
		tag := t.Field(i).Tag
		if key := tag.Get("key"); key != "" && key != "-" {
			fields = append(fields, &field{
				index: i, typ: t.Field(i).Type, key: key, folded: fold(key),
				unit: tag.Get("unit"), doc: tag.Get("doc"),
				min: tag.Get("min"), above: tag.Get("above"), max: tag.Get("max"),
				enum: list(tag.Get("enum")), aka: list(tag.Get("aka")), short: tag.Get("short") == "true",
			})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// fold makes max_rejected, Max-Rejected and maxRejected the same.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

func lookup(t reflect.Type, key string) *field {
	key = fold(key)
	for _, f := range fieldsOf(t) {
		if f.folded == key {
			return f
		}
	}
	return nil
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, f := range fieldsOf(t) {
		keys = append(keys, f.key)
	}
	return keys
}

func keyList(t reflect.Type) string { return strings.Join(keysOf(t), ", ") }

func shorthand(t reflect.Type) *field {
	for _, f := range fieldsOf(t) {
		if f.short {
			return f
		}
	}
	return nil
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// allocate follows v if it is a pointer, giving it a target if it has none.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	if v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return v.Elem()
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// Clone copies v so that Apply can change the copy alone. Fields that have no
// key are shared.
func Clone[T any](v *T) *T {
	c := *v
	detach(reflect.ValueOf(&c).Elem())
	return &c
}

func detach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			detach(v.Field(f.index))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			c := reflect.New(v.Type().Elem())
			c.Elem().Set(v.Elem())
			v.Set(c)
			detach(c.Elem())
		}
	case reflect.Slice:
		if !v.IsNil() {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			for i := range v.Len() {
				detach(v.Index(i))
			}
		}
	}
}
