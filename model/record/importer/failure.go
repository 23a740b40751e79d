package importer

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/shed"
	"github.com/spillway-llm/spillway/model/record"
)

const statusClientClosed = 499

var (
	// statusInText finds the status in the ways that Python's clients and JSON errors word it.
	statusInText = regexp.MustCompile(`(?i)(?:\berror|status|code|http(?:/[\d.]+)?)["'\\:= (]+([45]\d\d)\b|^([45]\d\d)\b`)
	exception    = regexp.MustCompile(`\b[A-Z]\w{1,50}(?:Error|Timeout|Exception)\b`)
	clientGaveUp = regexp.MustCompile(`(?i)time(?:d )?out|cancel`)
	noConnection = regexp.MustCompile(`(?i)connect`)
)

// succeed marks r as ok. checkReplies takes that back if it has no tokens.
func succeed(r *record.Request) {
	r.Outcome, r.Status, r.Code = record.OK, http.StatusOK, http.StatusOK
}

// fail sets r's outcome from a status, or 0, and a load tester's error text.
// The text is not kept, since it may quote a prompt, a key or a URL's password.
func fail(r *record.Request, code int, text string) {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "Traceback") {
		text = text[strings.LastIndexByte(text, '\n')+1:] // the source lines above it could say anything
	}
	text = text[:min(len(text), 4096)]
	if code < 300 || code > 599 {
		code = statusIn(text)
	}
	r.Outcome, r.Status, r.Code = record.Failed, code, code
	r.Error = cmp.Or(http.StatusText(code), exception.FindString(text))
	reason, rejected := shed.Judge(code, text)
	unexplained := code == 0 && reason == record.ReasonServerError
	switch {
	case rejected:
		r.Outcome = record.Rejected
	case unexplained && noConnection.MatchString(text):
		reason = record.ReasonOutage
	case code == statusClientClosed, unexplained && clientGaveUp.MatchString(text):
		r.Outcome, reason = record.Abandoned, record.ReasonTimeout
	}
	r.Reason = reason
}

func statusIn(text string) int {
	if m := statusInText.FindStringSubmatch(text); m != nil {
		code, _ := strconv.Atoi(m[1] + m[2])
		return code
	}
	// vLLM's and SGLang's benchmarks keep the reason phrase in place of the status.
	phrase, _, _ := strings.Cut(text, ":")
	if strings.EqualFold(phrase, "Service Temporarily Unavailable") { // nginx
		return http.StatusServiceUnavailable
	}
	for code := 400; code < 512 && phrase != ""; code++ {
		if strings.EqualFold(phrase, http.StatusText(code)) {
			return code
		}
	}
	return 0
}
