package main

import (
	"cmp"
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
)

// neverScrape is how a loadgen.Config says so, since 0 means the default there.
const neverScrape = -1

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
	t := new(target)
	flags := cmd.Flags()
	flags.StringVar(&t.url, "url", "", "the server's `URL`, with or without a scheme or /v1")
	flags.StringVar(&t.api, "api", string(loadgen.Chat),
		"the `API` to load: chat, completions, sglang, responses or anthropic")
	flags.StringVar(&t.model, "model", "", "the model's `NAME` (default the first that the server lists)")
	flags.BoolVar(&t.tokenIDs, "token-ids", false, "send token ids, not words (completions and sglang)")
	flags.StringVar(&t.keyEnv, "api-key-env", "",
		"the `VARIABLE` that holds the API key (default SPILLWAY_API_KEY, then OPENAI_API_KEY)")
	flags.StringArrayVarP(&t.headers, "header", "H", nil, "an extra header, as `'NAME: VALUE'`; repeatable")
	flags.StringArrayVar(&t.body, "body", nil,
		"an extra body field, as `KEY=JSON`; null removes one, stream=false gets whole replies; repeatable")
	flags.StringVar(&t.caCert, "ca-cert", "", "a PEM `FILE` of certificates to trust")
	flags.StringArrayVar(&t.metrics, "metrics", nil,
		"a Prometheus `URL` to scrape; repeatable (default the server's /metrics)")
	flags.DurationVar(&t.scrapeEvery, "scrape-every", loadgen.DefaultScrapeEvery, "time between scrapes; 0 for none")
	flags.DurationVar(&t.stall, "stall-timeout", loadgen.DefaultStallTimeout,
		"stop when no open request has had a token for this long")
	flags.BoolVar(&t.skipPreflight, "skip-preflight", false,
		"leave out the two small requests that check the API and token counts")

	apis := []string{
		string(loadgen.Chat), string(loadgen.Completions), string(loadgen.SGLang),
		string(loadgen.Responses), string(loadgen.Anthropic),
	}
	completeAPI := cobra.FixedCompletions(apis, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("api", completeAPI) // fails only for an unknown flag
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
	key, keyErr := apiKey(t.keyEnv)
	header, headerErr := parseHeaders(t.headers)
	body, bodyErr := parseBody(t.body)
	cfg := loadgen.Config{
		URL:           t.url,
		API:           loadgen.API(t.api),
		Model:         t.model,
		TokenIDs:      t.tokenIDs,
		APIKey:        key,
		Header:        header,
		Body:          body,
		CAFile:        t.caCert,
		MetricsURLs:   t.metrics,
		ScrapeEvery:   cmp.Or(t.scrapeEvery, neverScrape),
		StallTimeout:  t.stall,
		SkipPreflight: t.skipPreflight,
	}
	return cfg, badInput(errors.Join(keyErr, headerErr, bodyErr))
}

// apiKey reads the variable that --api-key-env names, or else the usual ones, which may be unset.
func apiKey(variable string) (string, error) {
	read := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	if variable == "" {
		return cmp.Or(read("SPILLWAY_API_KEY"), read("OPENAI_API_KEY")), nil
	}
	if read(variable) == "" {
		return "", errors.New("--api-key-env: that variable is not set; give the variable's name, not the key")
	}
	return read(variable), nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, hasColon := strings.Cut(line, ":")
		if !hasColon {
			return nil, fmt.Errorf("--header number %d has no colon: write 'Name: value'", i+1)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}

// parseBody joins fields that are each KEY=JSON or a JSON object.
func parseBody(fields []string) (map[string]json.RawMessage, error) {
	body := map[string]json.RawMessage{}
	for i, field := range fields {
		isObject := strings.HasPrefix(field, "{")
		if isObject && json.Unmarshal([]byte(field), &body) == nil {
			continue
		}
		key, value, hasValue := strings.Cut(field, "=")
		if isObject || key == "" || !hasValue {
			return nil, fmt.Errorf("--body number %d: write KEY=JSON, such as temperature=0, or one JSON object", i+1)
		}
		body[key] = quoteBareWord(value)
	}
	return body, nil
}

// quoteBareWord makes a string of a value that is no JSON. One that only fails to be JSON is left
// for Config.Check to refuse.
func quoteBareWord(value string) json.RawMessage {
	meantAsJSON := strings.IndexAny(value, `{["`) == 0
	if meantAsJSON || json.Valid([]byte(value)) {
		return json.RawMessage(value)
	}
	quoted, _ := json.Marshal(value) // a string always marshals
	return quoted
}

// showProgress gives cfg a progress line, and returns what clears it.
func (a *app) showProgress(cfg *loadgen.Config) (done func()) {
	line := a.progress()
	cfg.Progress = func(p loadgen.Progress) { line.Update("%s", progressText(p)) }
	return line.Done
}

func progressText(p loadgen.Progress) string {
	clock := p.Elapsed.Abs().Round(time.Second)
	if p.Elapsed < 0 {
		return fmt.Sprintf("starting in %v", clock)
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
	return fmt.Sprintf("%v  %s", clock, text)
}

// loadError gives the user's own mistakes their exit code.
func loadError(err error) error {
	if errors.As(err, new(*loadgen.InputError)) {
		return badInput(err)
	}
	return err
}
