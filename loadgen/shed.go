package loadgen

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/shed"
	"github.com/spillway-llm/spillway/model/record"
)

// verdict is how an attempt ended.
type verdict struct {
	outcome record.Outcome
	code    int // the status that counts, which may have come inside a 200
	reason  string
	message string // not yet scrubbed
}

// relayedStatus finds a worker's status in the error of a prefill/decode
// router, which turns the statuses it does not know into 500.
var relayedStatus = regexp.MustCompile(`(?i)(?:prefill|decode) server error \((\d{3})`)

// judgeError classifies a refusal from its HTTP status, its headers, and the
// body or event that described it.
func judgeError(status int, header http.Header, body string) verdict {
	code, message := describe(body)
	if status != http.StatusOK {
		code = status
	}
	if m := relayedStatus.FindStringSubmatch(message); m != nil {
		code, _ = strconv.Atoi(m[1])
	}
	why := header.Get("X-Llm-D-Request-Dropped-Reason") + " " + header.Get("X-Smg-Error-Code")
	reason, rejected := shed.Judge(code, why+" "+body[:min(len(body), maxStrayBytes)])
	v := verdict{record.Failed, cmp.Or(code, status), reason, cmp.Or(message, strings.TrimSpace(why), http.StatusText(code))}
	if rejected {
		v.outcome = record.Rejected
		if code == 0 || code == http.StatusUnprocessableEntity {
			v.code = http.StatusTooManyRequests // what TGI says outside a stream
		}
	}
	return v
}

var (
	pageTitle = regexp.MustCompile(`(?is)<title>(.*?)</title>`)
	// errorTypes stand in for a status where an error has none.
	errorTypes = map[string]int{
		"overloaded": 429, "rate_limit_error": 429, "ratelimiterror": 429, "rate_limit_exceeded": 429, "too_many_requests": 429,
		"service_unavailable": 503, "serviceunavailableerror": 503, "overloaded_error": 529,
	}
)

// describe finds the status, or 0, and the message in any of the shapes that errors take.
func describe(body string) (code int, message string) {
	body = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(body), "data:"))
	if m := pageTitle.FindStringSubmatch(body); m != nil && strings.HasPrefix(body, "<") {
		return 0, m[1]
	}
	if rest, ok := strings.CutPrefix(body, "{'error'"); ok { // SGLang's router quotes this one key wrongly
		body = `{"error"` + rest
	}
	root := gjson.Parse(body)
	if !root.IsObject() {
		return 0, body
	}
	for _, object := range []gjson.Result{root.Get("error"), root} {
		for _, key := range []string{"code", "status_code", "http_status_code", "status", "type", "error_type"} {
			v := object.Get(key)
			if n := int(v.Int()); n >= 400 && n < 600 {
				code = cmp.Or(code, n)
			}
			code = cmp.Or(code, errorTypes[strings.ToLower(v.Str)])
		}
	}
	for _, path := range []string{"error.message", "error", "message", "detail", "detail.0.msg"} {
		message = cmp.Or(message, root.Get(path).Str)
	}
	return code, message
}

// retryAfter reads Retry-After as seconds or as a date. It returns 0 for neither.
func retryAfter(header http.Header, now time.Time) time.Duration {
	const longest = 24 * time.Hour
	value := header.Get("Retry-After")
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), longest)
	}
	return 0
}
