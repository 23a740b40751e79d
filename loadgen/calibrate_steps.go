package loadgen

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// room is the most tokens that a prompt and its output may have together.
func (k *calibration) room() int {
	room := math.MaxInt32
	for _, limit := range []int{k.server.ContextTokens, k.inputTokens, k.server.DeviceTokens} {
		if limit > 0 {
			room = min(room, limit-limit/20) // a tokenizer may count more than was meant
		}
	}
	return room
}

// sweeper times single requests on the idle server, and joins them into one run.
type sweeper struct {
	*calibration
	run     *record.Run
	seconds float64
	end     time.Time
	refusal string // the last, for when nothing is served
}

// sweep doubles the prompt for as long as the time allows, then repeats the
// lengths out of order, so that drift in speed does not pass for an effect of length.
func (k *calibration) sweep(seconds float64) error {
	s := &sweeper{calibration: k, seconds: seconds, end: time.Now().Add(duration(seconds))}
	goal := min(k.wantPrompt, k.room()-min(64, k.room()/4))
	lengths, err := s.ascend(goal)
	if err != nil {
		return err
	}
	if len(lengths) == 0 {
		return errors.New("cannot calibrate: the server served no request (" + cmp.Or(s.refusal, "out of time") + "); it must be healthy and otherwise idle")
	}
	if k.longest = slices.Max(lengths); k.longest < k.wantPrompt/2 && k.longest < goal {
		k.warn(warnShortBudget, "prompts were measured up to %d tokens, not %d, so longer ones are extrapolated; a larger --budget may reach them", k.longest, goal)
	}
	for range 4 {
		for _, i := range k.random.Perm(len(lengths)) {
			if k.prefill.at(lengths[i]) > time.Until(s.end).Seconds() {
				continue
			}
			if _, err := s.time(lengths[i]); err != nil {
				return err
			}
		}
	}
	k.runs = append(k.runs, s.run)
	return nil
}

func (s *sweeper) ascend(goal int) (served []int, err error) {
	doubted := false
	for n, misses := min(shortPrompt, goal), 0; misses < 3; {
		r, err := s.time(n)
		switch {
		case err != nil:
			return nil, err
		case r.Reason == record.ReasonBadRequest && len(served) > 0: // a context limit that it did not tell of
			s.inputTokens = served[len(served)-1] + 64
			return served, nil
		case r.Outcome != record.OK:
			misses++
			continue
		}
		served = append(served, n)
		next := 2 * n
		if n < 512 {
			next = 4 * n
		}
		if 3*next > 2*goal {
			next = goal
		}
		// Leave some time for repeats.
		affordable := func() int { return s.prefill.within(time.Until(s.end).Seconds()-s.seconds/6, n, next) }
		if n < 512 && affordable() < next && !doubted {
			// So short a prompt was probably slow by chance, as on a cold server.
			doubted = true
			if _, err := s.time(n); err != nil {
				return nil, err
			}
		}
		if next = affordable(); 4*next < 5*n {
			break
		}
		n = next
	}
	return served, nil
}

// time sends one request. Every other one has an output long enough to time decode.
func (s *sweeper) time(prompt int) (record.Request, error) {
	output := shortOutput
	if len(s.step.points) > 0 && len(s.run.Requests)%2 == 1 {
		output = max(clamp(s.seconds/60/s.step.at(1), 8, min(64, s.room()-prompt)), shortOutput)
	}
	one, err := s.measure("length sweep", distinct(1, prompt, output), 1, s.seconds+5)
	if err != nil || len(one.Requests) == 0 {
		return record.Request{Outcome: record.Failed}, err
	}
	r := one.Requests[0]
	if r.Outcome != record.OK {
		s.refusal = r.Error
		return r, nil
	}
	s.prefill.add(prompt, r.TTFT.Seconds())
	if itl, _ := r.ITL(); len(s.step.points) == 0 || output > shortOutput {
		// Tokens that came in one piece give no time, so assume a fast server.
		s.step.points = []curvePoint{{1, max(itl.Seconds(), 1e-3)}}
	}

	if s.run == nil {
		s.run = &record.Run{Meta: one.Meta}
		s.run.Warnings = nil // one request is too few to judge
	}
	shift := one.Start.Sub(s.run.Start)
	r.Seq, r.Conversation = len(s.run.Requests), len(s.run.Requests)
	r.Scheduled, r.Dispatched, r.Sent, r.Prompt = r.Scheduled+shift, r.Dispatched+shift, r.Sent+shift, nil
	s.run.Requests = append(s.run.Requests, r)
	return r, nil
}

// marginal is what a prompt adds to a busy server's work: its TTFT without the fixed part.
func (k *calibration) marginal(prompt int) float64 {
	return max(k.prefill.at(prompt)-k.prefill.at(0), k.prefill.at(prompt)/4)
}

// tokenCost is what one output token adds, in the largest batch that was measured.
func (k *calibration) tokenCost() float64 {
	p := k.step.points[len(k.step.points)-1]
	return p.cost / p.size
}

// decode runs batches of several sizes with short contexts, and of two with long ones.
func (k *calibration) decode(seconds float64) error {
	type batch struct {
		size int
		long bool
	}
	// A batch must fit the running slots, and leave time to decode once it is prefilled.
	slots := clamp(seconds/10/k.marginal(shortPrompt), 2, cmp.Or(k.server.MaxRunningRequests*max(k.server.DP, 1), math.MaxInt32))
	batches := slices.Compact([]batch{{min(4, slots), false}, {min(16, slots), false}, {min(64, slots), false}, {min(3, slots), true}, {min(12, slots), true}})
	each := seconds / float64(len(batches))
	for _, b := range batches {
		if b.size < 2 {
			continue // the sweep has timed one request alone
		}
		prompt := min(shortPrompt, k.longest)
		if b.long {
			prompt = k.prefill.within(0.6*each/float64(b.size), prompt, min(k.longest, k.room()*3/4))
		}
		filling := float64(b.size) * k.marginal(prompt)
		output := clamp((0.9*each-filling)/k.step.at(b.size), shortOutput, min(256, k.room()-prompt))
		if output < shortOutput || filling+float64(output)*k.step.at(b.size) > 1.5*each {
			continue
		}
		// Arriving as fast as they are prefilled, they all get past a short queue limit.
		entries := distinct(b.size, prompt, output)
		for i := range entries {
			entries[i].At = time.Duration(i) * duration(k.marginal(prompt))
		}
		run, err := k.keep(fmt.Sprintf("decode %d x %d tokens", b.size, prompt), entries, 0, each)
		if err != nil {
			return err
		}
		if s := run.Summary(record.Targets{}); !b.long && s.Outcomes.OK > 1 {
			k.step.add(s.Outcomes.OK, max((s.Duration-filling)/float64(output), s.ITL.P50, k.step.at(1)))
		}
	}
	return nil
}

// mixed draws prompts of a quarter to seven quarters of mean, until they add up to work seconds.
func (k *calibration) mixed(mean, output int, work float64, most int) (entries []scenarios.Entry, total float64) {
	for len(entries) < most {
		prompt := clamp(float64(mean)*(0.25+1.5*k.random.Float64()), shortPrompt, min(k.longest, k.room()-output))
		cost := k.marginal(prompt) + float64(output)*k.tokenCost()
		if total+cost > work && len(entries) >= 2 {
			break
		}
		total += cost
		entries = append(entries, scenarios.Entry{PromptTokens: prompt, OutputTokens: output})
	}
	return entries, total
}

// burst queues longer prompts of mixed lengths, which shows how they are batched.
func (k *calibration) burst(seconds float64) error {
	mean := k.prefill.within(seconds/12, shortPrompt, k.longest*4/7)
	entries, _ := k.mixed(mean, 2*shortOutput, 0.8*seconds, 48)
	for i := range entries {
		entries[i].At = time.Duration(i) * 2 * time.Millisecond // far enough apart to fix their order
	}
	_, err := k.keep("burst", entries, 0, seconds)
	return err
}

// limit sends ever larger bursts of short prompts until some are rejected.
// Long prompts go first, and keep the server busy while the rest arrive.
func (k *calibration) limit(seconds float64) error {
	const most = 1024
	end := time.Now().Add(duration(seconds))
	hold := min(seconds/7, 1)
	long := k.prefill.within(hold, shortPrompt, k.longest)
	blockers := clamp(hold/k.prefill.at(long), 1, 3)
	hold = float64(blockers) * k.prefill.at(long)

	each := k.marginal(shortPrompt) + shortOutput*k.tokenCost()
	tried := 0
	for size := clamp((0.8*seconds-hold)/each, 8, 64); 2*size > 3*tried; {
		entries := append(distinct(blockers, long, shortOutput), distinct(size, min(shortPrompt, k.longest), shortOutput)...)
		for i := blockers; i < len(entries); i++ {
			entries[i].At = duration(hold * (0.05 + 0.25*float64(i)/float64(len(entries))))
		}
		run, err := k.keep(fmt.Sprintf("limit %d", len(entries)), entries, 0, time.Until(end).Seconds())
		if err != nil {
			return err
		}
		s := run.Summary(record.Targets{})
		if s.Outcomes.OK < s.Requests || !run.Complete {
			return nil
		}
		if k.server.Mode == "prefill" {
			// Only a router's cap was sought. Each request shakes hands with a decode server,
			// so the timings of this flood would pass for slow prefill.
			k.runs = k.runs[:len(k.runs)-1]
		}
		each, tried = max(s.Duration-hold, s.Duration/10)/float64(size), size
		size = clamp((0.9*time.Until(end).Seconds()-hold)/each, 0, min(5*size, most))
	}
	return nil
}

// overload offers Poisson arrivals at one and a half times what the server seems able to take.
func (k *calibration) overload(seconds float64) error {
	const requests, load = 40, 1.5
	each := 0.8 * seconds / requests
	output := max(clamp(each/3/k.tokenCost(), 0, min(k.wantOutput, k.room()/4, int(seconds/8/k.step.at(1)))), shortOutput)
	mean := k.prefill.within(each-float64(output)*k.tokenCost(), shortPrompt, k.longest*4/7)
	entries, work := k.mixed(mean, output, 0.75*seconds, 400)
	var at float64
	for i := range entries {
		entries[i].At = duration(at)
		at += k.random.ExpFloat64() * work / load / float64(len(entries))
	}
	_, err := k.keep("overload", entries, 0, seconds)
	return err
}

// prefixes writes many prefixes, then reads back ever older ones. The oldest
// that is still found shows how much the cache holds.
func (k *calibration) prefixes(seconds float64) error {
	const tail, few = 16, 8
	page := max(k.server.PageTokens, 64)
	length := (k.prefill.within(seconds/28, 2*page+tail, k.longest) - tail) / page * page
	if length <= 0 {
		return nil
	}
	affordable := 0.9 * seconds / (k.prefill.at(length+tail) + shortOutput*k.step.at(1))
	// Past what the cache holds, a read costs as much as a write.
	count := clamp(affordable-1.5*math.Log2(1+affordable), 1, 256)
	if k.server.DeviceTokens > count*length {
		count = min(count, few) // nothing would be evicted
	}

	var entries []scenarios.Entry
	add := func(prefix int) {
		prompt := []scenarios.Segment{{ID: uint64(1 + prefix), Tokens: length}, {ID: uint64(1 + count + len(entries)), Tokens: tail}}
		entries = append(entries, scenarios.Entry{Prompt: prompt, PromptTokens: length + tail, OutputTokens: shortOutput})
	}
	for prefix := range count {
		add(prefix)
	}
	for distance := 1; distance < count; distance += max(distance/2, 1) {
		add(count - distance)
	}
	add(0)
	_, err := k.keep("prefixes", entries, 1, seconds)
	return err
}
