package logfit

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// peak is the highest that a count was on one rank, and the first time that it was.
type peak struct {
	n  int
	at time.Time
}

func (p *peak) raise(n int, at time.Time) {
	if n > p.n {
		p.n, p.at = n, at
	}
}

// String gives the count, and the time if it is known.
func (p peak) String() string {
	switch {
	case p.at.IsZero():
		return units.Count(p.n)
	case p.at.Year() == 0:
		return units.Count(p.n) + " at " + p.at.Format("01-02 "+time.TimeOnly)
	}
	return units.Count(p.n) + " at " + p.at.Format(time.DateTime)
}

// incident is a log's totals and its worst moments.
type incident struct {
	prompts, computed, cached  int
	queued, pending, reserving peak
	running, retracted         int

	usage, windowUsage, stateUsage float32
}

func (f *Logs) incident(ctx context.Context) (in incident) {
	rule := f.linking(ctx)
	for _, q := range f.log.Queues() {
		in.retracted += q.Retracted
	}
	eachBatch(ctx, f.log.Queues(), func(b *schedlog.Batch) {
		in.queued.raise(b.Queued, b.At)
		in.pending.raise(b.Pending, b.At)
		in.reserving.raise(b.Reserving, b.At)
		in.running = max(in.running, b.Running)
		in.usage = max(in.usage, b.Usage)
		in.windowUsage = max(in.windowUsage, b.WindowUsage)
		in.stateUsage = max(in.stateUsage, b.StateUsage)
		if b.Decode {
			return
		}
		in.computed += b.Tokens
		in.cached += b.Cached
		in.prompts += b.Prompts
		if rule.cut(b) {
			in.prompts-- // the next batch counts it again
		}
	})
	return in
}

// describeIncident notes the traffic and the worst that it did.
func (f *Logs) describeIncident(ctx context.Context) {
	in := f.incident(ctx)
	f.describeTraffic(&in)
	f.Note("%s%s", f.describeQueue(in.queued), f.describeBacklog(in.pending))
	if in.reserving.n > 0 {
		f.Note("Requests waiting for the decode side to reserve KV peaked at %s. "+
			"They are not in the queue's count; many of them mean that decode memory is the limit.", in.reserving)
	}
	f.describePools(&in)
	f.describeTransfers()
}

func (f *Logs) describePools(in *incident) {
	if in.running > 0 || in.usage > 0 {
		f.Note("Running requests peaked at %s, and KV use at %s of the pool.",
			units.Count(in.running), units.Share(float64(in.usage)))
	}
	f.describeSidePool("sliding-window layers", in.windowUsage, in.usage)
	f.describeSidePool("Mamba states", in.stateUsage, in.usage)
	info := &f.Deployment.Fit
	info.MaxKVTokens = max(info.MaxKVTokens, int(min(float64(in.usage), 1)*float64(f.Deployment.KV.DeviceTokens)))
	if in.retracted > 0 {
		f.Note("KV ran out, and running requests were sent back to the queue: %s in all.", units.Count(in.retracted))
	}
}

// describeSidePool takes the peak use of a pool that predictions leave out, and that of the KV pool.
func (f *Logs) describeSidePool(holds string, usage, kvUsage float32) {
	if usage == 0 {
		return
	}
	f.Note("The pool for %s peaked at %s.", holds, units.Share(float64(usage)))
	if usage >= fullPool && usage > kvUsage {
		f.Warn(warn.OtherPoolFull, "the pool for %s filled before the KV pool did, and predictions count only KV, "+
			"so they admit too many requests: give that pool more memory, "+
			"or set max_running_requests to what it holds", holds)
	}
}

func (f *Logs) describeTraffic(in *incident) {
	tokens := float64(in.computed + in.cached)
	if in.prompts <= 0 || tokens == 0 {
		return
	}
	const digits = 3 // the count of prompts is not exact
	mean := int(math.Round(stats.Significant(tokens/float64(in.prompts), digits)))
	f.Note("It prefilled about %s prompts of %s tokens on average, and found %s of their tokens in the cache.",
		units.Count(in.prompts), units.Count(mean), units.Share(float64(in.cached)/tokens))

	info := &f.Deployment.Fit
	info.Requests += in.prompts
	if info.MaxPromptTokens > 0 { // it is understated where prompts share passes
		info.MaxPromptTokens = max(info.MaxPromptTokens, mean)
	}
}

func (f *Logs) describeQueue(queued peak) string {
	if queued.n == 0 {
		return "No request was seen queued, so the log holds no overload."
	}
	text := fmt.Sprintf("A rank's queue peaked at %s.", queued)
	limit := f.Deployment.MaxQueuedRequests
	enforced := limit > 0 && f.log.Engine.QueueLimit(f.Deployment.Mode == deploy.PD) != servers.NoQueueLimit
	if enforced && queued.n >= limit {
		text += " It reached its limit, so requests were probably rejected."
	}
	return text
}

// describeBacklog returns a sentence that follows describeQueue's, or "".
func (f *Logs) describeBacklog(pending peak) string {
	switch {
	case pending.n == 0:
		return ""
	case len(f.Prefill) > 0:
		return fmt.Sprintf(" Pending tokens peaked at %s: a new request then had up to %s of prefill ahead of it.",
			pending, spanOf(float64(pending.n)/f.rate()))
	}
	return fmt.Sprintf(" Pending tokens peaked at %s.", pending)
}

func (f *Logs) describeTransfers() {
	if len(f.log.TransferErrors) == 0 {
		return
	}
	aborted := 0
	for _, clientGone := range f.log.TransferErrors {
		if clientGone {
			aborted++
		}
	}
	f.Note("Requests that ended in KVTransferError: %s. Of these, %s were aborts, "+
		"which follow a client giving up and are no fault of the transfer.",
		units.Count(len(f.log.TransferErrors)), units.Count(aborted))
}
