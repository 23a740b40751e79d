package loadgen

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	preflightTimeout = 30 * time.Second
	// preflightWords is above the largest cache page, so that the second request can hit.
	preflightWords = 288
	fewWords       = 16
)

// optionalFields are sent by default, though strict servers refuse them.
var optionalFields = []string{"ignore_eos", "stream_options"}

// prepare learns what the load needs to know of the server. Shards pass one
// salt, so that they measure the same text and correct their prompts alike.
func (c *client) prepare(ctx context.Context, salt uint64) error {
	if c.Progress != nil {
		c.Progress(Progress{Phase: "checking the server"})
	}
	if err := c.probe(ctx); err != nil || c.SkipPreflight {
		return err
	}
	words := preflightWords
	if limit := c.server.ContextTokens; limit > 0 {
		words = max(min(words, limit/4), 1)
	}
	for {
		first, second := c.sendPair(ctx, salt, words)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case second.outcome == record.OK:
			c.learn(words, first, second)
			return nil
		case second.reason != record.ReasonBadRequest:
			return c.tolerate(second)
		case c.dropRefusedField(second.message):
		case words > fewWords && (second.code == http.StatusBadRequest || second.code == http.StatusRequestEntityTooLarge):
			words = fewWords // it may have a small context that it does not tell of
		default:
			return c.refusal(second)
		}
	}
}

// sendPair sends a prompt and then the same with as much again. If the first
// fails, it stands for both.
func (c *client) sendPair(ctx context.Context, salt uint64, words int) (first, second reply) {
	limit := min(preflightTimeout, c.StallTimeout)
	if !c.StartAt.IsZero() {
		limit = min(limit, max(time.Until(c.StartAt), lateStart))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoFirstToken)
	defer cancel()
	write := c.prompter(salts{^salt, ^salt})
	send := func(prompt ...scenarios.Segment) (r reply) {
		c.exchange(ctx, call{
			prompt:    func(dst []byte) []byte { return write(dst, prompt) },
			maxTokens: shortOutput,
			token:     func(bool) {},
			done:      func(got *reply) { r = *got },
		})
		return r
	}
	head, tail := scenarios.Segment{ID: 1, Tokens: words}, scenarios.Segment{ID: 2, Tokens: words}
	if first = send(head); first.outcome != record.OK {
		return first, first
	}
	return first, send(head, tail)
}

func (c *client) learn(words int, first, second reply) {
	c.reportsCache = c.reportsCache || second.cached >= 0
	ratio := float64(second.prompt-first.prompt) / float64(words)
	if first.prompt <= 0 || ratio < 0.25 || ratio > 16 { // no counts, or made-up ones
		return
	}
	if math.Abs(ratio-1) < 0.01 {
		ratio = 1 // one odd word would otherwise be magnified over a long prompt
	}
	c.tokensPerWord, c.overhead = ratio, max(first.prompt-int(math.Round(ratio*float64(words))), 0)
}

// tolerate goes on after a reply that shows a bad server, which is what a run is there to record.
func (c *client) tolerate(r reply) error {
	if r.status == 0 && r.outcome == record.Failed {
		return c.unreachable(errors.New(r.message))
	}
	if r.outcome == record.Abandoned {
		r.message = "no answer in time"
	}
	c.warn(warnPreflight, "a trial request to %s was not served (%s), so prompt lengths are not corrected for the template", public(c.endpoint), r.message)
	return nil
}

func (c *client) dropRefusedField(message string) bool {
	for _, name := range optionalFields {
		if _, given := c.Body[name]; given || c.API == SGLang || !strings.Contains(message, name) {
			continue
		}
		cfg := c.Config
		cfg.Body = map[string]json.RawMessage{name: []byte("null")}
		maps.Copy(cfg.Body, c.Body)
		if form, err := newForm(cfg); err == nil {
			c.Config, c.form = cfg, form
			c.warn("field_dropped", "the server refuses the field %s, so it was left out", name)
			return true
		}
	}
	return false
}

// refusal explains a status that every request of the run would get.
func (c *client) refusal(r reply) error {
	hint := "check --model, --api and --body"
	switch {
	case r.code == http.StatusUnauthorized || r.code == http.StatusForbidden:
		hint = "put the right key in SPILLWAY_API_KEY, or name its variable with --api-key-env"
	case r.code < http.StatusBadRequest:
		hint = "no redirect is followed, so give the final address as --url"
	case len(c.models) > 0 && c.API != SGLang && !slices.Contains(c.models, c.Model):
		hint = "--model must be one of: " + c.clean(strings.Join(c.models, ", "))
	case r.code == http.StatusNotFound || r.code == http.StatusMethodNotAllowed:
		hint = "check the path of --url, or try another --api (chat, completions, sglang)"
	case c.TokenIDs:
		hint = "try without --token-ids; SGLang's router takes them only with --api sglang"
	case c.Model == "" && c.API != SGLang:
		hint = "the server lists no model, so name one with --model, and check --body"
	}
	return inputErrorf("%s answered a trial request with %d (%s): %s", public(c.endpoint), r.code, r.message, hint)
}
