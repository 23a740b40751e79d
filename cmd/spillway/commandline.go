package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/units"
)

const redacted = "REDACTED"

// redactors clean the values of the flags that may hold a credential.
var redactors = map[string]func(value string) string{
	"--header":  redactAfterName,
	"-H":        redactAfterName,
	"--body":    redactAfterName,
	"--url":     remote.PublicText,
	"--metrics": remote.PublicText,
	"--set":     redactSet,
	"--vary":    redactSet,
	"--launch":  redactLaunch,
}

// commandLine is the command as typed, without secrets, for runs and reports.
func (a *app) commandLine() string {
	args := slices.Clone(a.args)
	for i := 0; i < len(args); i++ {
		flag, value := splitFlag(args[i])
		redact := redactors[flag]
		switch {
		case redact == nil && isAddress(args[i]): // a source
			args[i] = remote.PublicText(args[i])
		case redact == nil:
		case flag != args[i]:
			args[i] = strings.TrimSuffix(args[i], value) + redact(value)
		case i+1 < len(args):
			i++
			args[i] = redact(args[i])
		}
	}
	return units.ShellWords(append([]string{"spillway"}, args...))
}

// splitFlag parts a flag from a value in the same argument: --flag=value, -H=value or -Hvalue.
func splitFlag(arg string) (flag, value string) {
	if rest, isHeader := strings.CutPrefix(arg, "-H"); isHeader {
		return "-H", strings.TrimPrefix(rest, "=")
	}
	flag, value, _ = strings.Cut(arg, "=")
	return flag, value
}

// redactAfterName keeps the NAME of NAME: VALUE or NAME=VALUE.
func redactAfterName(s string) string {
	if i := strings.IndexAny(s, ":="); i >= 0 {
		return s[:i+1] + redacted
	}
	return redacted
}

// redactLaunch keeps only the name of a file: a command may hold a key in any flag or variable.
func redactLaunch(s string) string {
	if strings.HasPrefix(s, "@") {
		return s
	}
	return redacted
}

// requestKeys matches an override that holds a stream's body or headers, up to where they begin.
var requestKeys = regexp.MustCompile(
	`(?is)^\s*streams\b(?:[^=]*\b(?:body|headers)\b[^=]*=|[^=]*=.*?\b(?:body|headers)\b)`)

func redactSet(s string) string {
	if start := requestKeys.FindString(s); start != "" {
		return start + redacted
	}
	return s
}
