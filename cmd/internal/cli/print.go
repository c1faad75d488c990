package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/indoubt/indoubt/adapters/export"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
)

// printer is standard output. Its methods make their text safe for a terminal. The first
// failure to write stays with it, and Flush returns that.
type printer struct {
	*bufio.Writer
	pipe  *pipe
	lines *export.JSONLines
}

func newPrinter(w io.Writer) *printer {
	p := &printer{pipe: &pipe{w: w}}
	p.Writer = bufio.NewWriterSize(p.pipe, 64<<10)
	p.lines = export.NewJSONLines(p.Writer)
	return p
}

// pipe takes a reader that has had enough, as head does, for no failure.
type pipe struct {
	w      io.Writer
	closed bool
}

func (p *pipe) Write(content []byte) (int, error) {
	n, err := p.w.Write(content)
	if errors.Is(err, syscall.EPIPE) {
		n, err, p.closed = len(content), nil, true
	}
	return n, err
}

func (p *printer) object(value any) error { return p.lines.Write(value) }

func objects[T any](p *printer, values []T) error {
	for i := range values {
		if err := p.object(&values[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) line(format string, args ...any) {
	fmt.Fprintln(p, strings.TrimRight(text.Line(fmt.Sprintf(format, args...)), " "))
}

func (p *printer) heading(title string) {
	p.line("")
	p.line("%s", title)
}

// list prints the lines under a heading, or nothing if there are none.
func (p *printer) list(title string, lines []string) {
	if len(lines) > 0 {
		p.heading(title)
	}
	for _, line := range lines {
		p.line("  - %s", line)
	}
}

func (p *printer) fields(fields job.Fields) {
	t := p.table("  ")
	for _, field := range fields {
		t.row(field.Name, field.Value)
	}
	t.flush()
}

var statusMarks = map[job.Status]string{job.Passed: "ok", job.Failed: "FAILED", job.Missing: "missing", job.Warning: "warning"}

func (p *printer) checks(checks []job.Check) {
	t := p.table("  ")
	for _, check := range checks {
		t.row(statusMarks[check.Status], check.Name, check.Detail)
		if check.Fix != "" && check.Status != job.Passed {
			t.row("", "", "Fix: "+check.Fix)
		}
	}
	t.flush()
}

// tableWindow is how many rows a table measures before it prints any, which bounds its memory.
const tableWindow = 2000

// table aligns rows by the width of their text on a terminal.
type table struct {
	printer *printer
	indent  string
	right   map[int]bool
	widths  []int
	rows    [][]string
}

// table starts one with the given headings, if any. A heading that starts with ">" aligns its column to the right.
func (p *printer) table(indent string, headings ...string) *table {
	t := &table{printer: p, indent: indent, right: map[int]bool{}}
	for i := range headings {
		headings[i], t.right[i] = strings.CutPrefix(headings[i], ">")
	}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t *table) row(cells ...string) {
	for i := range cells {
		if cells[i] = text.Line(cells[i]); i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], ansi.StringWidth(cells[i]))
	}
	if t.rows = append(t.rows, cells); len(t.rows) == tableWindow {
		t.flush()
	}
}

func (t *table) flush() {
	for _, cells := range t.rows {
		var line strings.Builder
		line.WriteString(t.indent)
		for i, cell := range cells {
			padding := strings.Repeat(" ", t.widths[i]-ansi.StringWidth(cell))
			if t.right[i] {
				cell, padding = padding, cell
			}
			line.WriteString(cell + padding + "  ")
		}
		fmt.Fprintln(t.printer, strings.TrimRight(line.String(), " "))
	}
	t.rows = t.rows[:0]
}

func age(at, now time.Time) string {
	if at.IsZero() {
		return "?"
	}
	return watch.Span(now.Sub(at))
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.DateTime + "Z")
}
