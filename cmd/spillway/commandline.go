package main

import (
	"regexp"
	"slices"
	"strings"
)

const redacted = "REDACTED"

// secretFlags take NAME: VALUE or NAME=VALUE, where the value may be a credential.
var secretFlags = []string{"--header", "-H", "--body"}

var (
	urlUser  = regexp.MustCompile(`(^|://|,)[^/\s]*@`)
	urlQuery = regexp.MustCompile(`\?[^,\s]*`)
)

// commandLine is the command as typed, without secrets, for runs and reports.
func (a *app) commandLine() string {
	args := slices.Clone(a.args)
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		prefix := flag + "="
		if rest, ok := strings.CutPrefix(args[i], "-H"); ok && rest != "" && rest[0] != '=' {
			flag, value, joined, prefix = "-H", rest, true, "-H"
		}
		redact := redactorFor(flag)
		switch {
		case redact == nil:
		case joined:
			args[i] = prefix + redact(value)
		case i+1 < len(args):
			i++
			args[i] = redact(args[i])
		}
	}
	return shellJoin(append([]string{"spillway"}, args...))
}

func redactorFor(flag string) func(string) string {
	switch {
	case slices.Contains(secretFlags, flag):
		return redactValue
	case strings.HasPrefix(flag, "--") && (strings.HasSuffix(flag, "url") || flag == "--metrics"):
		return redactURL
	default:
		return nil
	}
}

func redactValue(s string) string {
	if i := strings.IndexAny(s, ":="); i >= 0 {
		return s[:i+1] + redacted
	}
	return redacted
}

func redactURL(s string) string {
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(s, "$1"), "")
}
