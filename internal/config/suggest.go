package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
)

// Nearest returns the choice that word is most likely a slip for, or "".
func Nearest(word string, choices []string) string {
	word = fold(word)
	if len(word) > 100 {
		return ""
	}
	best, least := "", 1+max(1, len(word)/3)
	for _, choice := range choices {
		if d := distance(word, fold(choice)); d < least && d < len(word) {
			best, least = choice, d
		}
	}
	return best
}

// distance counts edits, where swapping two neighbours is one edit.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			default:
				rows[i][j] = 1 + min(rows[i-1][j], rows[i][j-1], rows[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					rows[i][j] = min(rows[i][j], rows[i-2][j-2]+1)
				}
			}
		}
	}
	return rows[len(a)][len(b)]
}

// unknown words the refusal of key in a section of type t, somewhere inside
// the roots. It also returns the key of t that was probably meant.
func unknown(key string, t reflect.Type, roots ...reflect.Type) (msg, meant string) {
	msg = "unknown key " + units.Quote(key)
	keys := keysOf(t)
	for _, f := range fieldsOf(t) {
		if f.knownAs(key) {
			return msg + "; did you mean " + f.key + "?", f.key
		}
	}
	if head, _, ok := strings.Cut(key, ":"); ok && lookup(t, head) != nil {
		return msg + "; put a space after the colon", lookup(t, head).key
	}
	if head, _, ok := strings.Cut(key, "."); ok && lookup(t, head) != nil {
		return msg + "; dots work only in --set: in a file, indent the rest under " + lookup(t, head).key + ":", lookup(t, head).key
	}
	if key != "" && key[0] >= '0' && key[0] <= '9' {
		return msg + "; inside { } a comma ends the value, so write numbers as 15000 or 0.5", ""
	}
	if meant = Nearest(key, keys); meant != "" {
		return msg + "; did you mean " + meant + "?", meant
	}
	for _, root := range append([]reflect.Type{t}, roots...) {
		if path := findKey(root, key); path != "" {
			if root != t {
				return msg + " here; it belongs at " + path, ""
			}
			return msg + " here; did you mean " + path + "?", ""
		}
	}
	for _, k := range keys {
		if a, b := fold(key), fold(k); len(a) > 2 && strings.Contains(b, a) || len(b) > 2 && strings.Contains(a, b) || a == b+"size" {
			return msg + "; did you mean " + k + "?", k
		}
	}
	return msg + "; the keys here are " + keyList(t), ""
}

func (f *field) knownAs(key string) bool {
	return slices.ContainsFunc(f.aka, func(name string) bool { return fold(name) == fold(key) })
}

// findKey returns the shortest path under t that ends in key, or "".
func findKey(t reflect.Type, key string) string {
	switch t = pointee(t); t.Kind() {
	case reflect.Slice:
		if path := findKey(t.Elem(), key); path != "" {
			return "0." + path
		}
	case reflect.Struct:
		best := ""
		for _, f := range fieldsOf(t) {
			if f.folded == fold(key) || f.knownAs(key) {
				return f.key
			}
			path := findKey(f.typ, key)
			// Flags such as hicache-ratio run the section and the key together.
			if rest, ok := strings.CutPrefix(fold(key), f.folded); ok && path == "" {
				path = findKey(f.typ, rest)
			}
			if path != "" && (best == "" || strings.Count(path, ".")+1 < strings.Count(best, ".")) {
				best = f.key + "." + path
			}
		}
		return best
	}
	return ""
}
