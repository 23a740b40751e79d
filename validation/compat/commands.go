package compat

import (
	"fmt"
	"slices"
)

// commands are a binary's commands by their paths, such as "spillway run".
type commands map[string]command

type command struct {
	Flags          map[string]flag
	ArgumentCounts []int // those of 0 to 3 that it accepts
}

type flag struct {
	Shorthand, Type, Default string
	Required                 bool
}

func commandBreaks(released, today commands) []string {
	var breaks []string
	for path, before := range released {
		after, kept := today[path]
		if !kept {
			breaks = append(breaks, path+": removed")
			continue
		}
		for _, count := range before.ArgumentCounts {
			if !slices.Contains(after.ArgumentCounts, count) {
				breaks = append(breaks, fmt.Sprintf("%s: refuses %d arguments", path, count))
			}
		}
		breaks = append(breaks, flagBreaks(path, before.Flags, after.Flags)...)
	}
	slices.Sort(breaks)
	return breaks
}

func flagBreaks(path string, released, today map[string]flag) []string {
	var breaks []string
	for name, before := range released {
		after, kept := today[name]
		shorthandKept := before.Shorthand == "" || after.Shorthand == before.Shorthand
		// A flag that has become repeatable takes one value as it did.
		if before.Type == "string" && after.Type == "stringArray" && after.Default == "[]" {
			after.Type, after.Default = before.Type, ""
		}
		switch {
		case !kept:
			breaks = append(breaks, fmt.Sprintf("%s --%s: removed", path, name))
		case !shorthandKept || after.Type != before.Type || after.Default != before.Default:
			breaks = append(breaks, fmt.Sprintf("%s --%s: changed from %+v to %+v", path, name, before, after))
		}
	}
	for name, after := range today {
		if after.Required && !released[name].Required {
			breaks = append(breaks, fmt.Sprintf("%s --%s: has become required", path, name))
		}
	}
	return breaks
}
