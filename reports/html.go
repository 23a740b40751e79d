package reports

import (
	"context"
	"io"

	"github.com/spillway-llm/spillway/reports/internal/page"
)

// Page is what an HTML report shows: Runs, a Plan, a Sweep, a Sizing and an Observation, with the Scenario whose
// targets the charts mark, the Deployment that the predictions assumed, and further Warnings. Title, Note, Version and
// the Command that makes the report again, which must hold no secret, frame it. Every field may be left out, and its
// part of the page with it.
type Page = page.Page

// RunResult is a Run, with what else is known of it: a Label in place of its name, its Path, the Prediction that
// replays it, and the result of its Gate.
type RunResult = page.RunResult

// WriteHTML writes the page as one file that needs no other. It holds its charts as SVG, and as data that
// scripts redraw interactively. A Plan or an Observation is simulated again, for its timeline.
func WriteHTML(w io.Writer, p Page) error { return WriteHTMLContext(context.Background(), w, p) }

// WriteHTMLContext is [WriteHTML], but if ctx ends while the page is being worked out, it writes nothing and returns
// an error that wraps that of ctx.
func WriteHTMLContext(ctx context.Context, w io.Writer, p Page) error { return page.Write(ctx, w, p) }
