package loadgen

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen/internal/reply"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// costOfDropping says what a run loses with each of our optional fields.
var costOfDropping = map[string]string{
	"ignore_eos":     "replies may end before their output_tokens, and make the load lighter",
	"stream_options": "unless the server counts tokens unasked, each event counts as one, and cache hits are unknown",
	"priority":       "all streams are served alike",
	"store":          "the server may keep every reply",
}

// objectsToBody reports whether the server may have refused a request for a field or for its length.
func objectsToBody(r *reply.Reply) bool {
	redirected := r.Code < http.StatusBadRequest
	aboutAccess := r.Code >= http.StatusUnauthorized && r.Code <= http.StatusMethodNotAllowed
	return r.Reason == record.ReasonBadRequest && !redirected && !aboutAccess
}

// negotiate finds what a server takes that has refused a trial, and returns the words that a trial may have.
//
// It goes by experiment, since a complaint may name no field, only the first of several, or all by echoing the
// request. First it finds a plain request that passes, and then it puts our optional fields back one at a time.
func (c *client) negotiate(ctx context.Context, l *lane, salt uint64, words int) (int, error) {
	optional := l.sender.Form.Optional
	l.dropped = optional
	try := func(words int) reply.Reply {
		_ = c.connect(l) // it has passed with more fields
		return c.sendTrial(ctx, l, salt, scenarios.Segment{ID: 3, Tokens: words})
	}

	few := min(words, fewWords)
	plain := try(few)
	if objectsToBody(&plain) && c.api.Layout().NewerMaxTokens != "" {
		l.newerLimit = true
		// The second complaint says more only if the first was about the name.
		renamed := try(few)
		if !objectsToBody(&renamed) || strings.Contains(plain.Message, c.api.Layout().NewerMaxTokens) {
			plain = renamed
		}
	}
	if plain.Reason == record.ReasonBadRequest {
		return 0, c.refusal(l, plain)
	}
	if long := try(2 * words); objectsToBody(&long) {
		words = few // its context is small, and it does not tell of that
	}

	for _, field := range optional {
		without := l.dropped
		l.dropped = slices.DeleteFunc(slices.Clone(without), func(f string) bool { return f == field })
		// A busy server shows nothing either way, and then a field that may fail the whole run stays out.
		if with := try(few); with.Outcome != record.OK {
			l.dropped = without
			c.warn(warn.FieldDropped.Newf("the server did not take the field %s in a request%s, so it is left out: %s",
				field, l.whose(), costOfDropping[field]))
		}
	}
	return words, c.connect(l)
}
