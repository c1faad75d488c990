package export

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// CSV writes jobs as a sheet in which no cell is a formula.
type CSV struct{ sheet *csv.Writer }

// NewCSV starts a sheet with its headings.
func NewCSV(out io.Writer) *CSV {
	c := &CSV{csv.NewWriter(out)}
	// Flush reports a failure to write.
	_ = c.sheet.Write([]string{"id", "queue", "state", "source_state", "target", "tenant", "label", "key", "attempts", "created", "updated", "due", "blocker", "proof", "error"})
	return c
}

// Write adds a row.
func (c *CSV) Write(j *job.Job) error {
	var proof job.Conclusion
	if j.Verdict != nil {
		proof = j.Verdict.Conclusion
	}
	row := []string{
		string(j.ID), j.Queue, string(j.State), j.SourceState, j.Target, j.Tenant, j.Label, j.Key, strconv.Itoa(j.Attempts),
		stamp(j.Created), stamp(j.Updated), stamp(j.Due), string(j.BlockerCode()), string(proof), j.Error,
	}
	for i := range row {
		row[i] = inert(row[i])
	}
	return c.sheet.Write(row)
}

// Flush ends the sheet.
func (c *CSV) Flush() error {
	c.sheet.Flush()
	return c.sheet.Error()
}

// inert puts an apostrophe before text that a spreadsheet would evaluate. Some trim spaces first, and some take full-width signs.
func inert(cell string) string {
	cell = text.Line(cell)
	if strings.IndexAny(strings.TrimLeftFunc(cell, unicode.IsSpace), "=+-@\uff1d\uff0b\uff0d\uff20") == 0 {
		return "'" + cell
	}
	return cell
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}
