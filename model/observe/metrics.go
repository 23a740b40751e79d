package observe

import (
	"errors"
	"fmt"
	"math"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/observe/internal/traffic"
	"github.com/spillway-llm/spillway/scenarios"
)

// metricSource is a history of metrics.
type metricSource struct{ *history.History }

func newMetricSource(c *history.Collector, within history.Span, o *Observation) (*metricSource, error) {
	h, err := c.History(within)
	switch {
	case errors.Is(err, history.ErrEmpty):
		return nil, fmt.Errorf("%w in that range with those labels: check --from, --to and --match, and %s",
			err, servers.MetricsHint())
	case err != nil:
		return nil, err
	case len(h.Fleet) == 0:
		return nil, errors.New("the metrics are only of prefill servers, which time no first token: " +
			"choose the decode servers too, with a wider --match")
	case h.Engine.MetricOf(servers.TTFT) == "":
		return nil, fmt.Errorf("%s's metrics count no requests: give a request log, or use fit --url", h.Engine.Title)
	case h.Answered(h.Span) < 1:
		return nil, fmt.Errorf("no request was answered from %s, so there is nothing to go by: "+
			"choose a busier time with --from and --to, or watch for longer with --for", h.Span)
	}
	if restarts, gaps := h.Breaks(); restarts+gaps > 0 {
		o.warn(warn.HistoryBroken, "the history has restarts (%d) or gaps (%d). The fit leaves those scrapes out, and "+
			"the traffic lacks what a server did between its last scrape and its restart", restarts, gaps)
	}
	if label, values := h.Mixed(); label != "" {
		o.warn(warn.MixedDeployments, "the replicas have %d values of the label %s, and were taken for one fleet: "+
			"if they are not, choose with --match %s",
			len(values), label, units.ShellWords([]string{label + "=" + values[0]}))
	}
	return &metricSource{h}, nil
}

func (m *metricSource) title() string      { return m.Engine.Title + "'s metrics" }
func (m *metricSource) span() history.Span { return m.Span }

// rejected is how many attempts were turned away in a span. An estimate is a difference of large counts that
// are taken at slightly different moments, so a small one is none.
func (m *metricSource) rejected(span history.Span) (rejected float64, estimated bool) {
	const ofReplica, ofAnswered = 5, 0.005
	rejected, estimated = m.Rejected(span)
	if estimated && rejected < ofReplica*math.Sqrt(float64(len(m.Fleet)))+ofAnswered*m.Answered(span) {
		rejected, estimated = 0, false
	}
	return rejected + m.RouterRejected(span), estimated
}

func (m *metricSource) measure(span history.Span) Measured {
	count := func(x float64) int { return int(math.Round(x)) }
	rejected, estimated := m.rejected(span)
	s := Measured{Duration: span.Length().Seconds(), RejectedEstimated: estimated}
	answered := m.Answered(span)
	s.Outcomes.OK, s.Outcomes.Rejected = count(answered), count(rejected)
	s.PromptTokens, s.OutputTokens = count(answered*m.Prompts(span).Mean()), count(answered*m.Outputs(span).Mean())
	if s.total(); s.Outcomes.OK > 0 {
		if rate, known := m.HitRate(span); known {
			s.HitRate = &rate
		}
	}
	s.TTFT = latencyOf(m.Tally(servers.TTFT, span), m.Buckets(servers.TTFT, span))
	s.E2E = latencyOf(m.Tally(servers.E2E, span), m.Buckets(servers.E2E, span))
	s.ITL = latencyOf(m.perToken(m.Fleet, span, span), nil)
	return s
}

// perToken is the ITL of a step, which lies in a longer span. An engine that speculates may count one for all
// the tokens of a pass, which shows over the longer one.
func (*metricSource) perToken(f history.Fleet, step, longer history.Span) history.Tally {
	const clearly = 1.2
	itl, outputs := f.ITL(step), f.Outputs(longer)
	if each := ratio(outputs.Sum-outputs.Count, f.ITL(longer).Count); each > clearly {
		itl.Count *= each
	}
	return itl
}

// latencyOf interpolates percentiles within their buckets, as PromQL's histogram_quantile does.
func latencyOf(tally history.Tally, buckets []history.Bucket) Latency {
	if tally.Count < 1 {
		return Latency{}
	}
	l := Latency{Count: int(math.Round(tally.Count)), Mean: tally.Mean()}
	percentile := func(share float64) (value float64, bounds []float64) {
		var last history.Bucket
		for _, b := range buckets {
			if b.Share >= share && !math.IsInf(b.Bound, 1) {
				within := (share - last.Share) / (b.Share - last.Share)
				return last.Bound + within*(b.Bound-last.Bound), []float64{last.Bound, b.Bound}
			}
			last = b
		}
		return 0, nil
	}
	l.P50, _ = percentile(0.5)
	l.P90, _ = percentile(0.9)
	l.P95, _ = percentile(0.95)
	l.P99, l.P99Bucket = percentile(0.99)
	return l
}

// arrivals gives the attempts of each step.
func (m *metricSource) arrivals(steps []history.Span) []float64 {
	arrivals, turnedAway := make([]float64, len(steps)), make([]float64, len(steps))
	for i, step := range steps {
		rejected, _ := m.Rejected(step)
		arrivals[i], turnedAway[i] = m.Admitted(step), max(rejected, 0)+m.RouterRejected(step)
	}
	rejected, _ := m.rejected(history.Span{From: steps[0].From, To: steps[len(steps)-1].To})
	floats.AddScaled(arrivals, ratio(rejected, floats.Sum(turnedAway)), turnedAway)
	return arrivals
}

func (m *metricSource) timeline(span history.Span) (moments []Moment) {
	const inMoment = 20
	steps := span.Parts(max(min(len(traffic.Steps(m.Fleet, span)), int(m.Answered(span)/inMoment), mostMoments), 1))
	for i, attempts := range m.arrivals(steps) {
		step := steps[i]
		moments = append(moments, Moment{
			At:   (step.From + step.Length()/2 - span.From).Seconds(),
			Rate: ratio(attempts, step.Length().Seconds()), TTFT: m.Tally(servers.TTFT, step).Mean(),
		})
	}
	return moments
}

func (m *metricSource) busiest(attempts int, length time.Duration) history.Span {
	within := m.Span
	if attempts > 0 { // a scenario is made of it, which needs every scrape
		within = m.Detailed[0].Within(m.Span)
	}
	steps := traffic.Steps(m.Fleet, within)
	arrivals, tokens := m.arrivals(steps), m.Tokens(steps)
	usual := ratio(floats.Sum(tokens), m.Answered(within))
	for i, step := range steps {
		tokens[i] += usual * (arrivals[i] - m.Answered(step)) // what waits, or was turned away, was wanted too
	}
	return busiestOf(steps, arrivals, tokens, attempts, length)
}

func (m *metricSource) describe(span history.Span, o *Observation) (*scenarios.Scenario, traffic.Totals, error) {
	steps := traffic.Steps(m.Fleet, span)
	arrivals := m.arrivals(steps)
	n, prompt, output := floats.Sum(arrivals), m.Prompts(span).Mean(), m.Outputs(span).Mean()
	if prompt == 0 || output == 0 {
		return nil, traffic.Totals{}, fmt.Errorf("the metrics count no tokens from %s, so the lengths are unknown: "+
			"keep %s and the count of generated tokens when you scrape, or watch until requests end",
			span, m.Engine.MetricOf(servers.PromptTokens))
	}
	m.explain(span, n, o)
	streams := traffic.OfMetrics(m.Fleet, steps, arrivals, m.dispersion(span))
	totals := traffic.Totals{Requests: n, Prompts: n * prompt, Outputs: n * output}
	return &scenarios.Scenario{Streams: streams}, totals, nil
}

// dispersion is that of the arrivals between single scrapes, in the latest part of a span that has them all.
func (m *metricSource) dispersion(span history.Span) float64 {
	const mostScrapes, fewestAnswers = 600, 8
	span = span.Within(m.Detailed[0])
	interval := m.Interval(span)
	if interval <= 0 {
		return 1
	}
	span.From = max(span.From, span.To-mostScrapes*interval)
	// Very short steps would show first tokens, which come together, and not arrivals.
	n := min(len(traffic.Steps(m.Fleet, span)), int(m.Answered(span)/fewestAnswers))
	return traffic.Dispersion(m.arrivals(span.Parts(max(n, 1))))
}

func (m *metricSource) explain(span history.Span, attempts float64, o *Observation) {
	lengths := "Their lengths have the measured means, and shapes that are guesses, as there are no histograms."
	if m.Has(servers.PromptLengths) {
		lengths = "Their lengths have the measured means, and shapes that were guessed from histograms."
	}
	o.noteTraffic("The traffic is that of %s requests in %s, scraped every %s. %s Shorter bursts than a scrape, "+
		"conversations and time-outs do not show.", units.Count(int(math.Round(attempts))), m.title(),
		units.Duration(m.Interval(span.Within(m.Detailed[0])).Round(time.Second/10)), lengths)
	const worthAWord = 0.05
	if rate, _ := m.HitRate(span); rate > worthAWord {
		o.warn(warn.ReuseUnknown, "%s of prompt tokens were cached, which the scenario gives as one shared prefix. "+
			"Metrics do not say which prompts share, so it cannot size a cache: give a request log with sessions",
			units.Share(rate))
	}
	rejected, estimated := m.rejected(span)
	if estimated {
		o.warn(warn.RejectionsEstimated, "%s counts no rejections, so the %s attempts that were turned away are an "+
			"estimate: the calls that came, less those that got a token or still wait",
			m.Engine.Title, units.Count(int(rejected)))
	}
	if rejected > worthAWord*attempts {
		o.warn(warn.RetriesUnknown, "%s of the attempts were rejected, and metrics cannot tell a retry from a new "+
			"request. The demand lies between the %s that were served and all %s, and the scenario has them all: "+
			"give a request log",
			units.Share(rejected/attempts), units.Count(int(attempts-rejected)), units.Count(int(attempts)))
	}
}
