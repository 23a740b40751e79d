package loadgen

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen/internal/calibrate"
	"github.com/spillway-llm/spillway/loadgen/internal/exchange"
	"github.com/spillway-llm/spillway/loadgen/internal/reply"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// trialTimeout allows for a cold server that compiles its kernels on the first request.
	trialTimeout = 30 * time.Second
	// trialWords is above the largest cache page, so that the second request can hit.
	trialWords = 288
	// fewWords fit any context.
	fewWords = 16
	// trialPriority is not 0, which a server that refuses priorities may still take.
	trialPriority = 1

	// Tokens per word outside this range come from no tokenizer: the counts are made up.
	leastTokensPerWord = 0.25
	mostTokensPerWord  = 16
	// Within oddWordShare of one token a word, the difference is one odd word,
	// which would be magnified over a long prompt.
	oddWordShare = 0.01
)

// Probe asks a server about itself, and generates nothing. Only chosen fields
// are kept, because a server's account of its settings may hold secrets.
func Probe(ctx context.Context, cfg Config) (record.Server, []record.Warning, error) {
	c, err := newClient(cfg)
	if err != nil {
		return record.Server{}, nil, err
	}
	defer c.server.CloseIdle()
	c.findRoot(ctx)
	facts, err := probe.Ask(ctx, c.server, c.Model)
	return facts.Server, facts.Warnings, err
}

// prepare learns what the load needs to know of the server. Shards pass one
// salt, so that they measure the same text and correct their prompts alike.
func (c *client) prepare(ctx context.Context, salt uint64) (err error) {
	if c.Progress != nil {
		c.Progress(Progress{Phase: "checking the server"})
	}
	c.findRoot(ctx)
	if c.facts, err = probe.Ask(ctx, c.server, c.Model); err != nil {
		return err
	}
	c.warnings = append(c.warnings, c.facts.Warnings...)
	c.Model = c.facts.Model
	for _, l := range c.lanesInUse() {
		if err = c.connect(l); err == nil && !c.SkipPreflight {
			err = c.preflight(ctx, l, salt)
		}
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

// preflight sends trial requests until the server takes them or it is clear that it will not.
func (c *client) preflight(ctx context.Context, l *lane, salt uint64) (err error) {
	words := trialWords
	if limit := c.facts.Server.ContextTokens; limit > 0 {
		words = max(min(words, limit/4), 1) // the second prompt is twice as long, and a word may be two tokens
	}
	first, second := c.sendPair(ctx, l, salt, words)
	if c.root == eitherKind && second.Code == http.StatusNotFound {
		c.server = c.server.Unversioned(true)
		_ = c.connect(l) // only the path has changed
		first, second = c.sendPair(ctx, l, salt, words)
	}
	c.root = settled
	if objectsToBody(&second) {
		if words, err = c.negotiate(ctx, l, salt, words); err != nil {
			return err
		}
		first, second = c.sendPair(ctx, l, salt, words)
	}

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case second.Reason == record.ReasonBadRequest:
		return c.refusal(l, second)
	case second.Outcome != record.OK:
		return c.tolerate(l, second)
	}
	c.facts.ReportsCache = c.facts.ReportsCache || second.Cached >= 0
	l.learnTokenizer(words, first.Prompt, second.Prompt)
	return nil
}

// sendPair sends a prompt and then the same with as much again. If the first
// fails, it stands for both.
func (c *client) sendPair(ctx context.Context, l *lane, salt uint64, words int) (first, second reply.Reply) {
	head, tail := scenarios.Segment{ID: 1, Tokens: words}, scenarios.Segment{ID: 2, Tokens: words}
	if first = c.sendTrial(ctx, l, salt, head); first.Outcome != record.OK {
		return first, first
	}
	return first, c.sendTrial(ctx, l, salt, head, tail)
}

func (c *client) sendTrial(ctx context.Context, l *lane, salt uint64, prompt ...scenarios.Segment) (got reply.Reply) {
	limit := min(trialTimeout, c.StallTimeout)
	if !c.StartAt.IsZero() {
		limit = min(limit, max(time.Until(c.StartAt), lateStart))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, reply.ErrNoFirstToken)
	defer cancel()

	trial := &scenarios.Attempt{Prompt: prompt, Priority: trialPriority}
	trial.OutputTokens = max(calibrate.ShortOutput, c.api.Layout().LeastTokens)
	l.sender.Do(ctx, exchange.Call{
		Request: c.request(l, nil, trial, salts{^salt, ^salt}), // so that the load repeats none of this text
		Token:   func(bool) {},
		Done:    func(r *reply.Reply) { got = *r },
	})
	return got
}

// learnTokenizer takes the server's counts for so many words and for twice as
// many. The slope of the line through them is the tokens per word, and its
// intercept is the template.
func (l *lane) learnTokenizer(words, once, twice int) {
	perWord := float64(twice-once) / float64(words)
	if once <= 0 || perWord < leastTokensPerWord || perWord > mostTokensPerWord {
		return
	}
	if math.Abs(perWord-1) < oddWordShare {
		perWord = 1
	}
	l.tokensPerWord = perWord
	l.templateTokens = max(once-int(math.Round(perWord*float64(words))), 0)
}

// tolerate goes on after a reply that shows a bad server, which is what a run is there to record.
func (c *client) tolerate(l *lane, r reply.Reply) error {
	if r.Status == 0 && r.Outcome == record.Failed {
		return c.server.Unreachable(errors.New(r.Message))
	}
	if r.Outcome == record.Abandoned {
		r.Message = "no answer in time"
	}
	c.warn(warn.PreflightFailed.Newf(
		"a trial request%s to %s was not served (%s), so prompt lengths are not corrected for the template",
		l.whose(), remote.Public(l.sender.Endpoint), r.Message))
	return nil
}

// refusal explains a status that every request of the run would get.
func (c *client) refusal(l *lane, r reply.Reply) error {
	return inputErrorf("%s answered a trial request%s with %d (%s): %s",
		remote.Public(l.sender.Endpoint), l.whose(), r.Code, r.Message, c.hintFor(l, r.Code, r.Message))
}

func (c *client) hintFor(l *lane, status int, complaint string) string {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "put the right key in SPILLWAY_API_KEY, or name its variable with --api-key-env"
	case status < http.StatusBadRequest:
		return "no redirect is followed, so give the final address as --url"
	case l.stream == "":
		return c.hintForFlags(status, complaint)
	case l.model != "" && len(c.facts.Models) > 0 && !slices.Contains(c.facts.Models, l.model):
		return "its model must be one of: " + c.server.Clean(strings.Join(c.facts.Models, ", "))
	}
	return "check its model, body and headers, and --api"
}

func (c *client) hintForFlags(status int, complaint string) string {
	namesModel := c.api.Layout().Model != ""
	models := c.facts.Models
	notListed := len(models) > 0 && !slices.Contains(models, c.Model)
	notFound := status == http.StatusNotFound
	switch {
	case namesModel && notListed:
		return "--model must be one of: " + c.server.Clean(strings.Join(models, ", "))
	case namesModel && notFound && strings.Contains(strings.ToLower(complaint), "model"):
		return "give --model the name that the server knows; a router may list one that its workers do not"
	case notFound || status == http.StatusMethodNotAllowed:
		return "check the path of --url, or try another --api (" + apiChoices() + ")"
	case c.TokenIDs:
		return "try without --token-ids; SGLang's router takes them only with --api sglang"
	case namesModel && c.Model == "":
		return "the server lists no model, so name one with --model, and check --body"
	}
	return "check --model, --api and --body"
}
