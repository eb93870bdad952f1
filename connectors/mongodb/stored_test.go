package mongodb_test

import (
	"encoding/hex"
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// What version 1 stores. Later versions must go on reading these.
const (
	// storedIDCursor is past _id 2.
	storedIDCursor = "01" + "0e000000" + "105f69640002000000" + "00"
	// storedRangeCursor is past _id 2 among the documents whose replication key is 5.
	storedRangeCursor = "01" + "34000000" + "087061737446726f6d0001" + "1076616c75650005000000" + "0866696e616c0000" +
		"046b657900" + "0c000000" + "10300002000000" + "00" + "00"
	storedPosition = `{"version":1,"server":%q,"time":"%d"}`
)

func unhex(t testing.TB, digits string) []byte {
	data, err := hex.DecodeString(digits)
	expect.NoError(t, err)
	return data
}

// scanAfter gives the _ids of the next chunk.
func scanAfter(t *testing.T, conn connector, table connectors.Table, after []byte, keys *connectors.KeyRange) (ids []string, err error) {
	_, err = conn.Scan(t.Context(), connectors.ScanRequest{Table: table, After: after, Range: keys, ChunkRows: 10, BatchRows: 10}, func(rows []connectors.Record) error {
		for _, row := range rows {
			ids = append(ids, row.Get("_id").String())
		}
		return nil
	})
	return ids, err
}

func rankedDocuments() []any {
	return []any{bson.M{"_id": 1, "n": 6}, bson.M{"_id": 2, "n": 5}, bson.M{"_id": 3, "n": 5}, bson.M{"_id": 4, "n": 4}}
}

func TestStoredCursorsResumeTheirScans(t *testing.T) {
	f := newFixture(t)
	f.insert("t", rankedDocuments()...)
	if ids, err := scanAfter(t, f.conn, f.describe("t"), unhex(t, storedIDCursor), nil); fmt.Sprint(ids) != "[3 4]" || err != nil {
		t.Errorf("by _id: %v, %v", ids, err)
	}
	if ids, err := scanAfter(t, f.conn, f.describe("t"), unhex(t, storedRangeCursor), &connectors.KeyRange{Field: "n"}); fmt.Sprint(ids) != "[3 1]" || err != nil {
		t.Errorf("by n: %v, %v", ids, err)
	}
}

func TestAStoredPositionResumesTheLog(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "t")
	var written struct {
		At bson.Timestamp `bson:"operationTime"`
	}
	expect.NoError(t, f.DB.RunCommand(t.Context(), parse(t, `{"insert": "t", "documents": [{"_id": 1}]}`)).Decode(&written))
	f.insert("t", bson.M{"_id": 2})
	identity, err := f.conn.Identity(t.Context())
	expect.NoError(t, err)
	log.request.From = fmt.Appendf(nil, storedPosition, identity.Server, uint64(written.At.T)<<32|uint64(written.At.I))
	log.expect("insert t 2")
}

func FuzzStoredPlacesAreRefusedOrUsable(f *testing.F) {
	for _, seed := range [][]byte{unhex(f, storedIDCursor), unhex(f, storedRangeCursor), fmt.Appendf(nil, storedPosition, "another", 1), {1, 5, 0, 0, 0, 0}, {1}, {2}} {
		f.Add(seed)
	}
	server := testserver.MongoDB(f)
	_, err := server.DB.Collection("t").InsertMany(f.Context(), rankedDocuments())
	expect.NoError(f, err)
	conn, err := tryConnect(f, server.Options)
	expect.NoError(f, err)
	table, err := conn.Describe(f.Context(), "t")
	expect.NoError(f, err)
	f.Fuzz(func(t *testing.T, stored []byte) {
		for _, keys := range []*connectors.KeyRange{nil, {Field: "n"}} {
			if ids, err := scanAfter(t, conn, table, stored, keys); connectors.IsTransient(err) || len(ids) > len(rankedDocuments()) {
				t.Errorf("a scan gave %v, %v", ids, err)
			}
		}
		if log, err := conn.OpenLog(t.Context(), connectors.LogRequest{From: stored, Tables: []connectors.LogTable{{Table: table}}}); err == nil {
			expect.NoError(t, log.Close())
			t.Error("a position of no known server was accepted")
		}
	})
}
