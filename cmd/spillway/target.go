package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// target holds the flags that say which server to load, for every command that loads one.
type target struct {
	url                        string
	api, model, keyEnv, caCert string
	headers, body, metrics     []string
	tokenIDs, skipPreflight    bool
	scrapeEvery, stall, budget time.Duration
}

// addTargetFlags declares --url and the flags that go with it.
func addTargetFlags(cmd *cobra.Command) *target {
	t, f := &target{}, cmd.Flags()
	f.StringVar(&t.url, "url", "", "the server's `URL`, with or without a scheme or /v1")
	f.StringVar(&t.api, "api", string(loadgen.Chat), "the `API` to load: chat, completions or sglang")
	f.StringVar(&t.model, "model", "", "the model's `NAME` (default the first that the server lists)")
	f.BoolVar(&t.tokenIDs, "token-ids", false, "send token ids, not words (completions and sglang)")
	f.StringVar(&t.keyEnv, "api-key-env", "", "the `VARIABLE` that holds the API key (default SPILLWAY_API_KEY, then OPENAI_API_KEY)")
	f.StringArrayVarP(&t.headers, "header", "H", nil, "an extra header, as `'NAME: VALUE'`; repeatable")
	f.StringArrayVar(&t.body, "body", nil, "an extra body field, as `KEY=JSON`; null removes one; repeatable")
	f.StringVar(&t.caCert, "ca-cert", "", "a PEM `FILE` of certificates to trust")
	f.StringArrayVar(&t.metrics, "metrics", nil, "a Prometheus `URL` to scrape; repeatable (default the server's /metrics)")
	f.DurationVar(&t.scrapeEvery, "scrape-every", loadgen.DefaultScrapeEvery, "time between scrapes; 0 for none")
	f.DurationVar(&t.stall, "stall-timeout", loadgen.DefaultStallTimeout, "stop when no open request has had a token for this long")
	f.BoolVar(&t.skipPreflight, "skip-preflight", false, "leave out the two small requests that check the API and token counts")
	apis := []string{string(loadgen.Chat), string(loadgen.Completions), string(loadgen.SGLang)}
	_ = cmd.RegisterFlagCompletionFunc("api", cobra.FixedCompletions(apis, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return t
}

// addCalibrationFlags declares the target's flags and --budget.
func addCalibrationFlags(cmd *cobra.Command) *target {
	t := addTargetFlags(cmd)
	cmd.Flags().DurationVar(&t.budget, "budget", loadgen.DefaultBudget, "about how long to load the server at --url")
	return t
}

// config turns the flags into a Config. Its errors quote no value, as any may be a secret.
func (t *target) config() (loadgen.Config, error) {
	cfg := loadgen.Config{
		URL: t.url, API: loadgen.API(t.api), Model: t.model, TokenIDs: t.tokenIDs, CAFile: t.caCert,
		MetricsURLs: t.metrics, ScrapeEvery: t.scrapeEvery, StallTimeout: t.stall, SkipPreflight: t.skipPreflight,
		Header: http.Header{}, Body: map[string]json.RawMessage{},
	}
	if t.scrapeEvery == 0 {
		cfg.ScrapeEvery = -1
	}
	variables := []string{"SPILLWAY_API_KEY", "OPENAI_API_KEY"}
	if t.keyEnv != "" {
		variables = []string{t.keyEnv}
	}
	for _, name := range variables {
		if cfg.APIKey = strings.TrimSpace(os.Getenv(name)); cfg.APIKey != "" {
			break
		}
	}
	if t.keyEnv != "" && cfg.APIKey == "" {
		return cfg, badInput(errors.New("--api-key-env: that variable is not set; give the variable's name, not the key"))
	}
	for i, header := range t.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return cfg, badInput(fmt.Errorf("--header number %d has no colon: write 'Name: value'", i+1))
		}
		cfg.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	for i, field := range t.body {
		if strings.HasPrefix(field, "{") && json.Unmarshal([]byte(field), &cfg.Body) == nil {
			continue
		}
		key, value, ok := strings.Cut(field, "=")
		if !ok || key == "" || strings.HasPrefix(key, "{") {
			return cfg, badInput(fmt.Errorf("--body number %d: write KEY=JSON, such as temperature=0, or one JSON object", i+1))
		}
		cfg.Body[key] = json.RawMessage(value)
		if !json.Valid(cfg.Body[key]) && strings.IndexAny(value, `{["`) != 0 {
			cfg.Body[key], _ = json.Marshal(value) // a bare word is a string, which always marshals
		}
	}
	return cfg, nil
}

// calibrate puts the calibration load on the target, covering the lengths of s if that is not nil.
func (a *app) calibrate(ctx context.Context, t *target, s *scenarios.Scenario) ([]*record.Run, error) {
	cfg, err := t.config()
	if err != nil {
		return nil, err
	}
	defer a.showProgress(&cfg)()
	runs, err := loadgen.Calibrate(ctx, cfg, loadgen.Budget{Time: t.budget, Scenario: s})
	for _, run := range runs {
		run.Command = a.commandLine()
	}
	return runs, loadError(err)
}

// showProgress gives cfg a progress line, and returns what clears it.
func (a *app) showProgress(cfg *loadgen.Config) (done func()) {
	line := a.progress()
	cfg.Progress = func(p loadgen.Progress) {
		clock := p.Elapsed.Abs().Round(time.Second)
		if p.Elapsed < 0 {
			line.Update("starting in %v", clock)
			return
		}
		text := fmt.Sprintf("sent %d  in flight %d  ok %d  rejected %d", p.Sent, p.InFlight, p.OK, p.Rejected)
		if p.Abandoned+p.Failed > 0 {
			text += fmt.Sprintf("  abandoned %d  failed %d", p.Abandoned, p.Failed)
		}
		if p.TTFT > 0 {
			text += "  last TTFT " + units.Duration(p.TTFT)
		}
		if p.Phase != "" {
			text = p.Phase + "  " + text
		}
		line.Update("%v  %s", clock, text)
	}
	return line.Done
}

// loadError gives the user's own mistakes their exit code.
func loadError(err error) error {
	if errors.As(err, new(*loadgen.InputError)) {
		return badInput(err)
	}
	return err
}
