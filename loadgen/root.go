package loadgen

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/loadgen/internal/codec"
)

const apiVersion = "/v1"

// rootKind says what lies between a server's root and an endpoint such as /chat/completions.
type rootKind int

const (
	versioned   rootKind = iota // /v1
	unversioned                 // nothing: the root is an API's base, such as /v1beta/openai
	eitherKind                  // the URL has a path that may be such a base, or a proxy's prefix
	settled                     // by a trial request
)

// parseRoot returns what is left of a server's URL without /v1 or an endpoint's path.
func parseRoot(raw string) (*url.URL, rootKind, error) {
	u, err := remote.ParseAddress(raw)
	if err != nil {
		return nil, 0, inputErrorf("--url: %v; write it like http://127.0.0.1:30000", err)
	}
	endings := []string{probe.ModelsPath, apiVersion}
	for _, api := range codec.All() {
		endings = append(endings, api.Layout().Path)
	}
	for _, ending := range endings {
		var found bool
		if u.Path, found = strings.CutSuffix(u.Path, ending); found {
			return u, versioned, nil
		}
		if bare := strings.TrimPrefix(ending, apiVersion); bare != "" && strings.HasSuffix(u.Path, bare) {
			u.Path = strings.TrimSuffix(u.Path, bare)
			return u, unversioned, nil
		}
	}
	if u.Path == "" {
		return u, versioned, nil
	}
	return u, eitherKind, nil
}

// findRoot settles the kind of root by where the server lists its models, if it does.
func (c *client) findRoot(ctx context.Context) {
	for _, kind := range []rootKind{versioned, unversioned} {
		if c.root != eitherKind {
			return
		}
		server := c.server.Unversioned(kind == unversioned)
		status, page, _ := server.Get(ctx, server.URL(probe.ModelsPath))
		if status == 0 {
			return // the probe will say why
		}
		if status == http.StatusOK && gjson.Get(page, "data").IsArray() {
			c.root, c.server = kind, server
		}
	}
}
