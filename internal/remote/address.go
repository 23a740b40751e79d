package remote

import (
	"errors"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// ParseAddress reads a URL that may lack its scheme. Its errors do not quote
// the URL, which may hold a password.
func ParseAddress(raw string) (*url.URL, error) {
	raw = strings.TrimSpace(raw)
	if beforeQuery, _, _ := strings.Cut(raw, "?"); !strings.Contains(beforeQuery, "://") {
		raw = "http://" + raw
	}
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return nil, errors.New("it is not a URL")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("its scheme must be http or https")
	case u.Hostname() == "":
		return nil, errors.New("it names no host")
	case u.Port() != "" && !validPort(u.Port()):
		return nil, errors.New("its port must be from 1 to 65535")
	}
	u.Fragment, u.RawPath = "", ""
	u.Path = strings.TrimRight(u.Path, "/")
	return u, nil
}

func validPort(text string) bool {
	port, err := strconv.Atoi(text)
	return err == nil && port >= 1 && port <= math.MaxUint16
}

// hidden stands for what may be a secret.
const hidden = "REDACTED"

// publicSegment matches the parts of a path that APIs are known to have. Some gateways take a key in the
// path, and nothing else tells one from a name.
var publicSegment = regexp.MustCompile(`^(|v\d{1,2}((alpha|beta)\d?)?|api|openai|anthropic|deployments|inference|` +
	`chat|completions|responses|messages|generate|models|metrics|prometheus|prefill|decode|router|workers?)$`)

// Public is the part of a URL that may be shown and stored.
func Public(u *url.URL) string {
	segments := strings.Split(u.Path, "/")
	for i, segment := range segments {
		if !publicSegment.MatchString(segment) {
			segments[i] = hidden
		}
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.Join(segments, "/")}).String()
}

// PublicText is Public for an address as it was typed.
func PublicText(raw string) string {
	u, err := ParseAddress(raw)
	switch {
	case err != nil:
		return hidden
	case !strings.HasPrefix(strings.ToLower(strings.TrimSpace(raw)), u.Scheme+"://"):
		return strings.TrimPrefix(Public(u), u.Scheme+"://")
	}
	return Public(u)
}
