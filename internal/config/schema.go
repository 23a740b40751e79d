package config

import (
	"encoding/json"
	"reflect"
	"strconv"

	"github.com/spillway-llm/spillway/internal/units"
)

// Schema describes the file that decodes into v as JSON Schema, for editors.
// It knows each key's usual spelling and simple bounds; Decode has the last word.
func Schema(v any, title string) []byte {
	root := object{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", title}}
	root = append(root, schemaOf(reflect.TypeOf(v), &field{})...)
	root = append(root, member{"patternProperties", object{{`^(x-|\$schema$)`, true}}})
	out, _ := json.MarshalIndent(root, "", "  ") // a tree holds only what JSON can
	return append(out, '\n')
}

func schemaOf(t reflect.Type, f *field) object {
	t = pointee(t)
	switch {
	case t.Kind() == reflect.Struct:
		return sectionSchema(t)
	case t.Kind() == reflect.Slice:
		return object{{"type", "array"}, {"items", schemaOf(t.Elem(), f)}}
	case f.freeform():
		return object{{"type", "object"}}
	case t.Kind() == reflect.Bool:
		return object{{"type", "boolean"}}
	case len(f.enum) > 0:
		return object{{"enum", f.enum}}
	case t.Kind() == reflect.String:
		return object{{"type", "string"}}
	case t == durationType: // a text with a unit, or a bare 0
		return object{
			{"type", []string{"string", "integer"}},
			{"pattern", `^[0-9.].*[A-Za-z]$`},
			{"minimum", 0},
			{"maximum", 0},
		}
	case t.Kind() == reflect.Float64:
		return numberSchema("number", f)
	}
	return numberSchema("integer", f)
}

// numberSchema also allows a text that starts as a number does, such as 15k.
func numberSchema(kind string, f *field) object {
	s := object{{"type", []string{kind, "string"}}, {"pattern", `^[+-]?[0-9.]`}}
	if f.unit == "share" {
		return append(s, member{"minimum", 0}, member{"exclusiveMaximum", 1})
	}
	for _, bound := range []struct{ key, tag string }{
		{"minimum", f.min}, {"exclusiveMinimum", f.above}, {"maximum", f.max},
	} {
		if limit, err := units.ParseNumber(bound.tag); err == nil {
			s = append(s, member{bound.key, json.Number(strconv.FormatFloat(limit, 'f', -1, 64))})
		}
	}
	return s
}

func sectionSchema(t reflect.Type) object {
	properties := object{}
	for _, f := range fieldsOf(t) {
		s := schemaOf(f.typ, f)
		if f.doc != "" {
			s = append(object{{"description", f.doc}}, s...)
		}
		properties = append(properties, member{f.key, s})
	}
	section := object{{"type", "object"}, {"properties", properties}, {"additionalProperties", false}}
	if short := shorthand(t); short != nil {
		return object{{"anyOf", []any{schemaOf(short.typ, short), section}}}
	}
	return section
}
