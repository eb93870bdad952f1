package postgres

import (
	"encoding/json"
	"fmt"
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
	decoder := json.NewDecoder(strings.NewReader(fmt.Sprintf(`{"server": %q, "database": %q}`, server, f.db.Name+".public")))
	decoder.DisallowUnknownFields() // as a home is read
	var stored connectors.Identity
	f.must(decoder.Decode(&stored))
	expect.Equal(t, now, stored)
}

// A slot cannot be renamed, so a flow would lose its own if the name changed.
func TestASlotKeepsTheNameThatItWasMadeWith(t *testing.T) {
	slots := slotManager{db: &pool{scope: scope{database: "sales", schema: "public"}}}
	expect.Equal(t, slots.ownName("1a82a0"), "tap_1a82a0_debf53ae")
	slots.name = "Sales"
	expect.Equal(t, slots.ownName("1a82a0"), "tap_1a82a0_89eeb2f7")
}

func TestAStoredNoteWithChecksumsOfLabelsCausesNoReload(t *testing.T) {
	f := newFixture(t, "CREATE TYPE mood AS ENUM ('low'); CREATE TABLE t (id int PRIMARY KEY, m mood)")
	log := f.follow("t")
	stored := &log.Tables[0].Table
	labels := `"labels":{"` + f.ask("SELECT oid FROM pg_enum") + `":1},`
	stored.Storage = strings.Replace(stored.Storage, `"printed_by"`, labels+`"printed_by"`, 1)
	log.Expect("t (id m)")
	log.after("INSERT INTO t VALUES (1, 'low')").Expect("t [1 low]")
	log.after("ALTER TYPE mood RENAME VALUE 'low' TO 'down'").Expect("t (id m) refresh")
}
