package engine_test

import (
	"testing"

	"tap/connectors"
)

func TestWaitReturnsWhileAChildWithManyParentsKeepsChanging(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, c INTEGER); CREATE TABLE c (id INTEGER PRIMARY KEY, n INTEGER);
		INSERT INTO c VALUES (1, 0);`+numbered("t", 9000, "i, 1"),
		read("t"), embed("c", "", "c", "id", "n"), write("out"))
	r.wait()
	changed := make(chan struct{}, 3)
	r.spy.onWrite(func([]connectors.Write) error {
		_, err := r.src.Exec("UPDATE c SET n = n + 1")
		select {
		case changed <- struct{}{}:
		default:
		}
		return err
	})
	r.change("UPDATE c SET n = 1")
	for range cap(changed) {
		<-changed
	}
	r.expect("SELECT count(*) FROM out WHERE n = 0", "0")
}
