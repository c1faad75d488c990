package ui

import "slices"

// Binding is something that the operator can do. The key hints, the help and
// the palette are all drawn from the bindings in force, so none can drift.
type Binding struct {
	Keys  []string // may be empty, for what only the palette offers
	Label string   // stands for Keys, where a screen takes the key itself
	Name  string   // in hints and the palette; empty keeps it out of both
	Help  string
	Hint  bool // show it in the bottom line while it applies
	// Refusal is why it does not apply at the moment. It is said in place of calling Do.
	Refusal string
	Do      func()
}

// Bind returns a binding whose key is shown in the bottom line.
func Bind(key, name, help string, do func()) Binding {
	return Binding{Keys: []string{key}, Name: name, Help: help, Hint: true, Do: do}
}

// Quiet leaves the binding to the help and the palette.
func (b Binding) Quiet() Binding {
	b.Hint = false
	return b
}

// Or adds keys.
func (b Binding) Or(keys ...string) Binding {
	b.Keys = slices.Concat(b.Keys, keys)
	return b
}

// Unless refuses the binding if the condition holds, and it is not refused already.
func (b Binding) Unless(condition bool, why string) Binding {
	if condition && b.Refusal == "" {
		b.Refusal = why
	}
	return b
}

// Refused refuses the binding if there is a reason to.
func (b Binding) Refused(why string) Binding { return b.Unless(why != "", why) }

// Open returns the binding that goes into what is under the cursor.
func Open(name, help string, do func()) Binding {
	return Bind("enter", name, help, do).Or("l", "right")
}

// Key is how hints and the palette name the binding's first key.
func (b Binding) Key() string {
	if len(b.Keys) == 0 {
		return b.Label
	}
	return b.Keys[0]
}

// Match returns the first binding that has the key, or nil.
func Match(bindings []Binding, key string) *Binding {
	if i := slices.IndexFunc(bindings, func(b Binding) bool { return slices.Contains(b.Keys, key) }); i >= 0 {
		return &bindings[i]
	}
	return nil
}

// Only narrows bindings to some of their keys.
func Only(bindings []Binding, keys ...string) (kept []Binding) {
	for _, key := range keys {
		if b := Match(bindings, key); b != nil {
			kept = append(kept, Binding{Keys: []string{key}, Help: b.Help, Do: b.Do})
		}
	}
	return kept
}

// The keys of the main screens.
const (
	HomeKey     = "1"
	JobsKey     = "2"
	HistoryKey  = "3"
	TargetsKey  = "4"
	WalletsKey  = "5"
	FindingsKey = "6"
	RunsKey     = "7"
	AuditKey    = "8"
	DoctorKey   = "9"
)

// Far is a step that reaches either end of anything.
const Far = 1 << 30

// Movement returns the vim and arrow keys that step through rows, a page being so many of them.
func Movement(page int, move func(by int)) []Binding {
	step := func(by int, help string, keys ...string) Binding {
		return Binding{Keys: keys, Help: help, Do: func() { move(by) }}
	}
	page = max(page-1, 1)
	return []Binding{
		step(1, "down", "j", "down"),
		step(-1, "up", "k", "up"),
		step(page, "a page down", "pgdown", "ctrl+f", "ctrl+d"),
		step(-page, "a page up", "pgup", "ctrl+b", "ctrl+u"),
		step(-Far, "to the start", "g", "home"),
		step(Far, "to the end", "G", "end"),
	}
}
