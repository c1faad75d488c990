package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// lockSpace keeps our advisory locks apart from those of others who use the database.
const lockSpace = applicationID

// postgresConn is a session. Its values are of three types only, and travel in PostgreSQL's binary form.
type postgresConn struct {
	db   *postgres
	ctx  context.Context
	conn *pgconn.PgConn
}

var allBinary = []int16{pgtype.BinaryFormatCode}

func (c *postgresConn) script(sql string) error { return c.conn.Exec(c.ctx, sql).Close() }

func (c *postgresConn) query(sql string, args tuple, scan func(row)) error {
	values, types := make([][]byte, len(args)), make([]uint32, len(args))
	for i, arg := range args {
		values[i] = appendValue(nil, arg)[4:]
		types[i], _ = typeOf(arg)
	}
	return c.send(sql, values, types, func(r postgresRow) { scan(r) })
}

func (c *postgresConn) send(sql string, values [][]byte, types []uint32, scan func(postgresRow)) error {
	result := c.conn.ExecParams(c.ctx, sql, values, types, allBinary, allBinary)
	for result.NextRow() {
		scan(result.Values())
	}
	_, err := result.Close()
	return err
}

// sendEach runs a statement that reads the tuples from arrays, and answers with a tuple's position first.
func (c *postgresConn) sendEach(sql string, args []tuple, join func(statement, arrays string) string, scan func(int, row)) error {
	if len(args) == 0 {
		return nil
	}
	width := len(args[0])
	values, types := make([][]byte, width), make([]uint32, width)
	var arrays, names strings.Builder
	for i := range width {
		values[i], types[i] = array(args, i)
		fmt.Fprintf(&arrays, ", unnest($%d)", i+1)
		fmt.Fprintf(&names, "p%d, ", i+1)
	}
	// In a select list, unnest streams; in FROM it would first copy each array to a table of its own.
	from := fmt.Sprintf("(SELECT %s, generate_series(0, %d)) v(%sn)", arrays.String()[2:], len(args)-1, &names)
	var rest postgresRow
	return c.send(join(parameters.ReplaceAllString(sql, "v.p$1"), from), values, types, func(r postgresRow) {
		rest = r[1:]
		scan(int(r.int(0)), &rest)
	})
}

var parameters = regexp.MustCompile(`\$(\d+)`)

func (c *postgresConn) queryEach(sql string, args []tuple, scan func(int, row)) error {
	if len(args) == 1 {
		return c.query(sql, args[0], func(r row) { scan(0, r) })
	}
	return c.sendEach(sql, args, func(statement, arrays string) string {
		// OFFSET keeps the statement whole, so that it is run for each tuple in turn.
		return "SELECT v.n, q.* FROM " + arrays + ", LATERAL ((" + statement + ") OFFSET 0) q"
	}, scan)
}

func (c *postgresConn) changeEach(sql string, args []tuple) ([]bool, error) {
	changed := make([]bool, len(args))
	return changed, c.sendEach(sql, args, func(statement, arrays string) string {
		keyword := " FROM "
		if strings.HasPrefix(statement, "DELETE") {
			keyword = " USING "
		}
		return strings.Replace(statement, " WHERE ", keyword+arrays+" WHERE ", 1) + " RETURNING v.n"
	}, func(i int, _ row) { changed[i] = true })
}

func (c *postgresConn) insert(into table, rows []tuple) error {
	if len(rows) == 0 {
		return nil
	}
	stream := &copyStream{rows: rows}
	stream.unread.WriteString("PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00") // signature, flags, no extension
	_, err := c.conn.CopyFrom(c.ctx, stream, "COPY "+into.name+" ("+into.columns+") FROM STDIN (FORMAT binary)")
	return err
}

// copyStream encodes rows as they are read, so that the server works on some while we encode the next.
type copyStream struct {
	rows   []tuple
	unread bytes.Buffer
}

func (s *copyStream) Read(into []byte) (int, error) {
	for len(s.rows) > 0 && s.unread.Len() < len(into) {
		encoded := binary.BigEndian.AppendUint16(s.unread.AvailableBuffer(), uint16(len(s.rows[0])))
		for _, value := range s.rows[0] {
			encoded = appendValue(encoded, value)
		}
		if s.rows = s.rows[1:]; len(s.rows) == 0 {
			encoded = append(encoded, 0xff, 0xff) // the trailer
		}
		s.unread.Write(encoded)
	}
	return s.unread.Read(into)
}

func (c *postgresConn) lock(l lockName) error {
	return c.script(fmt.Sprintf("SELECT pg_advisory_xact_lock(%d, %d)", lockSpace, l))
}

func (c *postgresConn) notify() error { return c.script("NOTIFY " + dueChannel) }

func (c *postgresConn) nextSeq() (int64, error) { return number(c, "SELECT nextval('subject_runs')") }

func (c *postgresConn) initialised() (bool, error) {
	var relations, ours int64
	err := c.query(`SELECT count(*), count(*) FILTER (WHERE c.relname IN ('store', 'subject_runs'))
		FROM pg_class c WHERE c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'indoubt')`, nil,
		func(r row) { relations, ours = r.int(0), r.int(1) })
	if relations > 0 && ours < 2 {
		return false, foreign(fmt.Sprint("the schema indoubt of ", c.db))
	}
	return ours == 2, err
}

func typeOf(value any) (single, array uint32) {
	switch value.(type) {
	case int64:
		return pgtype.Int8OID, pgtype.Int8ArrayOID
	case string:
		return pgtype.TextOID, pgtype.TextArrayOID
	}
	return pgtype.ByteaOID, pgtype.ByteaArrayOID
}

// appendValue appends a length and a value, as both arrays and COPY have them.
func appendValue(out []byte, value any) []byte {
	switch v := value.(type) {
	case int64:
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(out, 8), uint64(v))
	case string:
		return append(binary.BigEndian.AppendUint32(out, uint32(len(v))), v...)
	}
	v := value.([]byte)
	return append(binary.BigEndian.AppendUint32(out, uint32(len(v))), v...)
}

// array encodes one column of the tuples.
func array(tuples []tuple, column int) (encoded []byte, arrayType uint32) {
	element, arrayType := typeOf(tuples[0][column])
	const dimensions, hasNulls, lowerBound = 1, 0, 1
	header := []uint32{dimensions, hasNulls, element, uint32(len(tuples)), lowerBound}
	encoded = make([]byte, 0, 4*len(header)+len(tuples)*min(len(appendValue(nil, tuples[0][column]))+8, 1024))
	for _, n := range header {
		encoded = binary.BigEndian.AppendUint32(encoded, n)
	}
	for _, t := range tuples {
		encoded = appendValue(encoded, t[column])
	}
	return encoded, arrayType
}

type postgresRow [][]byte

func (r postgresRow) int(column int) int64 {
	if len(r[column]) == 4 {
		return int64(int32(binary.BigEndian.Uint32(r[column])))
	}
	return int64(binary.BigEndian.Uint64(r[column]))
}

func (r postgresRow) text(column int) string { return string(r[column]) }

func (r postgresRow) bytes(column int) []byte { return append([]byte{}, r[column]...) }
