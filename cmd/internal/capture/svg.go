package main

import (
	"fmt"
	"html"
	"image/color"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
)

// The size of a cell, and the margin around the screen, in pixels.
const (
	cellWidth  = 9
	cellHeight = 19
	margin     = 12
)

// paper is a terminal's own colours.
type paper struct{ ink, ground string }

var (
	darkPaper  = paper{"#dcdfe4", "#16181d"}
	lightPaper = paper{"#24292f", "#ffffff"}
)

// svg draws a screen. Every character is placed on the grid, so that the viewer's font cannot bend the columns.
func svg(rows [][]uv.Cell, p paper) string {
	var out strings.Builder
	width, height := len(rows[0])*cellWidth+2*margin, len(rows)*cellHeight+2*margin
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" `+
		`font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="14.95" xml:space="preserve">`+"\n", width, height)
	fmt.Fprintf(&out, `<rect width="100%%" height="100%%" rx="8" fill="%s"/>`+"\n", p.ground)
	for y, row := range rows {
		for x := 0; x < len(row); {
			end := x + 1
			for end < len(row) && row[end].Style.Equal(&row[x].Style) {
				end++
			}
			drawRun(&out, row[x:end], margin+x*cellWidth, margin+y*cellHeight, p)
			x = end
		}
	}
	return out.String() + "</svg>\n"
}

// drawRun draws neighbouring cells of one style, word by word.
func drawRun(out *strings.Builder, run []uv.Cell, left, top int, p paper) {
	style := run[0].Style
	ink, ground := hex(style.Fg, p.ink), hex(style.Bg, p.ground)
	if style.Attrs&uv.AttrReverse != 0 {
		ink, ground = ground, ink
	}
	rect := func(x, y, w, h int, fill string) {
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, w, h, fill)
	}
	if ground != p.ground {
		rect(left, top, len(run)*cellWidth, cellHeight, ground)
	}
	if style.Underline != uv.UnderlineNone {
		rect(left, top+cellHeight-2, len(run)*cellWidth, 1, ink)
	}
	attributes := `fill="` + ink + `"`
	if style.Attrs&uv.AttrBold != 0 {
		attributes += ` font-weight="bold"`
	}
	if style.Attrs&uv.AttrFaint != 0 {
		attributes += ` opacity=".6"`
	}
	for x := 0; x < len(run); x++ {
		start, word := x, ""
		for ; x < len(run) && run[x].Content != " "; x++ {
			word += run[x].Content
		}
		if word != "" {
			fmt.Fprintf(out, `<text x="%d" y="%d" textLength="%d" %s>%s</text>`+"\n",
				left+start*cellWidth, top+cellHeight-5, (x-start)*cellWidth, attributes, html.EscapeString(word))
		}
	}
}

func hex(c color.Color, otherwise string) string {
	if c == nil {
		return otherwise
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}
