package binlog

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
)

// atHandWithin is how soon an event must arrive to count as already sent.
const atHandWithin = 200 * time.Microsecond

// dump is the connection on which a server sends its log. It reads on the
// caller's goroutine, so a paused reader buffers nothing. The library's own
// syncer would also end by killing its connection's id, which after a restart of
// the server may be someone else's.
type dump struct {
	conn    *client.Conn
	in      *bufio.Reader
	silence time.Duration
	// readTimeout is how long the next read of the socket may take.
	readTimeout time.Duration
	ctx         context.Context
}

// Pulse is how often an idle server sends a heartbeat, and how long it may be silent before the stream fails.
type Pulse struct{ Heartbeat, Silence time.Duration }

func startDump(conn *client.Conn, pulse Pulse, command []byte) (*dump, error) {
	// The server drops an older reader with the same UUID, so each has its own.
	// Without the capability, MariaDB would rewrite its events for an old replica.
	// The long write timeout lets the reader wait for a slow target.
	_, err := conn.Execute(fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "+
		"@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, @slave_uuid = '%[2]s', @replica_uuid = '%[2]s', "+
		"@mariadb_slave_capability = 4, net_write_timeout = 86400",
		pulse.Heartbeat, uuid.NewString()))
	if err != nil {
		return nil, err
	}
	conn.ResetSequence()
	d := &dump{conn: conn, silence: pulse.Silence}
	d.in = bufio.NewReaderSize(d, 256<<10)
	return d, conn.WritePacket(append(make([]byte, 4), command...))
}

func readerID() uint32 { return 1<<31 | rand.Uint32() }

func fileCommand(file string, offset uint32) []byte {
	command := binary.LittleEndian.AppendUint32([]byte{wire.COM_BINLOG_DUMP}, offset)
	return append(binary.LittleEndian.AppendUint32(append(command, 0, 0), readerID()), file...)
}

func gtidCommand(executed *wire.MysqlGTIDSet) []byte {
	command := binary.LittleEndian.AppendUint32([]byte{wire.COM_BINLOG_DUMP_GTID, 0, 0}, readerID())
	command = binary.LittleEndian.AppendUint64(append(command, 0, 0, 0, 0), FirstOffset) // with no file name
	set := executed.Encode()
	return append(binary.LittleEndian.AppendUint32(command, uint32(len(set))), set...)
}

// Read fills the buffer, until readTimeout has passed or the current call's context ends.
func (d *dump) Read(into []byte) (int, error) {
	socket := d.conn.Conn.Conn
	if err := socket.SetReadDeadline(time.Now().Add(d.readTimeout)); err != nil {
		return 0, err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(d.ctx, func() {
		_ = socket.SetReadDeadline(time.Unix(1, 0)) // fails only on a closed socket, which also ends the read
		close(interrupted)
	})
	n, err := socket.Read(into)
	if !stop() {
		<-interrupted
	}
	return n, err
}

// ready reports whether more has been sent. A failure counts, for next to report.
func (d *dump) ready(ctx context.Context) bool {
	d.ctx, d.readTimeout = ctx, atHandWithin
	_, err := d.in.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// next returns the bytes of an event, which the caller may keep.
func (d *dump) next(ctx context.Context) ([]byte, error) {
	d.ctx, d.readTimeout = ctx, d.silence
	packet, err := d.packet()
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("no heartbeat for %s", d.silence)
	case err != nil:
		return nil, err
	case len(packet) > 0 && packet[0] == wire.ERR_HEADER:
		return nil, d.conn.HandleErrorPacket(packet)
	case len(packet) == 0 || packet[0] != wire.OK_HEADER:
		return nil, errors.New("the server stopped sending its log")
	default:
		return packet[1:], nil
	}
}

func (d *dump) packet() (packet []byte, err error) {
	for size := wire.MaxPayloadLen; size == wire.MaxPayloadLen; {
		header, err := d.in.Peek(4)
		if err != nil {
			return nil, err
		}
		size = int(wire.FixedLengthInt(header[:3]))
		_, _ = d.in.Discard(4) // they are in the buffer
		packet = slices.Grow(packet, size)[:len(packet)+size]
		if _, err := io.ReadFull(d.in, packet[len(packet)-size:]); err != nil {
			return nil, err
		}
	}
	return packet, nil
}
