package schedlog

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// unpacker takes lines out of the records in which containers and collectors store them.
type unpacker struct {
	begun strings.Builder // the parts so far of a line that the runtime has split
}

// dockerPartBytes is the length at which Docker splits a line. SGLang's arguments are longer.
const dockerPartBytes = 16 << 10

// criHeader starts each record under a Kubernetes node's /var/log/pods. P marks a part of a line.
var criHeader = regexp.MustCompile(`^\S+ std(?:out|err) ([PF]) `)

// unpack returns the line that a record ends, as plain text, or "" if the line goes on.
func (u *unpacker) unpack(record string) string {
	header, text, goesOn := split(record)
	if !goesOn && u.begun.Len() == 0 {
		return plain(header + fromJSON(text))
	}
	u.begun.WriteString(text)
	if goesOn && u.begun.Len() < textfile.MaxLineBytes {
		return ""
	}
	defer u.begun.Reset()
	return plain(header + fromJSON(u.begun.String()))
}

// split parts a container runtime's record into its time and its text.
func split(record string) (header, text string, goesOn bool) {
	if strings.HasPrefix(record, `{"log":`) && gjson.Valid(record) {
		text = gjson.Get(record, "log").Str
		goesOn = len(text) >= dockerPartBytes && !strings.HasSuffix(text, "\n")
		return headerOf(record), text, goesOn
	}
	if match := criHeader.FindStringSubmatch(record); match != nil {
		return match[0], record[len(match[0]):], match[1] == "P"
	}
	return "", record, false
}

// fromJSON opens a line that ends in a structured logger's JSON, such as Dynamo's or journald's.
func fromJSON(text string) string {
	start := strings.Index(text, `{"`)
	if start < 0 || !gjson.Valid(text[start:]) {
		return text
	}
	record := text[start:]
	message := firstOf(record, "message", "MESSAGE", "msg", "log", "textPayload")
	if message == "" {
		return text
	}
	return text[:start] + headerOf(record) + message
}

// headerOf writes a JSON record's pod and time as kubectl would.
func headerOf(record string) string {
	header := firstOf(record, "time", "timestamp", "asctime") + " "
	if pod := firstOf(record, "kubernetes.pod_name", "resource.labels.pod_name"); pod != "" {
		return "[pod/" + pod + "] " + header
	}
	return header
}

func firstOf(record string, paths ...string) (text string) {
	for _, result := range gjson.GetMany(record, paths...) {
		text = cmp.Or(text, result.Str)
	}
	return text
}

// colour matches a terminal's code: raw, or as JSON or syslog escapes it.
var colour = regexp.MustCompile(`(?:\x1b|\\u001b|#033)\[[0-9;]*[mK]`)

// plain removes colours, the no-break spaces of a paste from a web page, and the zero bytes that a crash leaves.
func plain(text string) string {
	// Looking first saves the regular expression most of its work.
	if strings.Contains(text, "\x1b") || strings.Contains(text, `\u001b`) || strings.Contains(text, "#033") {
		text = colour.ReplaceAllString(text, "")
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\u00a0", " "), "\x00", "")
}
