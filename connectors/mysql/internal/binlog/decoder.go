package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

const (
	typeAt = 4
	sizeAt = 9
)

// decoder parses events. It unpacks a compressed transaction an event at a time,
// where the library would hold all of it in memory.
type decoder struct {
	// Events inside a compressed transaction have no checksums, and so their own parser.
	outer, inner *replication.BinlogParser
	checksums    bool
	payload      *zstd.Decoder
	unpacking    bool
	// The undecoded body of the latest rows event, and where its rows begin.
	rowsBody []byte
	rowsAt   int
}

func newDecoder(flavor string) *decoder {
	d := new(decoder)
	d.outer = d.newParser(flavor)
	d.inner = d.newParser(flavor)
	d.outer.SetVerifyChecksum(true)
	return d
}

func (d *decoder) newParser(flavor string) *replication.BinlogParser {
	parser := replication.NewBinlogParser()
	parser.SetFlavor(flavor)
	parser.SetTimestampStringLocation(time.UTC)
	parser.SetRenderJSONAsMySQLText(true)
	parser.SetRowsEventDecodeFunc(func(rows *replication.RowsEvent, body []byte) (err error) {
		d.rowsBody = body
		d.rowsAt, err = rows.DecodeHeader(body)
		return err
	})
	return parser
}

// parse reads an event from the server. A compressed transaction gives only a
// header, and its events then come from unpack.
func (d *decoder) parse(raw []byte) (*replication.BinlogEvent, error) {
	if len(raw) > replication.EventHeaderSize && replication.EventType(raw[typeAt]) == replication.TRANSACTION_PAYLOAD_EVENT {
		event := &replication.BinlogEvent{Header: new(replication.EventHeader)}
		return event, corrupt(errors.Join(event.Header.Decode(raw), d.openPayload(raw)))
	}
	event, err := d.outer.Parse(raw)
	if err != nil {
		return nil, corrupt(err)
	}
	if format, ok := event.Event.(*replication.FormatDescriptionEvent); ok {
		d.checksums = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
		plain := slices.Clone(raw)
		plain[len(plain)-replication.BinlogChecksumLength-1] = byte(replication.BINLOG_CHECKSUM_ALG_OFF)
		_, err = d.inner.Parse(plain)
	}
	return event, corrupt(err)
}

// body is an event without its header and checksum.
func (d *decoder) body(raw []byte) []byte {
	if d.checksums && !d.unpacking {
		raw = raw[:len(raw)-replication.BinlogChecksumLength]
	}
	return raw[replication.EventHeaderSize:]
}

func (d *decoder) openPayload(raw []byte) (err error) {
	if end := len(raw) - replication.BinlogChecksumLength; d.checksums && crc32.ChecksumIEEE(raw[:end]) != binary.LittleEndian.Uint32(raw[end:]) {
		return replication.ErrChecksumMismatch
	}
	rest := d.body(raw)
	for len(rest) > 2 && rest[0] != replication.OTW_PAYLOAD_HEADER_END_MARK { // fields of type, size and value
		rest = rest[min(2+int(rest[1]), len(rest)-1):]
	}
	if d.payload == nil {
		if d.payload, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return err
		}
	}
	d.unpacking = true
	return d.payload.Reset(bytes.NewReader(rest[1:]))
}

// unpack gives the next event of a compressed transaction.
func (d *decoder) unpack() (*replication.BinlogEvent, error) {
	raw := make([]byte, replication.EventHeaderSize)
	if _, err := io.ReadFull(d.payload, raw); err != nil {
		return nil, corrupt(err)
	}
	size := max(int(binary.LittleEndian.Uint32(raw[sizeAt:])), len(raw))
	raw = slices.Grow(raw, size-len(raw))[:size]
	if _, err := io.ReadFull(d.payload, raw[replication.EventHeaderSize:]); err != nil {
		return nil, corrupt(err)
	}
	event, err := d.inner.Parse(raw)
	return event, corrupt(err)
}

func corrupt(err error) error {
	if err == nil {
		return nil
	}
	if inEvent, ok := errors.AsType[*replication.EventError](err); ok {
		err = errors.New(inEvent.Err) // without the event's bytes
	}
	return fmt.Errorf("%w: %w", ErrCorrupt, err)
}
