package loadgen

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	maxMessageRunes = 240
	// minSecretBytes spares values such as "1" or "high", whose removal would
	// garble every message. Shorter keys and passwords are placeholders such as "x".
	minSecretBytes = 6
	minKeyBytes    = 3
)

// scrubber makes a server's words fit to store: servers echo credentials in errors.
type scrubber struct{ secrets []string }

func newScrubber(c Config, urls []*url.URL) scrubber {
	var s scrubber
	s.add(c.APIKey, minKeyBytes)
	for _, values := range c.Header {
		for _, v := range values {
			s.add(v, minSecretBytes)
			if _, credential, ok := strings.Cut(v, " "); ok {
				s.add(credential, minSecretBytes)
			}
		}
	}
	for _, raw := range c.Body {
		s.addStrings(gjson.ParseBytes(raw))
	}
	for _, u := range urls {
		if u.User != nil {
			password, _ := u.User.Password()
			s.add(password, minKeyBytes)
			s.add(u.User.Username(), minSecretBytes)
			s.add(basicCredential(u.User), 1)
		}
		for _, values := range u.Query() {
			for _, v := range values {
				s.add(v, minSecretBytes)
			}
		}
	}
	// A secret that holds another must go first, or a part of it would stay.
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
	return s
}

func (s *scrubber) add(secret string, least int) {
	if len(secret) >= least {
		s.secrets = append(s.secrets, secret, url.QueryEscape(secret))
	}
}

func (s *scrubber) addStrings(v gjson.Result) {
	s.add(v.Str, minSecretBytes)
	if v.Type == gjson.JSON {
		v.ForEach(func(_, inner gjson.Result) bool {
			s.addStrings(inner)
			return true
		})
	}
}

// clean returns one short line with no secret and no control character, in memory of its own.
func (s scrubber) clean(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "REDACTED")
	}
	text = text[:min(len(text), 16*maxMessageRunes)]
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	runes := []rune(strings.Join(words, " "))
	if len(runes) > maxMessageRunes {
		return string(runes[:maxMessageRunes]) + "…"
	}
	return string(runes)
}

func basicCredential(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}
