package observe

import (
	"fmt"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/observe/internal/calls"
	"github.com/spillway-llm/spillway/model/observe/internal/demand"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// Each table is the same minute of 240 requests, which need 4 replicas, on one replica.
func TestAnOutageGivesItsDemand(t *testing.T) {
	t.Parallel()
	known := must(deploy.Load("testdata/demand/server.yaml"))(t)
	for name, client := range map[string]scenarios.Client{
		"shed": {}, "retries": {Retries: 2, Backoff: 500 * time.Millisecond}, "hangups": {Timeout: 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := must(try(t, Options{Known: known}, "testdata/demand/"+name+".csv"))(t)
			if o.Traffic.Client != client || len(o.Check.Missed) > 0 {
				t.Errorf("the client is %+v, and the check missed %q", o.Traffic.Client, o.Check.Missed)
			}
			near(t, "the demand", o.Check.Replay.Final.Requests, 240, 0.03)
			for replicas, enough := range map[int]bool{2: false, 4: true} {
				p := predict(
					t,
					o.Traffic,
					must(known.With(fmt.Sprint("replicas=", replicas), "router.policy=least_loaded"))(t),
				)
				if met := p.TTFT.P99 <= 3 && p.Outcomes.OK == p.Requests; met != enough {
					t.Errorf("%d replicas give a p99 of %.1f s", replicas, p.TTFT.P99)
				}
			}
		})
	}
}

// asLogged keeps of a prediction what a gateway would.
func asLogged(p []record.Request) (logged []calls.Call) {
	for _, r := range p {
		c := calls.Call{
			Sent:    r.Sent,
			Outcome: r.Outcome,
			Prompt:  int32(r.PromptTokens),
			Output:  int32(r.OutputTokens),
			Cached:  -1,
		}
		c.SetTimes(r.TTFT, r.E2E)
		logged = append(logged, c)
	}
	return logged
}

func TestRetriesAreFoundByLengthAlone(t *testing.T) {
	t.Parallel()
	small, large := []string{"max_queued_requests=8"}, []string{"max_queued_requests=8", "replicas=20"}
	for name, c := range map[string]struct {
		client, rate string
		server       []string
	}{
		"nobody retries":             {"{}", "12", small},
		"once, slowly":               {"{retries: 1, backoff: 5s}", "12", small},
		"five times":                 {"{retries: 5, backoff: 200ms}", "12", small},
		"after time-outs":            {"{retries: 2, timeout: 5s}", "12", nil},
		"nobody, where lengths meet": {"{}", "240", large},
		"twice, where lengths meet":  {"{retries: 2}", "240", large},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(t, "client="+c.client, "streams.0.arrivals={duration: 60s, rate: "+c.rate+"}")
			p := predict(t, s, server(t, c.server...))
			d := must(demand.Recover(asLogged(p.Run.Requests)))(t)
			near(t, "the demand", len(d.Requests), p.Final.Requests, 0.05)
			if d.Client.Retries != s.Client.Retries || d.Client.Timeout != s.Client.Timeout || d.RetriesHidden {
				t.Errorf("the client is %+v; hidden: %v", d.Client, d.RetriesHidden)
			}
			if s.Client.Backoff > 0 {
				near(t, "the back-off", d.Client.Backoff.Seconds(), s.Client.Backoff.Seconds(), 0.1)
			}
		})
	}
}

func TestPromptsOfOneLengthHideRetries(t *testing.T) {
	t.Parallel()
	s := scenario(t, "client.retries=2", "streams.0.prompt_tokens=1500", "streams.0.arrivals={rate: 12, duration: 20s}")
	p := predict(t, s, server(t, "max_queued_requests=8"))
	if o := observed(
		t,
		tableFile(t, p.Run.Requests),
	); !warned(o, warn.RetriesUnknown) ||
		o.Measured.Final.Requests != p.Requests {
		t.Errorf("%d of %d attempts are requests, with %v", o.Measured.Final.Requests, p.Requests, o.Warnings)
	}

	// The text tells them apart, and its size gives the length that a rejection lacks.
	logged := asLogged(p.Run.Requests)
	for i, r := range p.Run.Requests {
		c := &logged[i]
		if c.Identity, c.Bytes, c.HasText = uint32(r.Conversation+1), 6000, true; r.Outcome != record.OK {
			c.Prompt = 0
		}
	}
	d := must(demand.Recover(logged))(t)
	if last := d.Requests[len(d.Requests)-1]; len(d.Requests) != p.Final.Requests || last.Prompt != 1500 {
		t.Errorf("%d requests, want %d; the last is %+v", len(d.Requests), p.Final.Requests, last)
	}
}

// A proxy knows no tokens of a call that failed, and gives each try a new id, but it has their size.
func TestRetriesAreFoundByTheSizeOfTheRequest(t *testing.T) {
	t.Parallel()
	s := scenario(t, "client.retries=2", "streams.0.arrivals={rate: 12, duration: 60s}")
	p := predict(t, s, server(t, "max_queued_requests=8"))
	for _, sized := range []bool{true, false} {
		logged := asLogged(p.Run.Requests)
		for i := range logged {
			c := &logged[i]
			if c.Identity = uint32(i + 1); sized {
				c.Bytes = 4 * c.Prompt
			}
			if !c.OK() {
				c.Prompt = 0
			}
		}
		d := must(demand.Recover(logged))(t)
		if d.RetriesHidden == sized {
			t.Errorf("with sizes: %v; hidden: %v", sized, d.RetriesHidden)
		}
		if sized {
			near(t, "the demand", len(d.Requests), p.Final.Requests, 0.02)
		}
	}
}

// A gateway that does not notice a hang-up logs every try as served.
func TestRetriesOfCallsThatWereServedToNobody(t *testing.T) {
	t.Parallel()
	var logged []calls.Call
	for second := range 100 {
		c := calls.Call{Sent: time.Duration(second) * time.Second, Prompt: 50, Output: 5, HasText: true}
		c.Identity = uint32(second + 1)
		c.SetTimes(0, time.Second)
		switch second % 10 {
		case 0:
			c.SetTimes(0, 8*time.Second)
		case 5:
			c.Identity -= 5
		}
		logged = append(logged, c)
	}
	if d := must(demand.Recover(logged))(t); len(d.Requests) != 90 {
		t.Errorf("%d requests, want 90", len(d.Requests))
	}
}

func TestMissingRepliesAreLikeThoseOfLikePrompts(t *testing.T) {
	t.Parallel()
	var logged []calls.Call
	for i := range int32(200) {
		c := calls.Call{Sent: time.Duration(i) * time.Minute, Prompt: 100 + i + i%2*5000, Output: 500 - i%2*490}
		if i%10 > 7 {
			c.Outcome, c.Output = record.Rejected, 0
		}
		logged = append(logged, c)
	}
	right := 0
	for _, r := range must(demand.Recover(logged))(t).Requests {
		if !r.OK() && (r.Prompt > 5000) == (r.Output == 10) {
			right++
		}
	}
	if right < 36 {
		t.Errorf("%d of 40 drawn replies go with their prompts", right)
	}
}
