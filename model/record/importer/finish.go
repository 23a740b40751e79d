package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/ctxsort"
	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// lateEnough is how far behind its schedule a load tester may fall unremarked.
const lateEnough = time.Second

// finish turns a benchmark, whatever its format, into a run.
func (b *benchmark) finish(ctx context.Context, opts Options) error {
	b.Kind, b.Version = record.Imported, record.FormatVersion
	if err := b.startAtZero(ctx); err != nil {
		return err
	}
	if err := b.checkReplies(); err != nil {
		return err
	}
	if err := b.fillPromptLengths(); err != nil {
		return err
	}
	if err := b.sharePrefix(ctx, opts.SharedPrefixTokens); err != nil {
		return err
	}
	b.linkTurns()
	b.Concurrency = cmp.Or(opts.Concurrency, b.Concurrency)
	if !b.Warned(record.WarnNoSendTimes) {
		b.checkLoop(opts.Concurrency)
		b.checkLateness()
	}
	return ctx.Err()
}

// startAtZero numbers the requests in order of sending, and counts their times from the first.
func (b *benchmark) startAtZero(ctx context.Context) error {
	bySending := func(x, y record.Request) int { return cmp.Compare(x.Sent, y.Sent) }
	if err := ctxsort.Stable(ctx, b.Requests, bySending); err != nil {
		return err
	}
	origin := b.Requests[0].Sent
	for i := range b.Requests {
		origin = min(origin, b.Requests[i].Scheduled)
	}
	if span := b.Requests[len(b.Requests)-1].Sent - origin; span < 0 || span > table.MaxSpan {
		return errors.New("the send times span more than 5 years; some are missing, or on another clock")
	}
	if b.epoch {
		b.Start = time.Unix(0, int64(origin)).UTC()
	}
	for i := range b.Requests {
		r := &b.Requests[i]
		r.Seq, r.Final = i, true
		r.Scheduled = min(r.Scheduled, r.Sent) - origin
		r.Sent -= origin
		r.Dispatched = r.Sent
	}
	return nil
}

// checkReplies fails the replies with no tokens, which load testers let pass.
func (b *benchmark) checkReplies() error {
	var whole, empty, endless int
	for i := range b.Requests {
		r := &b.Requests[i]
		switch {
		case r.Outcome != record.OK:
		case r.TTFT <= 0 || r.OutputTokens == 0:
			r.Outcome, r.Reason, r.Code = record.Failed, record.ReasonBadStream, 0
			r.TTFT, r.OutputTokens = 0, 0
			empty++
		case r.E2E == 0:
			endless++
		default:
			whole++
		}
	}
	if empty > 0 && whole+endless == 0 {
		return errors.New("no successful request has a first token; TTFT needs a benchmark that streams its replies")
	}
	if empty > 0 {
		b.warn(warn.EmptyReplies.Newf("%d requests were logged as successes but have no first token, and count as "+
			"failed; the model may have stopped at once, or the server rejected them inside a 200 stream, "+
			"as SGLang does", empty))
	}
	if endless > 0 {
		b.warn(warn.NoEndTimes.Newf("%d replies have no end time, so they show nothing of decode speed", endless))
	}
	return nil
}

// fillPromptLengths makes up for what load testers leave out when a request fails.
func (b *benchmark) fillPromptLengths() error {
	var known []int
	for i := range b.Requests {
		if tokens := b.Requests[i].PromptTokens; tokens > 0 {
			known = append(known, tokens)
		}
	}
	if len(known) == 0 {
		return errors.New("no request has a prompt length; run the benchmark with token counts on")
	}
	unknown := len(b.Requests) - len(known)
	if unknown == 0 {
		return nil
	}
	slices.Sort(known)
	median := known[len(known)/2]
	for i := range b.Requests {
		b.Requests[i].PromptTokens = cmp.Or(b.Requests[i].PromptTokens, median)
	}
	b.warn(warn.LengthsAssumed.Newf("%d requests have no prompt length, and were given the median, %d tokens",
		unknown, median))
	return nil
}

// sharePrefix starts every prompt with one segment of so many tokens, or else of as many as the file says.
func (b *benchmark) sharePrefix(ctx context.Context, tokens int) error {
	shortest := math.MaxInt
	for i := range b.Requests {
		shortest = min(shortest, b.Requests[i].PromptTokens)
	}
	if tokens > shortest {
		return fmt.Errorf("the shared prefix of %d tokens is longer than the shortest prompt, %d tokens; "+
			"prompt lengths must include the prefix", tokens, shortest)
	}
	if tokens == 0 && b.prefixTokens > 0 && b.prefixTokens <= shortest {
		tokens = b.prefixTokens
		b.warn(warn.SharedPrefix.Newf("by the benchmark's settings, all prompts start with the same %d tokens, "+
			"and they were imported so", tokens))
	}
	if tokens == 0 {
		return nil
	}
	prefix := record.Segment{ID: segmentID(tokens), Tokens: tokens}
	for i := 0; i < len(b.Requests) && ctx.Err() == nil; i++ {
		r := &b.Requests[i]
		r.Prompt = []record.Segment{prefix}
		if own := r.PromptTokens - tokens; own > 0 {
			r.Prompt = append(r.Prompt, ownSegment(r, own))
		}
	}
	return ctx.Err()
}

func segmentID(parts ...any) uint64 {
	h := fnv.New64a()
	_, _ = fmt.Fprintln(h, parts...) // a hash cannot fail
	return h.Sum64()
}

// checkLoop holds the send times against the concurrency, which the user may have given.
// It adopts that of a loop which the times show beyond doubt.
func (b *benchmark) checkLoop(given int) {
	l := loopOf(b.Requests)
	switch {
	case b.Concurrency > 0 || !l.closed:
	case l.gaps:
		b.warn(warn.LooksClosedLoop.Newf("this looks like a closed loop with concurrency %d, since requests start "+
			"as others end; if it was, import it with --concurrency %[1]d, so that predictions let send times "+
			"follow replies", l.peak))
	default: // replayed at its recorded times, a loop would turn any small error into a growing queue
		b.Concurrency = l.peak
		b.warn(warn.LooksClosedLoop.Newf("this is taken for a closed loop with concurrency %d, since requests "+
			"start as others end; give --concurrency %[1]d to confirm that, or the right number", l.peak))
	}
	switch {
	case l.closed && l.gaps:
		b.warn(warn.LoopHasGaps.Newf("the requests begin as a closed loop, but later ones leave clients idle; if " +
			"rows were dropped, the duration and throughput are wrong, and the server had more load than is shown"))
	case given > 0 && l.peak > 0 && l.peak != min(given, len(b.Requests)):
		b.warn(warn.ConcurrencyDiffers.Newf(
			"the concurrency is given as %d, but up to %d requests were in flight; check it", given, l.peak))
	}
}

func (b *benchmark) checkLateness() {
	var latest time.Duration
	for i := range b.Requests {
		latest = max(latest, b.Requests[i].Sent-b.Requests[i].Scheduled)
	}
	if latest > lateEnough {
		b.warn(warn.SentLate.Newf("the load tester sent requests up to %s late, so the server got less than the "+
			"load that was set; the real send times are used", units.Duration(latest)))
	}
}
