package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/probe/monitor"
	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	defaultRange = 24 * time.Hour
	defaultWatch = 10 * time.Minute
	longestWatch = 24 * time.Hour
)

// sourceFlags say what to read of observe's sources, and how to reach those that are URLs.
type sourceFlags struct {
	from, to, watch string
	matches         []string
	keyEnv, caCert  string
	headers         []string
}

func (f *sourceFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "",
		"start at `T`: RFC 3339, or an age such as 24h (default all of a file, and 24h of a Prometheus)")
	flags.StringVar(&f.to, "to", "", "end at `T` (default now)")
	flags.StringArrayVar(&f.matches, "match", nil,
		"keep only series with `LABEL=VALUE`; model=NAME works in a log too (repeatable)")
	flags.StringVar(&f.watch, "for", "", "watch a live server for this `TIME` (default 10m, if it is the only source)")
	flags.StringVar(&f.keyEnv, "api-key-env", "", "the `VARIABLE` that holds a bearer token (default SPILLWAY_API_KEY)")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "an extra header, as `'NAME: VALUE'`; repeatable")
	flags.StringVar(&f.caCert, "ca-cert", "", "a PEM `FILE` of certificates to trust")
}

// reading is observe's sources being read.
type reading struct {
	*observe.Sources
	from, to time.Time
	watch    time.Duration
	match    history.Match
	progress func(string)

	files            int
	histories, lives []*monitor.Target
}

// read takes the files first, since a log says which range of a Prometheus goes with it.
func (f *sourceFlags) read(ctx context.Context, args []string, progress func(string)) (*observe.Sources, error) {
	r, err := f.parse(time.Now())
	if err != nil {
		return nil, badInput(err)
	}
	r.Sources, r.progress = observe.NewSources(r.from, r.to, r.match, progress), progress
	for _, arg := range args {
		if !isAddress(arg) {
			r.files++
			if err := r.Read(ctx, arg); err != nil {
				return nil, badInput(err)
			}
			continue
		}
		target, err := f.open(ctx, arg, r.match.Model())
		if err != nil {
			return nil, sourceError(err)
		}
		defer target.Close()
		if target.IsPrometheus {
			r.histories = append(r.histories, target)
		} else {
			r.lives = append(r.lives, target)
		}
	}
	if err := r.fetch(ctx); err != nil {
		return nil, sourceError(err)
	}
	return r.Sources, sourceError(r.watchServers(ctx))
}

func sourceError(err error) error {
	if history.IsMendable(err) {
		return badInput(err)
	}
	return err
}

var hostAndPort = regexp.MustCompile(`^[^/\\]+:\d+(/|$)`)

// isAddress reports whether a source is a URL, which may lack its scheme if it has a port.
func isAddress(source string) bool {
	if strings.Contains(source, "://") {
		return true
	}
	_, err := os.Stat(source)
	return err != nil && hostAndPort.MatchString(source)
}

func (f *sourceFlags) parse(now time.Time) (*reading, error) {
	r := &reading{}
	var fromErr, toErr, matchErr, watchErr error
	r.from, fromErr = parseWhen("--from", f.from, now)
	r.to, toErr = parseWhen("--to", f.to, now)
	r.match, matchErr = history.ParseMatch(f.matches)
	if f.watch != "" {
		r.watch, watchErr = units.ParseDuration(f.watch)
		if watchErr != nil || r.watch < time.Second || r.watch > longestWatch {
			watchErr = fmt.Errorf("--for %s: give a time from 1s to 24h, such as 10m", units.Quote(f.watch))
		}
	}
	if fromErr == nil && !r.from.IsZero() && !r.from.Before(cmp.Or(r.to, now)) {
		fromErr = errors.New("--from is not before --to, so the range is empty: an age counts back from now, " +
			"as in --from 48h --to 24h")
	}
	return r, errors.Join(fromErr, toErr, matchErr, watchErr)
}

// parseWhen returns the zero time for an empty text.
func parseWhen(flag, text string, now time.Time) (time.Time, error) {
	const firstYear, lastYear = 1990, 2100
	if text == "" {
		return time.Time{}, nil
	}
	when, err := time.Parse(time.RFC3339, text)
	if age, notAge := units.ParseDuration(text); notAge == nil && age >= 0 {
		when, err = now.Add(-age), nil
	}
	if err != nil || when.Year() < firstYear || when.Year() > lastYear {
		return time.Time{}, fmt.Errorf("%s %s: give a time with its zone, such as 2025-03-31T14:00:00Z, "+
			"or an age, such as 24h or 7d", flag, units.Quote(text))
	}
	return when, nil
}

func (f *sourceFlags) open(ctx context.Context, address, model string) (*monitor.Target, error) {
	root, rootErr := remote.ParseAddress(address)
	if rootErr != nil {
		rootErr = fmt.Errorf("a source is no file, and cannot be used as a URL: %w", rootErr)
	}
	header, headerErr := parseHeaders(f.headers)
	// OPENAI_API_KEY is not for a Prometheus to see.
	key, keyErr := strings.TrimSpace(os.Getenv("SPILLWAY_API_KEY")), error(nil)
	if f.keyEnv != "" {
		key, keyErr = apiKey(f.keyEnv)
	}
	if err := errors.Join(rootErr, headerErr, keyErr); err != nil {
		return nil, badInput(err)
	}
	return monitor.Open(ctx, remote.Access{Root: root, APIKey: key, Header: header, CAFile: f.caCert}, model)
}

// fetch reads the range that was asked for, or else that of the log, or else the last day.
func (r *reading) fetch(ctx context.Context) error {
	first, last, err := r.Logged()
	if err != nil {
		return badInput(err)
	}
	if len(r.histories) > 1 {
		return badInput(errors.New("give one Prometheus at a time, or one that federates the others"))
	}
	for _, target := range r.histories {
		const margin = time.Minute // takes in the scrapes on either side
		if !last.IsZero() {
			first, last = first.Add(-margin), last.Add(margin)
		}
		to := cmp.Or(r.to, last, time.Now()).Truncate(time.Millisecond)
		from := cmp.Or(r.from, first, to.Add(-defaultRange)).Truncate(time.Millisecond)
		span := history.Span{From: history.Moment(from), To: history.Moment(to)}
		if err := target.Fetch(ctx, r.Metrics(), r.match, span, r.progress); err != nil {
			return err
		}
	}
	return nil
}

// watchServers takes the live servers' settings. It watches them if asked to, or if there is nothing else.
func (r *reading) watchServers(ctx context.Context) error {
	for _, target := range r.lives {
		// A router speaks for its workers.
		if s := target.Facts.Server; r.Server == (record.Server{}) || s.Router {
			r.Server = s
		}
		r.Warnings = append(r.Warnings, target.Facts.Warnings...)
	}
	alone := r.files+len(r.histories) == 0
	switch {
	case r.watch == 0 && !alone:
		return nil
	case len(r.lives) == 0:
		return badInput(errors.New("--for watches a live server, and no source is one: use --from and --to"))
	case len(r.histories) > 0:
		return badInput(errors.New("--for would count the server a second time, beside Prometheus: leave it out"))
	case !r.to.IsZero() || alone && !r.from.IsZero():
		return badInput(errors.New("a live server has no history for --from and --to: watch it with --for, " +
			"or give the URL of a Prometheus"))
	}
	warnings, err := monitor.Watch(ctx, r.lives, r.Metrics(), cmp.Or(r.watch, defaultWatch), r.progress)
	r.Warnings = append(r.Warnings, warnings...)
	return err
}
