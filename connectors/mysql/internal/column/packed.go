package column

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// packedSize is the number of bytes in MariaDB's UUID, INET4 and INET6, or zero.
func (t Type) packedSize() int {
	switch t.Name {
	case "uuid", "inet6":
		return 16
	case "inet4":
		return 4
	default:
		return 0
	}
}

// IsPacked reports whether t is read as text, but stored, logged and ordered as bytes.
func (t Type) IsPacked() bool { return t.packedSize() > 0 }

// unpack prints a packed value as the server does. The log has it in the order
// of its text, unlike a UUID's index, and without trailing zeros.
func (t Type) unpack(logged string) string {
	var packed [16]byte
	copy(packed[:], logged)
	switch t.Name {
	case "uuid":
		return uuid.UUID(packed).String()
	case "inet4":
		return netip.AddrFrom4([4]byte(packed[:])).String()
	default:
		return formatInet6(packed)
	}
}

// Respell gives text as a packed column would print it, or "" if it is no such value.
func (t Type) Respell(text string) string {
	if t.Name == "uuid" {
		if id, err := uuid.Parse(text); err == nil {
			return id.String()
		}
	} else if address, err := netip.ParseAddr(text); err == nil && address.BitLen() == 8*t.packedSize() {
		return t.unpack(string(address.AsSlice()))
	}
	return ""
}

// formatInet6 differs from netip: the server shortens even one zero group, and
// prints the last four bytes as IPv4 after six zero groups too.
func formatInet6(packed [16]byte) string {
	var groups [8]string
	gapStart, gapSize, run := 0, 0, 0
	for i := range groups {
		group := binary.BigEndian.Uint16(packed[2*i:])
		groups[i] = strconv.FormatUint(uint64(group), 16)
		run++
		if group != 0 {
			run = 0
		} else if run > gapSize {
			gapStart, gapSize = i+1-run, run
		}
	}
	tail := netip.AddrFrom4([4]byte(packed[12:])).String()
	switch {
	case gapSize == 0:
		return strings.Join(groups[:], ":")
	case gapStart == 0 && gapSize == 6:
		return "::" + tail
	case gapStart == 0 && gapSize == 5 && groups[5] == "ffff":
		return "::ffff:" + tail
	default:
		return strings.Join(groups[:gapStart], ":") + "::" + strings.Join(groups[gapStart+gapSize:], ":")
	}
}
