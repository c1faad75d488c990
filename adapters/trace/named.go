package trace

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/query"
)

// withPrefix finds ids in either letter case, stored as text or as bytes, through the primary key.
const withPrefix = `WHERE rowid IN (
	SELECT rowid FROM submissions
	WHERE (id BETWEEN upper(?1) AND ?2 OR id BETWEEN CAST(upper(?1) AS BLOB) AND CAST(?2 AS BLOB)) AND CAST(id AS TEXT) LIKE ?1 || '%'
	LIMIT ?3)`

// named returns the few rows whose ids a filter names, so that a look-up in any queue does not read a whole journal.
// It returns nil if the filter names none, or many.
func (j journal) named(ctx context.Context, f query.Filter) (*block, error) {
	at := slices.IndexFunc(f, func(t query.Term) bool {
		return t.Field == query.ID && !t.Not && strings.Trim(strings.Join(t.Values, ""), "0123456789abcdef-") == ""
	})
	if at < 0 {
		return nil, nil
	}
	var rows []row
	err := j.use(ctx, readOnly, func(conn connection) error {
		for _, prefix := range f[at].Values {
			found, err := conn.rows(ctx, withPrefix, prefix, prefix+"\U0010FFFF", blockRows+1)
			if rows = append(rows, found...); err != nil || len(rows) > blockRows {
				return err
			}
		}
		return nil
	})
	if err != nil || len(rows) > blockRows {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.rowid, b.rowid) })
	b := &block{first: math.MinInt64, last: math.MaxInt64}
	b.fill(slices.CompactFunc(rows, func(a, b row) bool { return a.rowid == b.rowid }), nil)
	return b, nil
}
