package schedlog

import (
	"regexp"
	"strings"
)

// entry matches both key=value and 'key': value. Of a list of words it takes the first.
var entry = regexp.MustCompile(`(?s)^\s*['"]?(\w+)(?:=|['"]: ?)(?:\[?['"]([^'"]*)['"].*|(.*?)\.?)\s*$`)

// addPairs reads Python's rendering of arguments, from just inside its bracket. It keeps
// the values that pairs has already. A nested object, such as a draft model's, is one value.
func addPairs(pairs map[string]string, text string) {
	for text != "" {
		end := entryEnd(text)
		if match := entry.FindStringSubmatch(text[:end]); match != nil {
			if _, seen := pairs[match[1]]; !seen {
				pairs[match[1]] = match[2] + match[3]
			}
		}
		if text = text[end:]; !strings.HasPrefix(text, ",") {
			return
		}
		text = text[len(","):]
	}
}

// entryEnd finds the first comma or closing bracket that is in no quotes or brackets.
func entryEnd(text string) int {
	var depth int
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case strings.IndexByte("([{", c) >= 0:
			depth++
		case depth == 0 && strings.IndexByte(",)]}", c) >= 0:
			return i
		case strings.IndexByte(")]}", c) >= 0:
			depth--
		}
	}
	return len(text)
}
