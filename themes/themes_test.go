package themes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/core/problem"
)

func load(t *testing.T, content string) (*Theme, error) {
	path := filepath.Join(t.TempDir(), "thème.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestEveryBuiltInThemeStylesEveryRole(t *testing.T) {
	for _, name := range Names() {
		theme, err := Load(" " + strings.ToUpper(name))
		if err != nil || len(theme.styles) != len(roles) {
			t.Errorf("%s has %v: %v", name, theme, err)
		}
	}
}

func TestAFileIsLaidOverItsBaseHoweverItWasSaved(t *testing.T) {
	theme, err := load(t, "\ufeffbase = \" Light\"\r\n\r\n[styles]\r\nheld = \" Bold  #FFAF00 ON 4 \"\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := theme.Codes(Held, ""); got != "\x1b[1;38;2;255;175;0;44m" {
		t.Errorf("held is %q", got)
	}
	want, _ := BuiltIn("light").Codes(Danger, Selected)
	if got, _ := theme.Codes(Danger, Selected); got != want || !strings.Contains(got, "48;") {
		t.Errorf("danger is %q, not %q", got, want)
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	for content, cause := range map[string]string{
		"\ncolours = 1":                  `line 2: unknown key "colours"`,
		"[styles\n":                      "line 1",
		"[styles]\nheld = 214":           "line 2",
		"base = “dark”":                  "line 1: unexpected character U+201C",
		`base = "solar"`:                 `base "solar" is not one of`,
		"[styles]\nhelt = \"1\"":         `no style named "helt"`,
		"[styles]\nheld = \"256\"":       `"256" is not a colour`,
		"[styles]\nheld = \"#fff\"":      `"#fff" is not a colour`,
		"[styles]\nheld = \"1 on\"":      `a colour must follow "on"`,
		strings.Repeat("#", maxFile+100): "larger than",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), cause) || problem.KindOf(err) != problem.KindBadInput {
			t.Errorf("want %s, got %v", cause, err)
		}
	}
	if _, err := Load("solarized"); err == nil || !strings.Contains(err.Error(), "high-contrast") {
		t.Errorf("an unknown name gives %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("base = \"mono\"\n[styles]\nheld = \"bold #ffaf00 on 4\"")
	f.Add("\xff\xfe[\x00")
	f.Fuzz(func(t *testing.T, content string) {
		theme, err := read(strings.NewReader(content))
		if err != nil {
			return
		}
		for _, role := range roles {
			if style, _ := theme.Codes(role, ""); style != "" && strings.Trim(style, "0123456789;:[m") != "\x1b" {
				t.Errorf("%s is %q", role, style)
			}
		}
	})
}
