package postgres

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func TestAStoredIdentityStillNamesItsDatabase(t *testing.T) {
	f := newFixture(t, "")
	now, err := f.conn.Identity(f.ctx)
	f.must(err)
	server := f.ask("SELECT system_identifier FROM pg_control_system()")
	for _, form := range []string{`{"server": %q, "database": %q}`, `{"server": %q, "database": %q, "schema": "public"}`} {
		decoder := json.NewDecoder(strings.NewReader(fmt.Sprintf(form, server, f.db.Name+".public")))
		decoder.DisallowUnknownFields() // as a home is read
		var stored connectors.Identity
		f.must(decoder.Decode(&stored))
		expect.Equal(t, now, stored)
	}
}

func TestASlotThatAnEarlierVersionNamedIsResumedAndReleased(t *testing.T) {
	f := newFixture(t, notesTable)
	earlier := fmt.Sprintf("tap_test_%08x", crc32.ChecksumIEEE([]byte(`"test" "" "`+f.db.Name+`" "public"`)))
	f.conn.namesFound = []string{earlier}
	log := f.follow("t")
	f.expectAnswer("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()", earlier)

	f.conn = f.connect(nil)
	log.after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
	log.Stop()
	f.must(f.conn.Release(f.ctx, consumer))
	f.expectNothingLeft()
}
