package sqlite

import (
	"context"
	"database/sql"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"tap/connectors"
)

// stream emits the rows of one query, which cannot be paged. In WAL mode an
// open read blocks nobody. In any other it blocks every writer, perhaps the one
// that emit waits for, so the rows are first copied to a temporary file.
func (c *conn) stream(ctx context.Context, d *decoder, batchRows int, emit func([]connectors.Record) error, query func(*sql.Tx) *result) error {
	var waiting spool
	defer waiting.close()
	var emitErr error
	err := c.read(ctx, func(tx *sql.Tx) error {
		var mode string
		if err := tx.QueryRowContext(ctx, "SELECT journal_mode FROM pragma_journal_mode, pragma_schema_version").Scan(&mode); err != nil {
			return err
		}
		deliver := emit
		if mode != "wal" {
			deliver = waiting.add
		}
		var rows *result
		for emitErr == nil && c.slots.Acquire(ctx, 1) == nil {
			if rows == nil {
				rows = query(tx)
			}
			batch := d.batch(rows, batchRows)
			if c.slots.Release(1); len(batch) == 0 {
				return rows.close()
			}
			emitErr = deliver(batch)
		}
		return errors.Join(emitErr, ctx.Err()) // ending the transaction closes the rows
	})
	if emitErr != nil {
		return emitErr
	}
	if err != nil {
		return err
	}
	return waiting.replay(ctx, emit)
}

// spool keeps its first batch in memory, and the rest in a file with no name.
type spool struct {
	first   []connectors.Record
	file    *os.File
	encoder *gob.Encoder
}

func (s *spool) add(batch []connectors.Record) (err error) {
	if s.first == nil {
		s.first = batch
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "tap-rows-"); err == nil {
			s.encoder, err = gob.NewEncoder(s.file), os.Remove(s.file.Name())
		}
	}
	if err == nil {
		rows := make([][]byte, len(batch))
		for i, row := range batch {
			rows[i] = connectors.AppendBinary(nil, connectors.Array(row.Values))
		}
		err = s.encoder.Encode(rows)
	}
	if err != nil {
		return connectors.WithRemedy(fmt.Errorf("copy rows to a temporary file: %w", err), "set TMPDIR to a folder with room, or put the database in WAL mode")
	}
	return nil
}

func (s *spool) replay(ctx context.Context, emit func([]connectors.Record) error) error {
	if s.first == nil {
		return nil
	}
	names := s.first[0].Names
	if err := emit(s.first); err != nil || s.file == nil {
		return err
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for batches := gob.NewDecoder(s.file); ctx.Err() == nil; {
		batch, err := readSpooled(batches, names)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read rows from a temporary file: %w", err)
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func readSpooled(batches *gob.Decoder, names []string) ([]connectors.Record, error) {
	var rows [][]byte
	if err := batches.Decode(&rows); err != nil {
		return nil, err
	}
	var values connectors.Decoder
	batch := make([]connectors.Record, len(rows))
	for i, row := range rows {
		v, err := values.Decode(row)
		if err != nil {
			return nil, err
		}
		batch[i] = connectors.Record{Names: names, Values: v.Array()}
	}
	return batch, nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
