package loadgen

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"

	"github.com/spillway-llm/spillway/loadgen/internal/codec"
	"github.com/spillway-llm/spillway/loadgen/internal/exchange"
	"github.com/spillway-llm/spillway/scenarios"
)

// lane is how the requests of some streams are made, and what has been learnt of the server's way with
// them. Streams with the same model, body and headers share one.
type lane struct {
	stream string // the first that has it; empty for the lane of streams with no keys of their own
	model  string // empty for the run's
	header http.Header
	body   codec.Fields // the run's, with the stream's over them

	newerLimit bool     // the server refuses the usual name of the limit on output
	dropped    []string // the fields of ours that it refuses
	sender     exchange.Sender

	templateTokens int     // that the server adds to each prompt
	tokensPerWord  float64 // 0 until measured
}

// assignLanes gives each stream of s its lane. It sends nothing.
func (c *client) assignLanes(s *scenarios.Scenario) error {
	type keys struct{ model, body, headers string }
	made := map[keys]*lane{{}: c.common}
	for i := range s.Streams {
		st := &s.Streams[i]
		if c.TokenIDs && st.Dataset.Path != "" {
			return inputErrorf("--token-ids: the stream %s has a dataset, which is text; leave the flag out",
				st.Name)
		}
		own := keys{st.Model, st.Body, st.Headers}
		if made[own] == nil {
			l, err := c.newLane(st)
			if err != nil {
				return err
			}
			made[own] = l
		}
		c.lanes = append(c.lanes, made[own])
	}
	return nil
}

func (c *client) newLane(st *scenarios.Stream) (l *lane, err error) {
	l = &lane{stream: st.Name, model: st.Model, body: codec.Fields{}}
	maps.Copy(l.body, c.Body)
	if st.Model != "" {
		delete(l.body, c.api.Layout().Model)
	}
	if json.Unmarshal([]byte(cmp.Or(st.Body, "{}")), &l.body) != nil {
		return nil, inputErrorf("streams.%s.body: it is not a JSON object", st.Name)
	}
	if st.Model != "" && c.api.Layout().Model == "" {
		return nil, inputErrorf("streams.%s.model: the %s API names no model; for an adapter, give body.lora_path",
			st.Name, c.API)
	}
	if l.header, err = headerOf(st); err != nil {
		return nil, err
	}
	return l, c.connect(l)
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// headerOf returns a stream's own headers, with the variables that they name. A null one has no values.
func headerOf(st *scenarios.Stream) (header http.Header, err error) {
	place := fmt.Sprintf("streams.%s.headers", st.Name)
	var given map[string]*string
	if json.Unmarshal([]byte(cmp.Or(st.Headers, "{}")), &given) != nil {
		return nil, inputErrorf("%s: it is not a JSON object of texts", place)
	}
	expand := func(reference string) string {
		name := reference[len("${") : len(reference)-len("}")]
		if os.Getenv(name) == "" {
			err = inputErrorf("%s: the environment variable %s is not set", place, name)
		}
		return os.Getenv(name)
	}
	header = http.Header{}
	for name, value := range given {
		header[http.CanonicalHeaderKey(name)] = nil
		if value != nil {
			header.Set(name, variable.ReplaceAllStringFunc(*value, expand))
		}
	}
	return header, cmp.Or(err, checkHeader(place, header))
}

// laneOf returns the common lane for a scenario whose streams were given none.
func (c *client) laneOf(stream int) *lane {
	if stream < len(c.lanes) {
		return c.lanes[stream]
	}
	return c.common
}

// lanesInUse lists each lane once, in the order of the streams.
func (c *client) lanesInUse() []*lane {
	lanes := []*lane{c.laneOf(0)}
	for _, l := range c.lanes {
		if !slices.Contains(lanes, l) {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

// connect makes a lane's sender. Call it again after changing the lane, or learning more of the server.
func (c *client) connect(l *lane) error {
	body := codec.Fields{}
	var values [][]byte
	for key, value := range l.body {
		body[key], values = value, append(values, value)
	}
	for _, field := range l.dropped {
		body[field] = []byte("null")
	}
	layout := c.api.Layout()
	form, err := codec.NewForm(layout, codec.Options{
		Model: cmp.Or(l.model, c.Model), TokenIDs: c.TokenIDs, Priorities: c.prioritized,
		Body: body, NewerLimit: l.newerLimit,
	})
	if err != nil && l.stream != "" {
		return inputErrorf("streams.%s.body.%v", l.stream, err)
	} else if err != nil {
		return inputErrorf("--body %v", err)
	}
	l.sender = exchange.Sender{
		Server: c.server.With(l.header, values), Endpoint: c.server.URL(layout.Path), Codec: c.api, Form: form,
		ShedsByCutting: c.facts.ShedsByCutting(),
	}
	return nil
}

// whose ends a sentence about a lane's requests.
func (l *lane) whose() string {
	if l.stream == "" {
		return ""
	}
	return " of the stream " + l.stream
}

// request is what is sent for an attempt of s: its prompt corrected for the server's tokenizer, and its
// priority for the server's order.
func (c *client) request(l *lane, s *scenarios.Scenario, a *scenarios.Attempt, salt salts) codec.Request {
	text := scenarios.Text{
		SharedSalt: salt.shared, PrivateSalt: salt.private, Overhead: l.templateTokens, TokensPerWord: l.tokensPerWord,
	}
	r := codec.Request{MaxTokens: max(a.OutputTokens, 1), Priority: a.Priority}
	if c.facts.Server.LowPriorityFirst {
		r.Priority = -a.Priority // which keeps the differences, on which a threshold for preemption acts
	}
	if c.TokenIDs {
		r.Prompt = func(dst []byte) []byte { return text.AppendIDs(dst, a.Prompt) }
	} else {
		r.Prompt = func(dst []byte) []byte { return text.AppendWords(dst, a.Prompt) }
	}
	if s != nil {
		r.Messages = text.Messages(s, a)
	}
	return r
}
