package loadgen

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/textfile"
)

const (
	connectTimeout = 30 * time.Second
	// idleTimeout is below the 5 s after which uvicorn and llama.cpp close an
	// idle connection. A request that met that close would look like a failure.
	idleTimeout  = 2 * time.Second
	getTimeout   = 10 * time.Second
	maxPageBytes = 16 << 20
)

// client talks to one server. After the preflight it is read-only, and safe for concurrent use.
type client struct {
	Config
	base, endpoint *url.URL
	metrics        []*url.URL
	header         http.Header
	transport      *http.Transport
	scrubber
	form form

	facts
}

func newClient(cfg Config) (*client, error) {
	cfg.API = cmp.Or(cfg.API, Chat)
	cfg.ScrapeEvery = cmp.Or(cfg.ScrapeEvery, DefaultScrapeEvery)
	cfg.StallTimeout = cmp.Or(cfg.StallTimeout, DefaultStallTimeout)
	cfg.OutageTimeout = cmp.Or(cfg.OutageTimeout, DefaultOutageTimeout)
	if err := cfg.checkValues(); err != nil {
		return nil, err
	}
	base, err := parseBase(cfg.URL)
	if err != nil {
		return nil, err
	}
	c := &client{Config: cfg, base: base, endpoint: below(base, apiPaths[cfg.API])}
	for i, raw := range cfg.MetricsURLs {
		u, err := parseAddress(raw)
		if err != nil {
			return nil, inputErrorf("--metrics, address %d: %v; write it like http://127.0.0.1:30000/metrics", i+1, err)
		}
		u.Path = cmp.Or(u.Path, "/metrics")
		c.metrics = append(c.metrics, u)
	}
	c.scrubber = newScrubber(cfg, append([]*url.URL{base}, c.metrics...))
	c.header = requestHeader(cfg, base)
	if c.form, err = newForm(cfg); err != nil {
		return nil, err
	}
	c.transport, err = newTransport(cfg)
	return c, err
}

func requestHeader(cfg Config, base *url.URL) http.Header {
	h := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"spillway"}}
	if base.User != nil {
		h.Set("Authorization", "Basic "+basicCredential(base.User))
	} else if cfg.APIKey != "" {
		h.Set("Authorization", "Bearer "+cfg.APIKey)
	}
	for name, values := range cfg.Header {
		h[http.CanonicalHeaderKey(name)] = values
	}
	return h
}

// newTransport sets no limit on connections, and leaves HTTP/2 off: its cap on
// streams would make requests wait in the client and look like a slow server.
func newTransport(cfg Config) (*http.Transport, error) {
	t := &http.Transport{
		TLSClientConfig:     &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  true, // a compressing proxy holds tokens back
		MaxIdleConnsPerHost: math.MaxInt32,
		IdleConnTimeout:     idleTimeout,
	}
	dial := cfg.Dial
	if dial == nil {
		t.Proxy, dial = http.ProxyFromEnvironment, (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &connection{Conn: newSocket(conn)}, nil
	}
	if cfg.CAFile == "" {
		return t, nil
	}
	pem, err := os.ReadFile(cfg.CAFile)
	if err == nil {
		pem, err = textfile.Decode(pem)
	}
	if err != nil {
		return nil, inputErrorf("--ca-cert: %v", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, inputErrorf("--ca-cert: %s holds no certificate; give a PEM file with BEGIN CERTIFICATE blocks", cfg.CAFile)
	}
	t.TLSClientConfig.RootCAs = roots
	return t, nil
}

// request carries the server's credentials only to the server itself.
func (c *client) request(ctx context.Context, method string, u *url.URL) *http.Request {
	req := &http.Request{Method: method, URL: u, Header: c.header, Host: c.header.Get("Host")}
	if u.Scheme != c.base.Scheme || u.Host != c.base.Host || u.User != nil && u.User != c.base.User {
		req.Header, req.Host = requestHeader(Config{}, u), ""
	}
	return req.WithContext(ctx)
}

// get reads a page. Like every request here, it follows no redirect.
func (c *client) get(ctx context.Context, u *url.URL) (status int, body string, err error) {
	ctx, cancel := context.WithTimeout(ctx, getTimeout)
	defer cancel()
	resp, err := c.transport.RoundTrip(c.request(ctx, http.MethodGet, u))
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	var page strings.Builder
	_, err = io.Copy(&page, io.LimitReader(resp.Body, maxPageBytes))
	return resp.StatusCode, page.String(), err
}

// unreachable explains a failure to get any reply.
func (c *client) unreachable(err error) error {
	hint := "check that the server is running and that --url is right"
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		hint = "give the certificate of its authority with --ca-cert"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		hint = "use a host name that its certificate covers, and check the certificate's dates"
	case errors.As(err, new(tls.RecordHeaderError)):
		hint = "it does not speak TLS; use http://"
	case c.base.Scheme == "http" && strings.Contains(err.Error(), "malformed HTTP"):
		hint = "it does not speak plain HTTP; try https://"
	case errors.Is(err, context.DeadlineExceeded):
		err = errors.New("no answer in time")
	}
	return errors.New("cannot reach " + public(c.base) + ": " + c.clean(err.Error()) + "; " + hint)
}
