package observe

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

// Check is the scenario, predicted on the deployment, beside what production measured in the same stretch.
// Both were made from those measurements, so it shows that they add up, and is no test on another load.
type Check struct {
	Stretch  Stretch         `json:"stretch"`
	Measured Measured        `json:"measured"`
	Replay   *sim.Prediction `json:"replay"`
	// Missed names the figures that the replay gets wrong.
	Missed []string `json:"missed"`

	MeasuredTimeline []Moment `json:"measured_timeline"`
	ReplayTimeline   []Moment `json:"replay_timeline"`
}

// The replay may be off by these shares, and rejections by these points.
const countTolerance, timeTolerance, rejectionTolerance = 0.1, 0.15, 0.05

func (o *Observation) check(ctx context.Context, src source, stretch history.Span) (err error) {
	c := &o.Check
	final := c.Measured.Final
	c.Measured, c.MeasuredTimeline, c.Missed = src.measure(stretch), src.timeline(stretch), []string{}
	c.Measured.Final, c.Stretch = final, stretchOf(stretch, src.span(), c.Measured.Requests)

	const budget, enough = 500_000, 19 // requests in all, and the replications of a 90% interval
	replications := min(max(budget/max(c.Measured.Requests, 1), 1), enough)
	opts := sim.PredictOptions{Replications: replications, Keep: true}
	if c.Replay, err = sim.Predict(ctx, o.Traffic, o.Deployment, opts); err != nil {
		return err
	}
	t := newTimeline(history.Span{To: stretch.Length()}, len(c.MeasuredTimeline))
	for i := range c.Replay.Run.Requests {
		r := &c.Replay.Run.Requests[i]
		t.add(r.Sent, r.TTFT, r.Outcome == record.OK)
	}
	c.ReplayTimeline, c.Replay.Run = t.moments(), nil

	if misses := c.misses(); len(misses) > 0 {
		o.warn(warn.CheckMissed, "the replay does not match production (%s), so do not plan from these files as "+
			"they are: give the server's settings with --launch or --set, or observe a steadier time",
			strings.Join(misses, "; "))
	}
	return nil
}

// misses fills in Missed, and says by how much.
func (c *Check) misses() (words []string) {
	m, p := &c.Measured, c.Replay
	miss := func(name, measured, replayed string) {
		c.Missed = append(c.Missed, name)
		words = append(words, fmt.Sprintf("%s is %s where %s was measured", name, replayed, measured))
	}
	if off(float64(p.Requests), float64(m.Requests)) > countTolerance {
		miss("the number of attempts", units.Count(m.Requests), units.Count(p.Requests))
	}
	if m.TTFT.Mean > 0 && off(p.TTFT.Mean, m.TTFT.Mean) > timeTolerance {
		miss("mean TTFT", seconds(m.TTFT.Mean), seconds(p.TTFT.Mean))
	}
	if m.E2E.Mean > 0 && off(p.E2E.Mean, m.E2E.Mean) > timeTolerance {
		miss("the mean time to the end", seconds(m.E2E.Mean), seconds(p.E2E.Mean))
	}
	lost, replayed := m.RejectedRate+m.AbandonedRate, p.RejectedRate+p.AbandonedRate
	if math.Abs(lost-replayed) > rejectionTolerance {
		miss("the share that is rejected or abandoned", units.Share(lost), units.Share(replayed))
	}
	return words
}

func off(got, want float64) float64 { return math.Abs(ratio(got, want) - 1) }

func seconds(s float64) string { return units.Duration(time.Duration(s * float64(time.Second))) }

// timeline counts attempts into equal parts of a span.
type timeline struct {
	span            history.Span
	attempts, timed []float64
	waited          []time.Duration
}

func newTimeline(span history.Span, n int) *timeline {
	return &timeline{span, make([]float64, n), make([]float64, n), make([]time.Duration, n)}
}

func (t *timeline) add(sent, ttft time.Duration, ok bool) {
	if !t.span.Holds(sent) {
		return
	}
	i := partOf(sent, t.span, len(t.attempts))
	if t.attempts[i]++; ok && ttft > 0 {
		t.timed[i], t.waited[i] = t.timed[i]+1, t.waited[i]+ttft
	}
}

func (t *timeline) moments() []Moment {
	moments := make([]Moment, len(t.attempts))
	step := t.span.Length().Seconds() / float64(len(moments))
	for i := range moments {
		moments[i] = Moment{
			At: (float64(i) + 0.5) * step, Rate: ratio(t.attempts[i], step),
			TTFT: ratio(t.waited[i].Seconds(), t.timed[i]),
		}
	}
	return moments
}
