package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
)

// result gathers all that a command will print and write. Nothing leaves it before publish, so a
// command that is interrupted leaves nothing behind.
type result struct {
	app   *app
	parts []func(context.Context) error // each delivers one text, file or RUN
	err   error                         // from rendering
}

// renderer writes a text or the content of a file.
type renderer = func(io.Writer) error

func (a *app) newResult() *result { return &result{app: a} }

// publish delivers the parts in the order in which they were added, and stops at one that fails.
// An interrupt can prevent or undo the first part. Once that is out, the rest follow.
func (r *result) publish(ctx context.Context) error {
	if err := errors.Join(ctx.Err(), r.err); err != nil {
		return err
	}
	for _, deliver := range r.parts {
		if err := deliver(ctx); err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx)
	}
	return nil
}

// print adds to standard output.
func (r *result) print(render renderer) {
	text := r.render(render)
	r.parts = append(r.parts, func(context.Context) error {
		_, err := r.app.stdout.Write(text)
		return err
	})
}

func (r *result) printf(format string, args ...any) {
	r.print(literal(fmt.Appendf(nil, format, args...)))
}

// printJSON adds the one document of --json, which carries its own warnings.
func (r *result) printJSON(document any) {
	r.print(func(w io.Writer) error { return reports.WriteJSON(w, document) })
}

// note adds to standard error. A note that cannot be shown does not hold up the parts after it.
func (r *result) note(render renderer) {
	text := r.render(render)
	r.parts = append(r.parts, func(context.Context) error {
		_, _ = r.app.stderr.Write(text)
		return nil
	})
}

func (r *result) notef(format string, args ...any) {
	r.note(literal(fmt.Appendf(nil, format, args...)))
}

func (r *result) warn(warnings []record.Warning) {
	r.note(func(w io.Writer) error { return reports.WriteWarnings(w, warnings) })
}

// writeFile adds a file, unless path is empty because its flag was not given.
func (r *result) writeFile(path string, render renderer) {
	if path == "" {
		return
	}
	// The flags have been checked, but not the names that a command gives the files in a folder.
	if err := checkOutput(path, r.app.inputs, nil); err != nil {
		r.err = errors.Join(r.err, badInput(fmt.Errorf("%s %w", path, err)))
	}
	content := r.render(render)
	r.parts = append(r.parts, func(context.Context) error { return r.app.writeFile(path, content) })
}

// writePage adds an HTML report, unless path is empty.
func (r *result) writePage(ctx context.Context, path string, page reports.Page) {
	page.Command, page.Version = r.app.commandLine(), version()
	r.writeFile(path, func(w io.Writer) error { return reports.WriteHTMLContext(ctx, w, page) })
}

// saveRun adds a RUN. It is too large to render in memory, so it should come first, where an
// interrupt can stop it.
func (r *result) saveRun(run *record.Run, dir string, overwrite bool) {
	r.parts = append(r.parts, func(ctx context.Context) error {
		r.app.writing.Lock()
		defer r.app.writing.Unlock()
		return run.SaveContext(ctx, dir, overwrite)
	})
}

func (r *result) render(render renderer) []byte {
	var text bytes.Buffer
	r.err = errors.Join(r.err, render(&text))
	return text.Bytes()
}

// literal renders a text as it is.
func literal(text []byte) renderer {
	return func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	}
}

// rendered pairs one of the writers of package reports with its subject.
func rendered[T any](write func(io.Writer, T) error, subject T) renderer {
	return func(w io.Writer) error { return write(w, subject) }
}

func summaryText(name string, summary record.Summary) renderer {
	return func(w io.Writer) error { return reports.WriteSummary(w, name, summary) }
}

func closedFormText(name string, closedForm *model.ClosedForm) renderer {
	return func(w io.Writer) error { return reports.WriteClosedForm(w, name, closedForm) }
}
