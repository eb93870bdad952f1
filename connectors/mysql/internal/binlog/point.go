// Package binlog reads a server's binary log as a replica does, and keeps track
// of the transaction boundaries at which reading can resume.
package binlog

import (
	"cmp"
	"fmt"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

// FirstOffset is where the events of a file begin.
const FirstOffset = 4

// Point is a place between two transactions.
type Point struct {
	// Server names the server whose file this is.
	Server string `json:"server"`
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
	// Created, where known, tells the file from a later one of the same name.
	Created uint32 `json:"created,omitempty"`
	// GTIDs, where known, is the set of all transactions before the point. On
	// MariaDB it is the last one of each domain.
	GTIDs string `json:"gtids,omitempty"`
	// Ahead says that GTIDs may take in transactions that come later in this
	// MariaDB server's file, because they were read from another server.
	Ahead bool `json:"ahead,omitempty"`
}

func (p Point) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// Reached reports whether p is at or after mark. Points of two servers are
// compared by their GTIDs, and with none to go by nothing is held to lie ahead.
func (p Point) Reached(mark Point) bool {
	if p.Server != mark.Server {
		return p.GTIDs == "" || contains(p.GTIDs, mark.GTIDs, false)
	}
	own, other := sequence(p.File), sequence(mark.File)
	return cmp.Or(cmp.Compare(len(own), len(other)), cmp.Compare(own, other), cmp.Compare(p.Offset, mark.Offset)) >= 0
}

// sequence is a file's number, which grows past its six digits.
func sequence(file string) string { return file[strings.LastIndexByte(file, '.')+1:] }

// Holds reports whether a server has logged a point's transactions, given its
// gtid_executed or gtid_binlog_state.
func Holds(logged, gtids string) bool { return contains(logged, gtids, true) }

func contains(set, subset string, sameServer bool) bool {
	if !strings.Contains(set+subset, ":") {
		return coversDomains(set, subset, sameServer)
	}
	outer, outerErr := wire.ParseMysqlGTIDSet(set)
	inner, innerErr := wire.ParseMysqlGTIDSet(subset)
	return outerErr == nil && innerErr == nil && outer.Contain(inner)
}
