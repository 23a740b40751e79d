package reports

import (
	"fmt"
	"html/template"
	"io"
	"regexp"
	"strings"
)

// WriteHTML writes the page as one file that needs no other. It holds each chart twice: as SVG, and
// as data for ECharts, which redraws it interactively where scripts run.
func WriteHTML(w io.Writer, page Page) error {
	return writeHTML(w, page, embeddedECharts())
}

// writeHTML links ECharts when library is nil.
func writeHTML(w io.Writer, page Page, library []byte) error {
	if err := page.check(); err != nil {
		return fmt.Errorf("writing HTML: %w", err)
	}
	layout, err := template.New("page.html").
		Funcs(template.FuncMap{"plain": Plain, "prose": prose, "countOf": countOf, "words": words}).
		Parse(pageTemplate)
	if err != nil {
		return fmt.Errorf("writing HTML: %w", err)
	}

	// The policy lets these two scripts run and nothing else load, should escaping ever fail.
	source := echartsURL
	tag := fmt.Sprintf(`<script async src="%s" integrity="%s" crossorigin="anonymous" referrerpolicy="no-referrer"></script>`,
		echartsURL, echartsIntegrity)
	if library != nil {
		source, tag = "'"+integrity(library)+"'", "<script>"+string(library)+"</script>"
	}
	script := strings.ReplaceAll(chartsScript, "\r\n", "\n") // as a browser reads it, whatever Git did on checkout
	policy := fmt.Sprintf("default-src 'none'; style-src 'unsafe-inline'; script-src %s '%s'", source, integrity([]byte(script)))

	return layout.Execute(w, struct {
		*document
		Policy  string
		Style   template.CSS
		Scripts template.HTML
	}{
		page.document(), policy,
		template.CSS(styleSheet), template.HTML(tag + "\n<script>" + script + "</script>"), //nolint:gosec // Our own files.
	})
}

var spacedUnit = regexp.MustCompile(`(\d) (s|ms|min|h|GB)\b`)

// prose keeps a number and its unit on one line.
func prose(s string) string { return spacedUnit.ReplaceAllString(Plain(s), "$1\u00a0$2") }

// words lets the page wrap a command between its arguments, and not at a hyphen inside one.
func words(line string) []string { return strings.Split(Plain(line), " ") }

// Classes gives the CSS class of each column.
func (t *table) Classes() []string {
	width := len(t.Header)
	for _, row := range t.Rows {
		width = max(width, len(row))
	}
	classes := make([]string, width)
	for i := range classes {
		if t.Numeric(i) {
			classes[i] = "number"
		}
	}
	return classes
}
