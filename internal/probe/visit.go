package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/warn"
)

const (
	// visitTimeout bounds all the visits together. Workers often lie in a network that drops what is sent from here.
	visitTimeout = 2 * time.Second
	// mostVisits of a side's workers are tried, in turn. They are taken to be alike, so one answer is enough.
	mostVisits = 2
)

// side is the workers of one role, and what is known of their settings.
type side struct {
	role     string
	settings *servers.Settings
	problem  error // why no worker told them
}

// visitWorkers asks a worker of each side for the settings that the router did not relay.
func (q *inquiry) visitWorkers() {
	if q.fleet == nil {
		return
	}
	var sides []*side
	first := q.fleet.firstRole()
	if !q.relayed {
		sides = append(sides, &side{role: first, settings: &q.settings})
	}
	if first == servers.Prefill {
		q.decoder = q.fleet.listedSettings(servers.Decode, q.settings.Server)
		sides = append(sides, &side{role: servers.Decode, settings: &q.decoder})
	}

	ctx, cancel := context.WithTimeout(q.ctx, visitTimeout)
	defer cancel()
	var visits sync.WaitGroup
	for _, s := range sides {
		visits.Go(func() { q.visitSide(ctx, s) })
	}
	visits.Wait()
	for _, s := range sides {
		if s.problem != nil {
			q.warn(warn.WorkerUnreachable.Newf("the router's %s workers did not tell their settings (%s), so only "+
				"those that it lists are known; give fit or plan the rest with --launch or --set",
				s.role, q.server.Clean(s.problem.Error())))
		}
	}
}

func (q *inquiry) visitSide(ctx context.Context, s *side) {
	paths := s.settings.Profile().Marks.InfoPaths
	if len(paths) == 0 { // an engine that has no such page, or that the router does not name
		return
	}
	roots := q.fleet.roots(s.role)
	for _, root := range roots[:min(len(roots), mostVisits)] {
		var settings servers.Settings
		if settings, s.problem = q.visit(ctx, root, paths, s.role); s.problem == nil {
			*s.settings = settings
			return
		}
	}
}

// roots are the HTTP addresses of the healthy workers in a role.
func (f *fleet) roots(role string) (roots []*url.URL) {
	for _, w := range f.workers {
		u, err := url.Parse(w.address)
		if err != nil || !w.healthy || w.role != role {
			continue
		}
		root := &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(u.Path, "/")}
		isHTTP := (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.Port() != "0"
		if isHTTP && !slices.ContainsFunc(roots, func(seen *url.URL) bool { return *seen == *root }) {
			roots = append(roots, root)
		}
	}
	return roots
}

// Worker is one server behind a router.
type Worker struct {
	Root *url.URL
	Role string
}

// Workers lists the workers of a router that serve a model, and that may be read from here without
// credentials. Their addresses are not to be stored.
func Workers(ctx context.Context, server *remote.Server, model string) (workers []Worker) {
	q := &inquiry{ctx: ctx, server: server, pages: map[string]gjson.Result{}, facts: Facts{Model: model}}
	if q.askForWorkers(); q.fleet == nil {
		return nil
	}
	for _, role := range []string{servers.Colocated, servers.Prefill, servers.Decode} {
		for _, root := range q.fleet.roots(role) {
			if meansTheSameHere(root.Hostname(), q.server.URL("").Hostname()) {
				workers = append(workers, Worker{root, role})
			}
		}
	}
	return workers
}

// visit reads one worker's account of itself. Its errors hold no address, as they are stored.
func (q *inquiry) visit(ctx context.Context, root *url.URL, paths []string, role string) (servers.Settings, error) {
	if !meansTheSameHere(root.Hostname(), q.server.URL("").Hostname()) {
		return servers.Settings{}, errors.New("their addresses hold only on the router's own machine or link")
	}
	problem := errors.New("they have no page of settings")
	for _, path := range paths {
		page := *root
		page.Path += path
		status, body, err := q.server.GetAnonymously(ctx, &page)
		if err != nil {
			return servers.Settings{}, noAnswer(err)
		}
		if status == http.StatusUnauthorized || status == http.StatusForbidden {
			return servers.Settings{}, fmt.Errorf("they answer %d, and the key is sent only to --url", status)
		}
		settings, ok := servers.ReadInfo(body)
		if status != http.StatusOK || !ok {
			continue
		}
		if q.isWorker(settings, role) {
			return settings, nil
		}
		problem = errors.New("another server answers at their address")
	}
	return servers.Settings{}, problem
}

// isWorker reports whether a server may be the one that the router meant. A private address can lead elsewhere here.
func (q *inquiry) isWorker(settings servers.Settings, role string) bool {
	listed := q.fleet.listedSettings(role, settings.Server)
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	return agree(settings.Role, role) && agree(settings.ServedModel, listed.ServedModel)
}

// meansTheSameHere reports whether a worker's host is the same machine for us as for its router. A loopback
// address is only if the router is here too. A link-local one never is, and clouds keep their secrets there.
func meansTheSameHere(worker, router string) bool {
	address, _ := netip.ParseAddr(worker)
	return !address.Unmap().IsLinkLocalUnicast() && (!isThisMachine(worker) || isThisMachine(router))
}

func isThisMachine(host string) bool {
	address, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || address.Unmap().IsLoopback() || address.IsUnspecified()
}

// noAnswer keeps of a network error only what names no host.
func noAnswer(err error) error {
	var errno syscall.Errno
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer within %v", visitTimeout)
	case errors.As(err, new(*net.DNSError)):
		return errors.New("their names are not known here")
	case errors.As(err, &errno):
		return errno
	}
	return errors.New("no connection could be made")
}
