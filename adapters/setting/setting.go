// Package setting holds the value types that adapters use in their configuration.
package setting

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// Duration is written as "90s", "1h30m" or "30d".
type Duration time.Duration

// UnmarshalText reads a duration that is not negative.
func (d *Duration) UnmarshalText(spelling []byte) error {
	value, err := query.ParseDuration(strings.ToLower(strings.TrimSpace(string(spelling))))
	if err != nil || value < 0 {
		return fmt.Errorf(`%q is not a duration such as "30s", "5m" or "7d"`, spelling)
	}
	*d = Duration(value)
	return nil
}

// Or returns the duration, or fallback if it is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	if d == 0 {
		return fallback
	}
	return time.Duration(d)
}

// Path names a file. The configuration loader expands "~" in it, and resolves it against its own file's folder.
type Path string

// MaxText is the largest settings file, key file or trusted root, in bytes.
const MaxText = 4 << 20

// ReadText reads a file that a person may have edited, as plain UTF-8.
func (p Path) ReadText() ([]byte, error) {
	file, err := p.Read(MaxText)
	if err != nil {
		return nil, err
	}
	return text.Decode(file)
}

// Read reads the file byte for byte, and refuses one that is larger than limit.
func (p Path) Read(limit int64) ([]byte, error) {
	file, err := os.Open(string(p))
	if err != nil {
		return nil, unreadable(string(p), err)
	}
	defer file.Close()
	return ReadAll(string(p), file, limit)
}

// ReadAll is Path.Read for a named stream.
func ReadAll(name string, stream io.Reader, limit int64) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(stream, limit+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if int64(len(content)) > limit {
		return nil, problem.BadInput("%s is larger than the limit of %s", name, humanize.IBytes(uint64(limit)))
	}
	return content, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return problem.BadInput("cannot read %s: %w", name, err)
}
