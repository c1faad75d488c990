package describe

import (
	"bytes"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

func TestHashingAlongTheDrawnSidesGivesTheRoot(t *testing.T) {
	hasher := rfc6962.DefaultHasher
	tree := testonly.New(hasher)
	for size := uint64(1); size <= 40; size++ {
		tree.AppendData([]byte{byte(size)})
		for index := range size {
			path, err := tree.InclusionProof(index, size)
			hash := tree.LeafHash(index)
			for i, onLeft := range sides(&job.Inclusion{Index: index, Size: size, Path: make([]string, len(path))}) {
				if onLeft {
					hash = hasher.HashChildren(path[i], hash)
				} else {
					hash = hasher.HashChildren(hash, path[i])
				}
			}
			if err != nil || !bytes.Equal(hash, tree.Hash()) {
				t.Fatalf("leaf %d of %d: %v", index, size, err)
			}
		}
	}
}

func drawn(write func(*ui.Doc)) string {
	d := ui.Doc{Width: 80}
	write(&d)
	return ui.Painter{Theme: &themes.Theme{}}.Paint(d.Lines, d.Width)
}

func TestFinalityNamesEachStation(t *testing.T) {
	for want, f := range map[string]job.Finality{
		"○ not seen ───── ○ not mined ───── ○ not final":                   {Head: 9},
		"● seen ───── ○ not mined ───── ○ not final":                       {Seen: true},
		"● seen ━━━━━ ● mined in 1,002 ───── ○ not final\n 2 blocks to go": {Block: 1002, Final: 1000},
		"● seen ━━━━━ ● mined in 7 ━━━━━ ● final":                          {Block: 7, Final: 7},
	} {
		if got := drawn(func(d *ui.Doc) { finality(d, &f) }); !strings.Contains(got, want) {
			t.Errorf("want %s, got\n%s", want, got)
		}
	}
}

func TestAProofThatDidNotVerifySaysSo(t *testing.T) {
	malformed := &job.Inclusion{Index: 1 << 63, Path: []string{"aa", "bb"}}
	if got := drawn(func(d *ui.Doc) { inclusion(d, malformed, false) }); !strings.Contains(got, "NOT verified") {
		t.Errorf("got\n%s", got)
	}
}
