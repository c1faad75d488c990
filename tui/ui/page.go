package ui

// Page is a screen of prose that scrolls.
type Page struct {
	Name  string
	Keys  []Binding
	Write func(d *Doc)

	pager Pager
	doc   Doc
}

// Title implements Screen.
func (p *Page) Title() string { return p.Name }

// Bindings implements Screen.
func (p *Page) Bindings() []Binding { return append(p.pager.Bindings(), p.Keys...) }

// Refresh implements Screen. A page is written once for each width.
func (*Page) Refresh() {}

// Rewrite has the page written again, at the place to which it is scrolled.
func (p *Page) Rewrite() { p.doc = Doc{} }

// View implements Screen.
func (p *Page) View(width, height int) []Line {
	if p.doc.Width != width {
		p.doc = Doc{Width: width}
		p.Write(&p.doc)
	}
	return p.pager.View(p.doc.Lines, width, height)
}

// Show opens a page, which q closes.
func (s *Session) Show(name string, write func(d *Doc), keys ...Binding) {
	s.Push(&Page{Name: name, Write: write, Keys: append(keys, Binding{Keys: []string{"q"}, Help: "close", Do: s.Pop})})
}
