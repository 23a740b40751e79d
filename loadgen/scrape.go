package loadgen

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// failedScrapeShare is tolerated, as an overloaded server drops a scrape now and then.
const failedScrapeShare = 0.1

// startScraping samples each target from the run's start. It returns what ends that and gives its warnings.
func (c *client) startScraping(
	ctx context.Context, start time.Time, keep func(record.Sample),
) (end func() []record.Warning) {
	ctx, cancel := context.WithCancel(ctx)
	targets := c.scrapeTargets()
	warnings := make([][]record.Warning, len(targets))
	var scrapers sync.WaitGroup
	for i, u := range targets {
		scrapers.Go(func() {
			select {
			case <-ctx.Done():
			case <-time.After(time.Until(start)):
				warnings[i] = c.watchMetrics(ctx, u, sourceName(targets, i), start, keep)
			}
		})
	}
	return func() []record.Warning {
		cancel()
		scrapers.Wait()
		return slices.Concat(warnings...)
	}
}

// sourceName numbers a target that differs from an earlier one only in what is not stored.
func sourceName(targets []*url.URL, i int) string {
	name := remote.Public(targets[i])
	if slices.ContainsFunc(targets[:i], func(u *url.URL) bool { return remote.Public(u) == name }) {
		return fmt.Sprintf("%s#%d", name, i+1)
	}
	return name
}

// scrapeTargets are the given pages, or else the server's own. One shard is enough to read that.
func (c *client) scrapeTargets() []*url.URL {
	switch {
	case c.ScrapeEvery < 0:
		return nil
	case len(c.metrics) == 0 && c.facts.HasMetrics && c.Shard == 0:
		return []*url.URL{c.server.URL(probe.MetricsPath)}
	default:
		return c.metrics
	}
}

// watchMetrics samples u until ctx ends, and returns a warning if that often failed.
func (c *client) watchMetrics(
	ctx context.Context, u *url.URL, source string, start time.Time, keep func(record.Sample),
) []record.Warning {
	ticker := time.NewTicker(c.ScrapeEvery)
	defer ticker.Stop()
	var tries, failures int
	var lastErr error
	for {
		metrics, err := probe.Scrape(ctx, c.server, u)
		if ctx.Err() != nil {
			break
		}
		tries++
		if err != nil {
			failures++
			lastErr = err
		} else {
			sample := metrics.Sample()
			sample.At, sample.Source = time.Since(start), source
			keep(sample)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	if float64(failures) <= failedScrapeShare*float64(tries) {
		return nil
	}
	return []record.Warning{warn.ScrapeFailed.Newf("%d of %d scrapes of %s failed (%s); the timings are not affected",
		failures, tries, source, c.server.Clean(remote.RootCause(lastErr)))}
}
