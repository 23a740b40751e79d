package evaluate

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

// floodRate, in conversations a second, starts them all at once.
const floodRate = 1e6

// Workload is a scenario, with what one run of it showed.
type Workload struct {
	*Evaluator
	Scenario *scenarios.Scenario
	Targets  Targets

	Size         float64 // requests in a draw
	PromptTokens float64 // in a request, on average
	NewTokens    float64 // those of them that prefill has to compute
	Deviation    float64 // the standard deviation of those
	OutputTokens float64
	Turns        float64 // requests in a conversation

	// Measurable says that the scenario has enough samples for each target, if nothing is shed.
	Measurable bool
}

// Observe learns the workload from one run on open, a deployment that sheds nothing.
func (e *Evaluator) Observe(s *scenarios.Scenario, open *deploy.Deployment) (*Workload, error) {
	patient := s.WithClients(func(_ int, c *scenarios.Client) { c.Timeout = 0 })

	var sum totals
	result := e.watch(patient, open, Own, sum.add)
	switch {
	case e.Err() != nil:
		return nil, e.Err()
	case sum.served == 0 && sum.failed > 0:
		return nil, errors.New(
			"no request of the scenario fits the KV pool: check kv.device_tokens and the prompt lengths")
	case sum.served == 0:
		return nil, errors.New("the scenario sends no requests: raise its load, rates or durations")
	}
	_, lacking := Unmeasured(slo.Judge(s, &result.Summary))
	computed := sum.computed / sum.served
	return &Workload{
		Evaluator: e, Scenario: s, Targets: TargetsOf(s),
		Size:         max(float64(s.Size()), sum.served), // a scenario cannot foresee its closed loops
		PromptTokens: max(1, sum.prompt/sum.served),
		NewTokens:    max(1, computed),
		Deviation:    math.Sqrt(max(0, sum.squared/sum.served-computed*computed)),
		OutputTokens: sum.output / sum.served,
		Turns:        sum.served / max(1, sum.conversations),
		Measurable:   !lacking,
	}, nil
}

// totals are over a run's attempts. Tokens are of those that were served.
type totals struct {
	served, conversations, failed     float64
	prompt, computed, squared, output float64
}

func (t *totals) add(r *record.Request) {
	if r.Outcome != record.OK {
		t.failed++
		return
	}
	t.served++
	if r.Turn == 0 {
		t.conversations++
	}
	computed := float64(r.PromptTokens - max(r.CachedTokens, 0))
	t.prompt += float64(r.PromptTokens)
	t.computed += computed
	t.squared += computed * computed
	t.output += float64(r.OutputTokens)
}

// Try is Judge for settings that are only a guess, under which a closed loop may run away.
func (w *Workload) Try(s *scenarios.Scenario, d *deploy.Deployment, draw int) Score {
	if !w.HasClosedLoop() {
		return w.Judge(s, d, draw)
	}
	return w.untilLost(s, d, Ordeal{Draw: draw}, neverLost)
}

// Unmeasured returns the first target of a verdict that lacks the samples to pass.
func Unmeasured(v slo.Verdict) (slo.Finding, bool) {
	for _, finding := range v {
		if finding.Lack != slo.NoLack {
			return finding, true
		}
	}
	return slo.Finding{}, false
}

// Satisfied reports whether no settings could earn a better verdict. That is a pass, or, on a scenario that is too
// small for any run to pass, no miss.
func (w *Workload) Satisfied(v slo.Verdict) bool {
	if w.Measurable {
		return v.Passed()
	}
	return !v.Missed()
}

// Load is the key load of s, or its default.
func Load(s *scenarios.Scenario) float64 { return cmp.Or(s.Load, 1) }

// AtLoad returns s with another value of that key.
func AtLoad(s *scenarios.Scenario, load float64) *scenarios.Scenario {
	scaled := *s
	scaled.Load = load
	return &scaled
}

// Draws is how many draws of the scenario a budget of requests pays for.
func (w *Workload) Draws(budget float64, most int) int { return min(max(int(budget/w.Size), 1), most) }

// IsCertain reports whether other draws of the scenario on d are the same as its own.
func (w *Workload) IsCertain(d *deploy.Deployment) bool {
	var draws [2]record.Summary
	parallel.For(len(draws), func(draw int) { draws[draw] = w.Try(w.Scenario, d, draw).Summary })
	return reflect.DeepEqual(draws[0], draws[1])
}

// HasClosedLoop reports whether a faster server would be sent more requests.
func (w *Workload) HasClosedLoop() bool {
	return slices.ContainsFunc(w.Scenario.Streams, func(s scenarios.Stream) bool { return s.Arrivals.Concurrency > 0 })
}

// Burst returns n opening requests of the mix of s, all sent at one instant, with its clients and its SLO.
func Burst(s *scenarios.Scenario, n int) *scenarios.Scenario {
	source := s.Sustained(floodRate, n)
	streams := make([]scenarios.Replayed, len(source.Streams))
	for i, stream := range source.Streams {
		streams[i].Name = stream.Name
	}
	driver := source.Start(scenarios.Draw{Seed: s.Seed})
	for range n {
		if _, more := driver.Peek(); !more {
			break
		}
		// No attempt is ever done, so none is recycled and no later turn follows.
		a := driver.Pop()
		stream := &streams[a.Stream]
		stream.Entries = append(stream.Entries, scenarios.Entry{
			Prompt: a.Prompt, PromptTokens: a.PromptTokens, CachedTokens: a.CachedTokens,
			OutputTokens: a.OutputTokens, OutputLimit: a.OutputLimit, Priority: a.Priority,
		})
	}
	return s.Replay(streams)
}
