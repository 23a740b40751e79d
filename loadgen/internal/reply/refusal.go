package reply

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// maxErrorBytes is as much of an error as is judged. What follows is an echo of the request or a stack.
	maxErrorBytes = 4 << 10
	// maxRetryAfter keeps an absurd header from overflowing a Duration.
	maxRetryAfter = 24 * time.Hour
	// misquotedError starts an error of SGLang's router, which quotes this one key wrongly.
	misquotedError = "{'error'"

	statusOverloaded = 529 // no standard status
	lastErrorStatus  = 599
)

var (
	// relayedStatus finds a worker's status in the error of a prefill/decode
	// router, which turns the statuses it does not know into 500.
	relayedStatus = regexp.MustCompile(`(?i)(?:prefill|decode) server error \((\d{3})`)
	pageTitle     = regexp.MustCompile(`(?is)<title>(.*?)</title>`)

	// Where errors hold their status and their message, the most trusted first.
	statusKeys   = []string{"code", "status_code", "http_status_code", "status", "type", "error_type"}
	messagePaths = []string{"error.message", "error", "message", "detail", "detail.0.msg", "0.error.message"}

	// statusOfType stands in where an error has a type and no status.
	statusOfType = map[string]int{
		"overloaded":              http.StatusTooManyRequests,
		"rate_limit_error":        http.StatusTooManyRequests,
		"ratelimiterror":          http.StatusTooManyRequests,
		"rate_limit_exceeded":     http.StatusTooManyRequests,
		"too_many_requests":       http.StatusTooManyRequests,
		"service_unavailable":     http.StatusServiceUnavailable,
		"serviceunavailableerror": http.StatusServiceUnavailable,
		"overloaded_error":        statusOverloaded,
	}
)

// judgeError classifies a refusal from its HTTP status, its headers, and the
// body or event that described it.
func judgeError(status int, header http.Header, body string) Verdict {
	code, message := readError(body)
	if status != http.StatusOK {
		code = status
	}
	if m := relayedStatus.FindStringSubmatch(message); m != nil {
		code, _ = strconv.Atoi(m[1])
	}
	inHeaders := explanation(header)
	reason, rejected := servers.Judge(code, inHeaders+" "+body[:min(len(body), maxErrorBytes)])

	v := Verdict{record.Failed, cmp.Or(code, status), reason, cmp.Or(message, inHeaders, http.StatusText(code))}
	if rejected {
		v.Outcome = record.Rejected
		// Inside a stream, TGI sheds with no status or with 422. Outside one it says 429.
		if code == 0 || code == http.StatusUnprocessableEntity {
			v.Code = http.StatusTooManyRequests
		}
	}
	return v
}

// explanation joins the headers in which servers say why they refused.
func explanation(header http.Header) string {
	var said []string
	for _, name := range servers.ErrorHeaders() {
		said = append(said, header.Get(name))
	}
	return strings.TrimSpace(strings.Join(said, " "))
}

// readError finds the status, or 0, and the message in any of the shapes that errors take.
func readError(body string) (code int, message string) {
	body = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(body), "data:"))
	if m := pageTitle.FindStringSubmatch(body); m != nil && strings.HasPrefix(body, "<") {
		return 0, m[1]
	}
	if rest, ok := strings.CutPrefix(body, misquotedError); ok {
		body = `{"error"` + rest
	}
	root := gjson.Parse(body)
	if root.Type != gjson.JSON || root.IsArray() && !root.Get("0.error").Exists() {
		return 0, body
	}
	for _, path := range messagePaths {
		message = cmp.Or(message, root.Get(path).Str)
	}
	if field := root.Get("detail.0.loc|@reverse|0").Str; field != "" { // where FastAPI names what it refuses
		message = field + ": " + message
	}
	return cmp.Or(statusIn(root.Get("error")), statusIn(root)), message
}

func statusIn(object gjson.Result) int {
	for _, key := range statusKeys {
		value := object.Get(key)
		if n := int(value.Int()); n >= http.StatusBadRequest && n <= lastErrorStatus {
			return n
		}
		if status, ok := statusOfType[strings.ToLower(value.Str)]; ok {
			return status
		}
	}
	return 0
}

// retryAfter reads Retry-After as seconds or as a date. It returns 0 for neither.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
