package page

import (
	"context"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"strings"

	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Write writes the page as one file. If ctx ends while the page is being worked out, it writes nothing.
func Write(ctx context.Context, w io.Writer, page Page) error {
	if err := write(ctx, w, page, embeddedECharts()); err != nil {
		return fmt.Errorf("writing HTML: %w", err)
	}
	return nil
}

// write links ECharts when library is nil.
func write(ctx context.Context, w io.Writer, page Page, library []byte) error {
	if err := page.check(); err != nil {
		return err
	}
	d, err := page.document(ctx)
	if err != nil {
		return err
	}
	layout, err := template.New("page.html").Funcs(templateFuncs).Parse(pageTemplate)
	if err != nil {
		return err
	}
	var points string
	if d.WhatIf != nil {
		if points, err = d.WhatIf.packed(ctx, layout); err != nil {
			return err
		}
	}
	tags, policy := scriptsWith(library, d.needsECharts())
	return layout.Execute(w, struct {
		*document
		Policy  string
		Style   template.CSS
		Points  template.HTML
		Scripts template.HTML
	}{d, policy, template.CSS(styleSheet), template.HTML(points), template.HTML(tags)}) //nolint:gosec // All ours.
}

// scriptsWith returns the tags of the page's scripts, and the content security policy that lets them run and nothing
// else load, should escaping ever fail.
func scriptsWith(library []byte, needsECharts bool) (tags, policy string) {
	// As a browser reads them, whatever Git did on checkout.
	own := strings.ReplaceAll(pageScript+whatIfScript+whatIfViewsScript+chartsScript, "\r\n", "\n")
	tags, sources := "<script>"+own+"</script>\n", "'"+integrity([]byte(own))+"'"
	switch {
	case !needsECharts:
	case library != nil:
		tags, sources = tags+"<script>"+string(library)+"</script>", sources+" '"+integrity(library)+"'"
	default:
		tags += fmt.Sprintf(`<script async src="%s" integrity="%s" crossorigin="anonymous" `+
			`referrerpolicy="no-referrer"></script>`, echartsURL, echartsIntegrity)
		sources += " " + echartsURL
	}
	return tags, "default-src 'none'; style-src 'unsafe-inline'; script-src " + sources
}

var templateFuncs = template.FuncMap{"plain": text.Plain, "prose": prose, "countOf": text.CountOf, "words": words}

var spacedUnit = regexp.MustCompile(`(\d) (s|ms|min|h|GB)\b`)

// prose keeps a number and its unit on one line.
func prose(s string) string { return spacedUnit.ReplaceAllString(text.Plain(s), "$1\u00a0$2") }

// words lets the page wrap a command between its arguments, and not at a hyphen inside one.
func words(line string) []string { return strings.Split(text.Plain(line), " ") }
