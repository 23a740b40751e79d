package observe

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/units"
)

// TrafficYAML is the scenario as a file, with comments on what it holds.
func (o *Observation) TrafficYAML() []byte {
	held := fmt.Sprintf("It holds %s.", o.Check.Stretch.Name)
	busiest := fmt.Sprintf("The busiest stretch is %s, with %s attempts.",
		o.Busiest.Name, units.Count(o.Busiest.Requests))
	if o.Check.Stretch != o.Range {
		held = fmt.Sprintf("It holds only the busiest stretch of %s.", o.Range.Name)
	}
	notes := append([]string{held, busiest}, o.TrafficNotes...)
	notes = append(notes, "The seed gives a draw with about the observed totals.")

	s := *o.Traffic
	s.Load = 1
	body := stagePattern.ReplaceAllString(string(config.YAML(&s)), "- {duration: $1, rate: $2}")
	body = ratePattern.ReplaceAllString(body, "$1/s")
	const slo = "\n# plan needs a target. State yours, as in:\n# slo: {ttft_p99: 5s, max_rejected: 1%}\n"
	return []byte(comments(notes) + body + slo)
}

// A stage reads better on one line, and a rate with its unit.
var (
	stagePattern = regexp.MustCompile(`- duration: (\S+)\n +rate: (\S+)`)
	ratePattern  = regexp.MustCompile(`(\brate: [0-9.e+-]+)`)
)

// DeploymentYAML is the deployment as a file at path, with comments on what it rests on.
func (o *Observation) DeploymentYAML(path string) []byte {
	return append([]byte(comments(o.ServerNotes)), o.Deployment.YAML(path)...)
}

// comments wraps sentences. It splits them at any kind of space, so no text of a source can end a comment.
func comments(sentences []string) string {
	const width = 100
	var text strings.Builder
	for _, sentence := range sentences {
		line := "#"
		for word := range strings.FieldsSeq(sentence) {
			if len(line)+1+len(word) > width && line != "#" {
				text.WriteString(line + "\n")
				line = "#"
			}
			line += " " + word
		}
		text.WriteString(line + "\n")
	}
	return text.String()
}
