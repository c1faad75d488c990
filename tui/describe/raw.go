package describe

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// maxShown bounds one body on the screen. An export has all of it.
const maxShown = 64 << 10

// Raw appends each piece of evidence as it arrived, newest first, and then the source's own record.
func Raw(d *ui.Doc, detail *console.Detail) {
	d.Add(Headline(&detail.Job))
	if len(detail.Evidence) == 0 {
		d.Say(themes.Muted, "There is no evidence yet. A readback archives what it finds.")
	}
	for i := len(detail.Evidence) - 1; i >= 0; i-- {
		e, status := &detail.Evidence[i], ""
		if e.Status != 0 {
			status = fmt.Sprint("HTTP ", e.Status)
		}
		d.Section(fmt.Sprintf("Evidence %d of %d: %s", i+1, len(detail.Evidence), e.Basis))
		d.Say(themes.Muted, text.Join(", ", "from the "+string(e.Origin), e.Endpoint, status, ui.Clock(e.At), text.Count(len(e.Body), "byte")))
		body(d, e.Body)
	}
	d.Section("The job's record")
	body(d, RawRecord(detail.Job))
}

// RawRecord is the source's own record or, for a job that has no other, ours without its frozen bytes.
func RawRecord(j job.Job) []byte {
	if len(j.Raw) > 0 {
		return j.Raw
	}
	j.Subject, j.Sections = nil, nil
	encoded, _ := json.Marshal(j) // it holds nothing that cannot be encoded
	return encoded
}

func body(d *ui.Doc, data []byte) {
	shown := Readable(data)
	for _, row := range ui.Break(text.Cut(shown, maxShown), d.Width-2) {
		d.Add(ui.Text(row))
	}
	if len(shown) > maxShown {
		d.Warn("The rest is not shown. An export has all of it.")
	}
}

// Readable returns JSON indented, other text as it is, and anything else as a hex dump.
func Readable(data []byte) string {
	data = []byte(text.RedactSecrets(string(data)))
	var indented bytes.Buffer
	switch {
	case len(data) <= maxShown && json.Indent(&indented, data, "", "  ") == nil:
		return indented.String()
	case utf8.Valid(data):
		return string(data)
	}
	return hex.Dump(data[:min(len(data), maxShown)])
}
