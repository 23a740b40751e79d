// Package monitor gathers a history of metrics over the network. It only reads, and sends no prompt.
//
// monitor.go finds out what answers at an address. prometheus.go plans the queries to a
// Prometheus and query.go sends them. watch.go scrapes live servers itself.
package monitor

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/remote"
)

// Target is an address that the user named.
type Target struct {
	// IsPrometheus is true of anything that answers its queries. Otherwise it is a server or a router.
	IsPrometheus bool
	// Facts are what a server said of itself.
	Facts probe.Facts

	server  *remote.Server
	workers []probe.Worker // of a router
	name    string         // fit to show
}

// Pages of a Prometheus, an API or a server that people paste in place of the root.
var pastedPages = []string{"/api/v1/query_range", "/api/v1/query", "/api/v1", "/graph", "/query", "/metrics", "/v1"}

// Open finds out what answers at access.Root. model may be empty.
func Open(ctx context.Context, access remote.Access, model string) (*Target, error) {
	root := *access.Root
	for _, page := range pastedPages {
		if rest, pasted := strings.CutSuffix(root.Path, page); pasted {
			root.Path, root.RawQuery = rest, ""
			break
		}
	}
	access.Root = &root
	server, err := remote.New(access)
	if err != nil {
		return nil, history.Mendable(err)
	}
	t := &Target{server: server, name: remote.Public(&root)}

	query := server.URL("/api/v1/query")
	query.RawQuery = strings.TrimPrefix(query.RawQuery+"&query=1", "&")
	status, body, err := server.Get(ctx, query)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case status == 0:
		return nil, fmt.Errorf("%s", strings.Replace(server.Unreachable(err).Error(), "--url", "the URL", 1))
	case status == http.StatusOK && gjson.Get(body, "data.resultType").Exists():
		t.IsPrometheus = true
		return t, nil
	}
	if t.Facts, err = probe.Ask(ctx, server, model); err != nil {
		return nil, err
	}
	if t.Facts.Server.Router {
		t.workers = probe.Workers(ctx, server, t.Facts.Model)
	}
	if f := &t.Facts; len(f.Models) > 0 || f.HasMetrics || f.Server.Router || f.Server.Engine != "" {
		return t, nil
	}
	return nil, t.unknown(status, body)
}

// Close ends its connections.
func (t *Target) Close() { t.server.CloseIdle() }

// unknown explains the reply of an address that is neither a Prometheus nor a server.
func (t *Target) unknown(status int, body string) error {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return t.refused(status, body)
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest:
		return fmt.Errorf("%s redirects (HTTP %d), as to a login page or to https, and credentials follow no "+
			"redirect: give the address that it leads to, or a token with --api-key-env", t.name, status)
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%s answers HTTP %d (%s): try again once it is ready", t.name, status, t.server.Clean(body))
	}
	return history.Mendable(fmt.Errorf("%s is neither a Prometheus nor a model server: it has no /api/v1/query, "+
		"/v1/models or /metrics of an engine. Check the port, and add any prefix, such as Mimir's /prometheus", t.name))
}

func (t *Target) refused(status int, body string) error {
	return fmt.Errorf("%s refused the credentials (HTTP %d: %s): give a bearer token with --api-key-env VARIABLE, "+
		"a user and password in the URL, or a tenant with -H 'X-Scope-OrgID: NAME'",
		t.name, status, t.server.Clean(body))
}
