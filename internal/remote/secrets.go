package remote

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	// maxMessageRunes keeps an error that echoes a prompt from storing it.
	maxMessageRunes = 240
	// maxScannedBytes bounds the work on a long message, and leaves room for blanks that are then dropped.
	maxScannedBytes = 16 * maxMessageRunes
	// minSecretBytes spares values such as "1" or "high", whose removal would garble every message.
	minSecretBytes = 6
	// minKeyBytes spares keys and passwords that are placeholders, such as "x".
	minKeyBytes = 3
)

// secrets are what a server may echo in its errors, and a record must not hold. The longest is first.
type secrets []string

func secretsOf(access Access) secrets {
	var s secrets
	s.add(access.APIKey, minKeyBytes)
	s.addURL(access.Root)
	for _, u := range access.Others {
		s.addURL(u)
	}
	return s.with(access.Header, access.Body)
}

// with returns a copy of s that also has the values of headers, and the strings of JSON values.
func (s secrets) with(header http.Header, body [][]byte) secrets {
	s = slices.Clone(s)
	for _, values := range header {
		for _, value := range values {
			_, afterScheme, _ := strings.Cut(value, " ") // as in "Bearer KEY"
			s.add(value, minSecretBytes)
			s.add(afterScheme, minSecretBytes)
		}
	}
	for _, raw := range body {
		s.addStrings(gjson.ParseBytes(raw))
	}
	// A secret that holds another must go first, or a part of it would stay.
	slices.SortFunc(s, func(a, b string) int { return len(b) - len(a) })
	return s
}

func (s *secrets) add(secret string, leastBytes int) {
	if len(secret) >= leastBytes {
		*s = append(*s, secret, url.QueryEscape(secret), url.PathEscape(secret))
	}
}

func (s *secrets) addStrings(v gjson.Result) {
	s.add(v.Str, minSecretBytes)
	if v.Type == gjson.JSON {
		v.ForEach(func(_, inner gjson.Result) bool {
			s.addStrings(inner)
			return true
		})
	}
}

func (s *secrets) addURL(u *url.URL) {
	if u.User != nil {
		password, _ := u.User.Password()
		s.add(password, minKeyBytes)
		s.add(u.User.Username(), minSecretBytes)
		s.add(basicCredential(u.User), minKeyBytes)
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if !publicSegment.MatchString(segment) {
			s.add("/"+segment, minKeyBytes+len("/"))
			s.add(segment, minSecretBytes)
		}
	}
	for _, values := range u.Query() {
		for _, value := range values {
			s.add(value, minSecretBytes)
		}
	}
}

// Clean makes a server's words fit to store: one short line with no secret and
// no control character, in memory of its own.
func (s *Server) Clean(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, hidden)
	}
	text = text[:min(len(text), maxScannedBytes)]
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	runes := []rune(strings.Join(words, " "))
	if len(runes) > maxMessageRunes {
		return string(runes[:maxMessageRunes]) + "…"
	}
	return string(runes)
}
