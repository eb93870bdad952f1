// Package spool keeps rows on disk for a while.
package spool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"tap/connectors"
)

// sizeBytes is the room for the size that comes before each batch and each row.
const sizeBytes = 8

// Spool keeps batches in a private file with no name, which ends with the process.
// One goroutine may add while another replays.
type Spool struct {
	// size is how much has been written. Once it is not zero, file and names are set.
	size  atomic.Int64
	file  *os.File
	names []string

	encoded  []byte
	replayed int64
}

// Add takes at least one row. All have the names of the first.
func (s *Spool) Add(batch []connectors.Record) error {
	if err := s.write(batch); err != nil {
		return connectors.WithRemedy(fmt.Errorf("keep rows in a temporary file until the target takes them: %w", err), "set TMPDIR to a folder with room")
	}
	return nil
}

func (s *Spool) write(batch []connectors.Record) (err error) {
	if s.file == nil {
		s.names = batch[0].Names
		if s.file, err = CreateTemporary(); err != nil {
			return err
		}
	}
	data := binary.LittleEndian.AppendUint64(s.encoded[:0], 0)
	for _, row := range batch {
		start := len(data)
		data = connectors.AppendBinary(binary.LittleEndian.AppendUint64(data, 0), connectors.Array(row.Values))
		putSize(data[start:])
	}
	putSize(data)
	s.encoded = data
	if _, err := s.file.Write(data); err != nil {
		return err
	}
	s.size.Add(int64(len(data)))
	return nil
}

// putSize notes at the start of data how much follows.
func putSize(data []byte) { binary.LittleEndian.PutUint64(data, uint64(len(data)-sizeBytes)) }

// CreateTemporary makes a private file with no name. It prefers /var/tmp, since /tmp is often kept in memory.
func CreateTemporary() (*os.File, error) {
	const pattern = "tap-rows-"
	folder := os.Getenv("TMPDIR")
	if folder == "" {
		folder = "/var/tmp"
	}
	file, err := os.CreateTemp(folder, pattern)
	if err != nil {
		file, err = os.CreateTemp("", pattern)
	}
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Replay emits the batches that have been added since its last call.
func (s *Spool) Replay(emit func([]connectors.Record) error) error {
	for s.replayed < s.size.Load() {
		batch, err := s.next()
		if err != nil {
			return fmt.Errorf("read rows from a temporary file: %w", err)
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *Spool) next() (batch []connectors.Record, err error) {
	var size [sizeBytes]byte
	if _, err := s.file.ReadAt(size[:], s.replayed); err != nil {
		return nil, err
	}
	data := make([]byte, binary.LittleEndian.Uint64(size[:]))
	if _, err := s.file.ReadAt(data, s.replayed+sizeBytes); err != nil {
		return nil, err
	}
	s.replayed += sizeBytes + int64(len(data))
	var decoder connectors.Decoder
	for len(data) > 0 {
		end := sizeBytes + binary.LittleEndian.Uint64(data)
		row, err := decoder.Decode(data[sizeBytes:end])
		if err != nil {
			return nil, err
		}
		batch = append(batch, connectors.Record{Names: s.names, Values: row.Array()})
		data = data[end:]
	}
	return batch, nil
}

// Close removes the file.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
