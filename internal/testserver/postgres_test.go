package testserver

import "testing"

func TestSharedPostgresDropsADatabaseWithItsSlots(t *testing.T) {
	var name string
	t.Run("with a slot", func(t *testing.T) {
		database := Postgres(t)
		name = database.Name
		database.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", name)
	})
	var slots int
	if err := Postgres(t).DB.QueryRow("SELECT count(*) FROM pg_replication_slots WHERE slot_name = $1", name).Scan(&slots); slots != 0 || err != nil {
		t.Errorf("%d slots are left, %v", slots, err)
	}
}

func TestPrivatePostgresKeepsItsSettingsAndDataAcrossARestart(t *testing.T) {
	database := PrivatePostgres(t, "wal_level=replica", "timezone=Asia/Tokyo")
	database.Exec(t, "CREATE TABLE t (n int); INSERT INTO t VALUES (7)")
	database.Restart(t)
	var got string
	err := database.DB.QueryRow(`SELECT concat_ws(' ', n, current_setting('wal_level'), current_setting('server_version_num')::int >= 170000) FROM t`).Scan(&got)
	if want := "7 replica t"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
