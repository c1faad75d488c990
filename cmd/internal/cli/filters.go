package cli

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/tui/hook"
)

// filterFile holds the console's filter history, one filter a line. It names tenants and jobs, so only its owner reads it.
type filterFile struct {
	path     setting.Path
	readOnly bool
	writing  sync.Mutex
}

func filtersIn(home setting.Path, readOnly bool) *filterFile {
	return &filterFile{path: setting.Path(filepath.Join(string(home), "filter_history")), readOnly: readOnly}
}

func (f *filterFile) Recall() (filters []string) {
	content, _ := f.path.ReadText() // with no readable file, the history starts empty
	for line := range strings.Lines(string(content)) {
		if filter := strings.TrimSpace(line); filter != "" {
			filters = append(filters, filter)
		}
	}
	return filters
}

// Keep reads the file again, so that consoles that are open together add to one history.
func (f *filterFile) Keep(filter string) error {
	if f.readOnly {
		return nil
	}
	f.writing.Lock()
	defer f.writing.Unlock()
	if err := os.MkdirAll(filepath.Dir(string(f.path)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(string(f.path), []byte(strings.Join(hook.WithFilter(f.Recall(), filter), "\n")+"\n"), 0o600)
}
