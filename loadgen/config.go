package loadgen

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/spillway-llm/spillway/loadgen/internal/codec"
	"github.com/spillway-llm/spillway/scenarios"
)

// API names the endpoint that takes the load.
type API string

// The supported endpoints.
const (
	Chat        API = "chat"        // /v1/chat/completions
	Completions API = "completions" // /v1/completions
	SGLang      API = "sglang"      // /generate
	Responses   API = "responses"   // /v1/responses
	Anthropic   API = "anthropic"   // /v1/messages
)

// What the zero values of a Config stand for.
const (
	DefaultScrapeEvery   = time.Second
	DefaultStallTimeout  = 2 * time.Minute
	DefaultOutageTimeout = 15 * time.Second
)

// minScrapeEvery keeps scraping from becoming a load of its own.
const minScrapeEvery = 10 * time.Millisecond

// Config says where and how to send load. Only URL is needed. Messages name its
// fields by the flags of the spillway command that set them.
type Config struct {
	URL      string // with or without a scheme, /v1 or the endpoint's path; or an API's base, such as /v1beta/openai
	API      API    // empty means Chat
	Model    string // empty means the first that the server lists
	TokenIDs bool   // send token ids, not words; not for Chat

	// APIKey and the values of Header and Body are kept out of every result.
	APIKey string
	Header http.Header
	Body   map[string]json.RawMessage // extra fields; null removes a default one, and stream may be false
	CAFile string                     // PEM certificates to trust beside the system's

	MetricsURLs []string      // empty means the server's own /metrics, if it has one
	ScrapeEvery time.Duration // negative turns scraping off

	// SkipPreflight leaves out the two small requests that check the API and
	// measure how the server counts tokens.
	SkipPreflight bool

	// Runs with one RunID send the same text. Without it they do so if they have
	// one StartAt; with neither, the text is fresh.
	RunID         string
	StartAt       time.Time // zero means as soon as the server has been checked
	Shard, Shards int       // zero Shards means the whole scenario

	StopTTFT     time.Duration // stop when a request has waited this long for a token; 0 never
	StopFailures int           // stop at this many failed attempts; 0 never

	StallTimeout  time.Duration // stop when no open stream has moved for this long
	OutageTimeout time.Duration // stop when no connection could be made for this long

	// Progress is called a few times a second, from one goroutine at a time.
	Progress func(Progress)
	// Dial replaces the network, for a server in the same process.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Progress is the state of a run so far.
type Progress struct {
	Phase                           string        // what is going on, if not a scenario's load
	Elapsed                         time.Duration // negative before StartAt
	Sent, InFlight                  int
	OK, Rejected, Abandoned, Failed int
	TTFT                            time.Duration // of the latest first token
}

// InputError is a mistake in the Config or the scenario, not a fault of the server.
type InputError struct{ Message string }

func (e *InputError) Error() string { return e.Message }

func inputErrorf(format string, args ...any) error {
	return &InputError{fmt.Sprintf(format, args...)}
}

// Check reports a mistake in c as an InputError. It sends nothing.
func (c Config) Check() error {
	_, err := newClient(c)
	return err
}

func (c Config) withDefaults() Config {
	c.API = cmp.Or(c.API, Chat)
	c.ScrapeEvery = cmp.Or(c.ScrapeEvery, DefaultScrapeEvery)
	c.StallTimeout = cmp.Or(c.StallTimeout, DefaultStallTimeout)
	c.OutageTimeout = cmp.Or(c.OutageTimeout, DefaultOutageTimeout)
	return c
}

// draw is this process's share of the scenario.
func (c Config) draw(s *scenarios.Scenario) scenarios.Draw {
	return scenarios.Draw{Seed: s.Seed, Shard: c.Shard, Shards: c.Shards}
}

func (c Config) chooseCodec() (codec.Codec, error) {
	api, known := codec.Named(string(c.API))
	switch {
	case !known:
		return nil, inputErrorf("--api %q: use %s", c.API, apiChoices())
	case c.TokenIDs && !api.Layout().TakesIDs():
		return nil, inputErrorf("--token-ids: the %s API takes only text; add --api %s or --api %s",
			c.API, Completions, SGLang)
	}
	return api, nil
}

// apiChoices lists the APIs as "a, b or c".
func apiChoices() string {
	var names []string
	for _, api := range codec.All() {
		names = append(names, api.Layout().Name)
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

func (c Config) checkNumbers() error {
	switch {
	case c.Shard < 0 || c.Shards < 0 || c.Shard >= max(c.Shards, 1):
		return inputErrorf("--shard %d/%d: shards count from 0, so I/N needs I below N", c.Shard, c.Shards)
	case c.StopTTFT < 0 || c.StopFailures < 0 || c.StallTimeout < 0 || c.OutageTimeout < 0:
		return inputErrorf("--stop-ttft, --stop-failures, --stall-timeout and --outage-timeout cannot be negative")
	case c.ScrapeEvery > 0 && c.ScrapeEvery < minScrapeEvery:
		return inputErrorf("--scrape-every %v: use %v or more, or 0 for no scraping", c.ScrapeEvery, minScrapeEvery)
	}
	return nil
}

// checkHeaders quotes no value, as any may be a secret.
func (c Config) checkHeaders() error {
	if !httpguts.ValidHeaderFieldValue(c.APIKey) {
		return inputErrorf("the API key holds a line break or a control character: set it again")
	}
	return checkHeader("--header", c.Header)
}

// checkHeader starts its errors with the place where the header was given.
func checkHeader(place string, header http.Header) error {
	for name, values := range header {
		if !httpguts.ValidHeaderFieldName(name) {
			return inputErrorf("%s: a name holds a space or another character that HTTP forbids; "+
				"write 'Name: value'", place)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return inputErrorf("%s %s: the value holds a line break or a control character", place, name)
			}
		}
	}
	return nil
}
