package monitor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// A watch takes about so many scrapes, though no closer together than a server should have to bear.
	watchScrapes                 = 300
	fastestScrape, slowestScrape = time.Second, 15 * time.Second
	scrapesAtOnce                = 32
	placeLabel                   = "instance"
)

// watched is one server whose pages are read.
type watched struct {
	*Target // that it is, or stands behind
	root    *url.URL
	role    string
	get     func(context.Context, *url.URL) (int, string, error)
	page    *history.Page

	// The latest scrape. A page that did not come is empty.
	at             time.Duration
	metrics, loads string

	hasMetrics, hasLoads bool
}

// Watch scrapes live servers, and the workers of routers, for so long.
func Watch(
	ctx context.Context, targets []*Target, into *history.Collector, length time.Duration, progress func(string),
) ([]record.Warning, error) {
	into.PlacedBy = placeLabel
	all := watchedOf(targets, into)
	every := min(max(length/watchScrapes, fastestScrape), slowestScrape, length)
	began := time.Now()
	var warnings []record.Warning
	for scrape := 0; ; scrape++ {
		scrapeAll(ctx, all, into)
		if err := cmp.Or(ctx.Err(), into.Err()); err != nil {
			return nil, err
		}
		if scrape == 0 {
			var err error
			if warnings, err = judgeFirstScrape(targets, all); err != nil {
				return nil, err
			}
		}
		watchedFor := time.Since(began)
		if watchedFor >= length && scrape > 0 {
			return warnings, nil
		}
		progress(fmt.Sprintf("watched for %v of %v", watchedFor.Round(time.Second), length))
		select {
		case <-ctx.Done():
		case <-time.After(min(every-watchedFor%every, length-watchedFor)):
		}
	}
}

func watchedOf(targets []*Target, into *history.Collector) (all []*watched) {
	seen := map[string]bool{}
	add := func(w *watched) {
		if !seen[w.place()] {
			seen[w.place()], w.page = true, into.NewPage(history.Labels{placeLabel: w.place()})
			all = append(all, w)
		}
	}
	for _, t := range targets {
		if !t.Facts.Server.Router { // a router may relay the pages of any one worker
			add(&watched{Target: t, root: t.server.URL(""), role: t.Facts.Server.Mode, get: t.server.Get})
		}
	}
	for _, t := range targets {
		for _, worker := range t.workers {
			add(&watched{Target: t, root: worker.Root, role: worker.Role, get: t.server.GetAnonymously})
		}
	}
	return all
}

func (w *watched) place() string { return w.root.Host + w.root.Path }

func scrapeAll(ctx context.Context, all []*watched, into *history.Collector) {
	var scrapes errgroup.Group
	scrapes.SetLimit(scrapesAtOnce)
	for _, w := range all {
		scrapes.Go(func() error {
			w.metrics = w.read(ctx, probe.MetricsPath)
			w.at = history.Moment(time.Now())
			w.loads = w.read(ctx, w.Facts.Engine().Monitoring.LoadsPath)
			return nil
		})
	}
	_ = scrapes.Wait() // a scrape that fails leaves a gap
	for _, w := range all {
		for line := range bytes.Lines([]byte(w.metrics)) {
			_ = w.page.Line(line, w.at, history.Always) // so does a line
		}
		w.hasMetrics = w.page.Known > 0
		w.collectLoads(into)
	}
}

func (w *watched) read(ctx context.Context, path string) string {
	if path == "" {
		return ""
	}
	page := *w.root
	page.Path += path
	status, body, err := w.get(ctx, &page)
	if status == http.StatusTemporaryRedirect { // a page that is mounted, and not routed, ends in a slash
		page.Path += "/"
		status, body, err = w.get(ctx, &page)
	}
	if err != nil || status != http.StatusOK {
		return ""
	}
	return body
}

func (w *watched) collectLoads(into *history.Collector) {
	engine := w.Facts.Engine()
	for rank, load := range gjson.Get(w.loads, "loads").Array() {
		labels := history.Labels{placeLabel: w.place(), "dp_rank": fmt.Sprint(rank), "engine_type": w.role}
		for path, quantity := range engine.Monitoring.Loads {
			if field := load.Get(path); field.Type == gjson.Number {
				into.Reading(engine, quantity, labels).Add(w.at, field.Num)
				w.hasLoads = w.hasLoads || quantity == servers.Queued
			}
		}
	}
}

// judgeFirstScrape ends a watch at once that could show nothing, or only a part of a router's traffic.
func judgeFirstScrape(targets []*Target, all []*watched) (warnings []record.Warning, _ error) {
	for _, t := range targets {
		if t.Facts.Server.Router && len(t.workers) == 0 && len(all) == 0 {
			return nil, history.Mendable(fmt.Errorf("%s is a router whose workers cannot be read from here: "+
				"give the workers' URLs too, or that of a Prometheus that scrapes them", t.name))
		}
	}
	for _, w := range all {
		name := w.name
		if w.Facts.Server.Router {
			name = fmt.Sprintf("the worker %s of %s", w.server.Clean(w.place()), w.name)
		}
		switch {
		case !w.hasMetrics && !w.hasLoads:
			return nil, history.Mendable(fmt.Errorf("%s shows no metrics at %s: %s. If that page needs a key or lies "+
				"in another network, give the URL of a Prometheus that scrapes it",
				name, probe.MetricsPath, servers.MetricsHint()))
		case !w.hasMetrics && warnings == nil:
			warnings = append(warnings, warn.NoMetrics.Newf("%s shows its load but no metrics, so no TTFT was "+
				"measured and nothing checks the fit: %s", name, servers.MetricsHint()))
		}
	}
	return warnings, nil
}
