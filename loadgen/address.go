package loadgen

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

var apiPaths = map[API]string{Chat: "/v1/chat/completions", Completions: "/v1/completions", SGLang: "/generate"}

// parseAddress reads a URL that may lack its scheme. Its errors do not quote
// the URL, which may hold a password.
func parseAddress(raw string) (*url.URL, error) {
	raw = strings.TrimSpace(raw)
	if !strings.Contains(strings.SplitN(raw, "?", 2)[0], "://") {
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
	}
	if port, err := strconv.Atoi(u.Port()); u.Port() != "" && (err != nil || port < 1 || port > 65535) {
		return nil, errors.New("its port must be from 1 to 65535")
	}
	u.Fragment, u.RawPath = "", ""
	u.Path = strings.TrimRight(u.Path, "/")
	return u, nil
}

// parseBase returns the server's root: what is left without /v1 or an endpoint's path.
func parseBase(raw string) (*url.URL, error) {
	u, err := parseAddress(raw)
	if err != nil {
		return nil, inputErrorf("--url: %v; write it like http://127.0.0.1:30000", err)
	}
	for _, suffix := range []string{apiPaths[Chat], apiPaths[Completions], apiPaths[SGLang], "/v1/models", "/v1"} {
		if root, ok := strings.CutSuffix(u.Path, suffix); ok {
			u.Path = root
			break
		}
	}
	return u, nil
}

func below(base *url.URL, path string) *url.URL {
	u := *base
	u.Path += path
	return &u
}

// public is the part of a URL that may be shown and stored.
func public(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
