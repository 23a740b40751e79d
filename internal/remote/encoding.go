package remote

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
)

// ErrEncoding is the error for a reply that Unpack cannot read.
var ErrEncoding = errors.New("the reply is compressed, and not by gzip or deflate; turn compression off in the proxy")

// Unpack returns a reply's body. We ask for no compression, but some proxies compress all the same.
// With an error, the body is empty.
func Unpack(resp *http.Response) (body io.Reader, err error) {
	switch strings.ToLower(resp.Header.Get("Content-Encoding")) {
	case "", "identity", "none", "utf-8":
		return resp.Body, nil
	case "gzip", "x-gzip":
		body, err = gzip.NewReader(resp.Body)
	case "deflate":
		body, err = zlib.NewReader(resp.Body)
	default:
		err = ErrEncoding
	}
	if err != nil {
		return http.NoBody, err
	}
	return body, nil
}
