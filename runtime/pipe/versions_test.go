package pipe_test

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/runtime/pipe"
)

// versioned spells a run: "7" is a row, "7@2" one of version 2, "A2" activates that version, and "X" is a torn line.
func versioned(key, run string) []string {
	lines := []string{schema("t", key, idAndName)}
	for _, word := range strings.Fields(run) {
		line := record("t", `"id": `+word)
		if id, version, ok := strings.Cut(word, "@"); ok {
			line = fmt.Sprintf(`{"type": "RECORD", "stream": "t", "version": %s, "record": {"id": %s}}`, version, id)
		} else if version, ok := strings.CutPrefix(word, "A"); ok {
			line = fmt.Sprintf(`{"type": "ACTIVATE_VERSION", "stream": "t", "version": %s}`, version)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestActivatingAVersionRemovesTheRowsOfOlderOnes(t *testing.T) {
	for _, kind := range []string{"mysql", "sqlite"} {
		target := newDatabase(t, kind)
		for _, step := range [][2]string{
			{"A1 1@1 2@1 3@1 4@1 5@1 A1", "1; 2; 3; 4; 5"},
			{"1@2 2@2", "1; 2; 3; 4; 5"},
			{"3@2 4@2 A2 X", "1; 2; 3; 4"},
			{"A3 1@3 X", "1; 2; 3; 4"},
			{"A4 1@4 2 3@4", "1; 2; 3"},
			{"A1", "1; 2; 3"},
			{"3 1@1735689600000 A1735689600000", "1; 3"},
			{"A1735689600001", "3"},
		} {
			_, err := target.tryLoad(versioned(`"id"`, step[0])...)
			expect.Equal(t, err != nil, strings.HasSuffix(step[0], "X"))
			target.expect("SELECT id FROM t ORDER BY id", step[1])
		}
		expect.Equal(t, strings.Contains(target.log.String(), "some have no _sdc_table_version"), true)
	}
}

func TestAStreamWithNoKeyLosesItsOlderVersionsToo(t *testing.T) {
	for _, kind := range []string{"mysql", "postgres", "sqlite"} {
		target := newDatabase(t, kind)
		target.load(versioned("", "9 A1")...)
		target.load(versioned("", "1@1 A1 2@2 A2")...)
		target.expect("SELECT id FROM t ORDER BY id", "2; 9")
		target.load(versioned("", "A3 3 3")...)
		target.expect("SELECT id FROM t ORDER BY id", "3; 3; 9")
	}
}

func TestAVersionThatIsNoIntegerIsAnError(t *testing.T) {
	_, err := newDatabase(t, "sqlite").tryLoad(versioned(`"id"`, `1@1 A1.5`)...)
	expect.Error(t, err, "line 3", "is no integer")
}

func TestOlderVersionsLeaveACollection(t *testing.T) {
	server := testserver.MongoDB(t)
	target := &database{t: t, config: pipe.Config{Type: "mongodb", Options: server.Options}}
	target.load(versioned(`"id"`, "A1 1@1 2@1 3@1")...)
	target.load(versioned(`"id"`, "3 1@2 A2")...)
	var ids []int64
	expect.NoError(t, server.DB.Collection("t").Distinct(t.Context(), "id", bson.D{}).Decode(&ids))
	expect.Printed(t, ids, "[1 3]")
}
