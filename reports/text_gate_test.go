package reports

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/gate"
)

func TestGateOutputKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	const name = "<img src=x>|[a](https://b)\n# @c ]]> \x1b[2J\x00"
	r := &gate.Result{
		Name: name, Warnings: []record.Warning{{Message: name}},
		Checks: []gate.Check{{Group: gate.SLO, Name: "ttft_p99", Stream: name, Message: name}, {Group: gate.Evidence, Name: "run_served", Passed: true}},
	}
	var text, markdown, junit strings.Builder
	for _, err := range []error{WriteGate(&text, r), WriteGateMarkdown(&markdown, r), WriteGateJUnit(&junit, r)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if strings.ContainsAny(text.String()+markdown.String()+junit.String(), "\x1b\x00") {
		t.Error("a control character was written")
	}
	for _, markup := range []string{"<img", ">|", "[a]", "://", "\n# ", "@c"} {
		if strings.Contains(markdown.String(), markup) {
			t.Errorf("%q is live in:\n%s", markup, &markdown)
		}
	}
	var parsed struct {
		Suite junitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(junit.String()), &parsed); err != nil {
		t.Fatal(err)
	}
	if s := parsed.Suite; s.Tests != 2 || s.Failures != 1 || s.Cases[0].Failure.Message != Plain(name) || s.Cases[1].Failure != nil {
		t.Errorf("read back %+v", s)
	}
}
