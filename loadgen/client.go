package loadgen

import (
	"cmp"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spillway-llm/spillway/internal/probe"
	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen/internal/codec"
	"github.com/spillway-llm/spillway/loadgen/internal/exchange"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// client is a Config made ready for one server, and what has been learnt of
// that server. After the preflight it is read-only, and safe for concurrent use.
type client struct {
	Config
	server  *remote.Server
	root    rootKind
	metrics []*url.URL // as the user named them
	api     codec.Codec
	common  *lane
	lanes   []*lane // by stream
	// prioritized says that the scenario has priorities. A lane's form says whether they are sent.
	prioritized bool

	facts    probe.Facts
	warnings []record.Warning
}

// newClient sends nothing. Every error is an InputError.
func newClient(cfg Config) (*client, error) {
	c := &client{Config: cfg.withDefaults()}
	api, err := c.chooseCodec()
	if err = cmp.Or(err, c.checkNumbers(), c.checkHeaders()); err != nil {
		return nil, err
	}
	root, kind, err := parseRoot(c.URL)
	if err != nil {
		return nil, err
	}
	if c.metrics, err = parseMetricsURLs(c.MetricsURLs); err != nil {
		return nil, err
	}

	access := remote.Access{
		Root: root, Others: c.metrics, APIKey: c.APIKey, Header: c.apiHeader(api.Layout()), CAFile: c.CAFile,
		Dial: c.Dial, Wrap: exchange.Wrap,
	}
	for _, value := range c.Body {
		access.Body = append(access.Body, value)
	}
	if c.server, err = remote.New(access); err != nil {
		return nil, inputErrorf("%v", err)
	}
	c.api, c.root = api, kind
	c.server = c.server.Unversioned(kind == unversioned)
	c.common = &lane{body: c.Body}
	return c, c.connect(c.common)
}

// apiHeader is what an API needs in each request, under the user's own headers.
func (c *client) apiHeader(layout codec.Layout) http.Header {
	header := http.Header{}
	if layout.KeyHeader != "" && c.APIKey != "" {
		header.Set(layout.KeyHeader, c.APIKey)
	}
	maps.Copy(header, layout.Header)
	for name, values := range c.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	return header
}

func parseMetricsURLs(addresses []string) (urls []*url.URL, err error) {
	for i, raw := range addresses {
		u, err := remote.ParseAddress(raw)
		if err != nil {
			return nil, inputErrorf("--metrics, address %d: %v; write it like http://127.0.0.1:30000/metrics", i+1, err)
		}
		u.Path = cmp.Or(u.Path, probe.MetricsPath)
		urls = append(urls, u)
	}
	return urls, nil
}

func (c *client) warn(w record.Warning) { c.warnings = append(c.warnings, w) }

// salts choose a run's text: of what conversations share, and of the rest.
type salts struct{ shared, private uint64 }

func freshSalts() salts { return salts{rand.Uint64(), rand.Uint64()} }

// chooseSalts gives fresh text, unless runs or shards must agree on it.
func (c *client) chooseSalts(s *scenarios.Scenario) salts {
	id := c.RunID
	if id == "" && !c.StartAt.IsZero() {
		id = strconv.FormatInt(c.StartAt.UnixNano(), 10)
	}
	switch {
	case id != "":
		return salts{shared: hash("shared " + id), private: hash("private " + id)}
	case c.Shards > 1:
		c.warn(warn.ShardText.Newf("without --start-at or --run-id, the shards' shared prefixes " +
			"have the same text in every run, and may already be cached"))
		return salts{shared: hash(s.Fingerprint() + strconv.FormatUint(s.Seed, 10)), private: rand.Uint64()}
	default:
		return freshSalts()
	}
}

func hash(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text)) // a hash never fails
	return h.Sum64()
}
