package importer

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
)

// finish turns a benchmark, whatever its format, into a run.
func (b *benchmark) finish(opts Options) error {
	b.Kind, b.Version = record.Imported, record.FormatVersion
	if err := b.startAtZero(); err != nil {
		return err
	}
	if err := b.checkReplies(); err != nil {
		return err
	}
	if err := b.sharePrefix(opts.SharedPrefixTokens); err != nil {
		return err
	}
	b.Concurrency = cmp.Or(opts.Concurrency, b.Concurrency)
	if b.Warned(record.WarnNoSendTimes) {
		return nil
	}
	peak, closed, gaps := loopShape(b.Requests)
	if b.Concurrency == 0 && closed {
		b.warn("looks_closed_loop", "this looks like a closed loop with concurrency %d, since requests start as others end; if it was, import it with --concurrency %d, so that predictions let send times follow replies", peak, peak)
	}
	switch {
	case closed && gaps:
		b.warn("loop_has_gaps", "the requests begin as a closed loop, but later ones leave clients idle; if rows were dropped, the duration and throughput are wrong, and the server had more load than is shown")
	case opts.Concurrency > 0 && peak > 0 && peak != min(opts.Concurrency, len(b.Requests)):
		b.warn("concurrency_differs", "the concurrency is given as %d, but up to %d requests were in flight; check it", opts.Concurrency, peak)
	}
	late := slices.MaxFunc(b.Requests, func(x, y record.Request) int { return cmp.Compare(x.Sent-x.Scheduled, y.Sent-y.Scheduled) })
	if by := late.Sent - late.Scheduled; by > time.Second {
		b.warn("sent_late", "the load tester sent requests up to %s late, so the server got less than the load that was set; the real send times are used", units.Duration(by))
	}
	return nil
}

func (b *benchmark) startAtZero() error {
	slices.SortStableFunc(b.Requests, func(x, y record.Request) int { return cmp.Compare(x.Sent, y.Sent) })
	origin := b.Requests[0].Sent
	for _, r := range b.Requests {
		origin = min(origin, r.Scheduled)
	}
	if span := b.Requests[len(b.Requests)-1].Sent - origin; span < 0 || span > table.MaxSpan {
		return errors.New("the send times span more than 5 years; some are missing, or on another clock")
	}
	if b.epoch {
		b.Start = time.Unix(0, int64(origin)).UTC()
	}
	for i := range b.Requests {
		r := &b.Requests[i]
		r.Seq, r.Conversation, r.Final = i, i, true
		r.Scheduled, r.Sent = min(r.Scheduled, r.Sent)-origin, r.Sent-origin
		r.Dispatched = r.Sent
	}
	return nil
}

// checkReplies corrects what load testers let pass, and fills in what they
// leave out when a request fails.
func (b *benchmark) checkReplies() error {
	var lengths []int
	var ok, empty, endless int
	for i := range b.Requests {
		r := &b.Requests[i]
		if r.PromptTokens > 0 {
			lengths = append(lengths, r.PromptTokens)
		}
		switch {
		case r.Outcome != record.OK:
		case r.TTFT <= 0 || r.OutputTokens == 0:
			r.Outcome, r.Reason, r.Code, r.TTFT, r.OutputTokens = record.Failed, record.ReasonBadStream, 0, 0, 0
			empty++
		default:
			if ok++; r.E2E == 0 {
				endless++
			}
		}
	}
	if empty > 0 && ok == 0 {
		return errors.New("no successful request has a first token; TTFT needs a benchmark that streams its replies")
	}
	if len(lengths) == 0 {
		return errors.New("no request has a prompt length; run the benchmark with token counts on")
	}
	if empty > 0 {
		b.warn("empty_replies", "%d requests were logged as successes but have no first token, and count as failed; the model may have stopped at once, or the server rejected them inside a 200 stream, as SGLang does", empty)
	}
	if endless > 0 {
		b.warn("no_end_times", "%d replies have no end time, so they show nothing of decode speed", endless)
	}
	if unknown := len(b.Requests) - len(lengths); unknown > 0 {
		slices.Sort(lengths)
		median := lengths[len(lengths)/2]
		for i := range b.Requests {
			b.Requests[i].PromptTokens = cmp.Or(b.Requests[i].PromptTokens, median)
		}
		b.warn("lengths_assumed", "%d requests have no prompt length, and were given the median, %d tokens", unknown, median)
	}
	return nil
}

func (b *benchmark) sharePrefix(tokens int) error {
	shortest := slices.MinFunc(b.Requests, func(x, y record.Request) int { return cmp.Compare(x.PromptTokens, y.PromptTokens) }).PromptTokens
	if tokens > shortest {
		return fmt.Errorf("the shared prefix of %d tokens is longer than the shortest prompt, %d tokens; prompt lengths must include the prefix", tokens, shortest)
	}
	if tokens == 0 && b.prefixTokens > 0 && b.prefixTokens <= shortest {
		tokens = b.prefixTokens
		b.warn("shared_prefix", "by the benchmark's settings, all prompts start with the same %d tokens, and they were imported so", tokens)
	}
	if tokens == 0 {
		return nil
	}
	id := func(parts ...any) uint64 {
		h := fnv.New64a()
		_, _ = fmt.Fprintln(h, parts...) // a hash cannot fail
		return h.Sum64()
	}
	prefix := record.Segment{ID: id(tokens), Tokens: tokens}
	for i := range b.Requests {
		r := &b.Requests[i]
		if r.Prompt = []record.Segment{prefix}; r.PromptTokens > tokens {
			// The times keep one import's own tokens apart from another's.
			r.Prompt = append(r.Prompt, record.Segment{ID: id(i, r.Sent, r.TTFT, r.PromptTokens), Tokens: r.PromptTokens - tokens})
		}
	}
	return nil
}

// loopShape returns the most requests that were in flight, or 0 if that cannot
// be told, and whether they were sent as a closed loop sends: that many at
// once, then one as soon as another ends. With gaps, that holds only at first,
// as in a sample of the rows. Requests are in order of sending.
func loopShape(requests []record.Request) (peak int, closed, gaps bool) {
	n, shed := len(requests), false
	ends, latencies := make([]time.Duration, n), make([]time.Duration, n)
	for i, r := range requests {
		if r.E2E == 0 && r.Outcome == record.OK {
			return 0, false, false
		}
		ends[i], latencies[i] = r.Sent+r.E2E, r.E2E
		shed = shed || r.Outcome == record.Rejected || r.E2E == 0 // a rejection inside a 200 has no times
	}
	slices.Sort(ends)
	slices.Sort(latencies)
	typical := latencies[n/2]
	rounding := min(time.Millisecond, typical/100)
	for i, ended := 0, 0; i < n; i++ {
		for ended < i && ends[ended] <= requests[i].Sent+rounding {
			ended++
		}
		peak = max(peak, i+1-ended)
	}
	const enough = 4
	prompt, leading := 0, 0
	for i := peak; i < n; i++ {
		idle := requests[i].Sent - ends[i-peak]
		if idle <= typical/20 {
			prompt++
		}
		if idle <= typical/200 && leading == i-peak {
			leading++
		}
	}
	gaps = prompt*10 < (n-peak)*9
	together := requests[peak-1].Sent-requests[0].Sent <= typical/4
	// A server's own cap also admits one as another ends, but it rejects the rest.
	return peak, !shed && together && (leading >= enough || prompt >= enough && !gaps), gaps
}
