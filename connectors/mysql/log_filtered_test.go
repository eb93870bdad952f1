package mysql

import (
	"fmt"
	"testing"

	"tap/connectors"
	"tap/internal/testserver"
)

func TestDDLThatAFilteredLogLeavesOutIsNoticed(t *testing.T) {
	t.Parallel()
	const parted, columns = "pärt-表", "(id INT PRIMARY KEY, e ENUM('a', 'b'))"
	f := fixtureOn(t, testserver.PrivateMySQL(t, "--binlog-ignore-db=unlogged"), "CREATE DATABASE unlogged; CREATE TABLE t "+columns+"; CREATE TABLE twin LIKE t; "+
		"CREATE TABLE `"+parted+"` "+columns+" PARTITION BY LIST (id) (PARTITION one VALUES IN (1), PARTITION two VALUES IN (2))")
	log := f.follow("t", parted)
	log.SpellAltered = func(before connectors.Table, change connectors.TableChange) string {
		return change.Table.Name + " " + spellAltered(before, change)
	}
	unlogged := func(statement string) { f.exec("USE unlogged; " + fmt.Sprintf(statement, f.db.Name)) }
	for _, c := range []struct {
		statement string
		want      []string
	}{
		{"TRUNCATE %s.t", []string{"t refresh"}},
		{"RENAME TABLE %s.t TO %[1]s.old, %[1]s.twin TO %[1]s.t, %[1]s.old TO %[1]s.twin", []string{"t refresh"}},
		{"TRUNCATE %s.twin", nil},
		{"ALTER TABLE %s.`" + parted + "` TRUNCATE PARTITION one", []string{parted + " refresh"}},
	} {
		for _, isStopped := range []bool{true, false} {
			if isStopped {
				log.Stop()
			}
			unlogged(c.statement)
			log.Expect(c.want...)
		}
	}
	unlogged("ALTER TABLE %s.t MODIFY e ENUM('b', 'a')")
	log.Expect("t columns refresh")
	unlogged("INSERT INTO %s.t VALUES (1, 'a')")
	log.Expect(`insert {"id":1,"e":"a"}`)
	unlogged("SET foreign_key_checks = 0; ALTER TABLE %s.t ADD CONSTRAINT owned FOREIGN KEY (id) REFERENCES %[1]s.twin (id) ON DELETE CASCADE; SET foreign_key_checks = 1")
	log.Expect("t refresh")
	unlogged("ALTER TABLE %s.t DROP FOREIGN KEY owned")
	log.Expect("t refresh")
	f.exec("TRUNCATE t; ALTER TABLE `" + parted + "` ADD PARTITION (PARTITION three VALUES IN (3))")
	log.Expect("t refresh truncated")

	unlogged("TRUNCATE %s.t")
	for len(log.Told) == 0 { // with no mark to ask for it
		f.must(log.Read(1))
	}
	log.Expect("t refresh")

	f.exec("CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM; CREATE USER reader; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader")
	f.expectProblems(f.checkLog("t", "plain"), "ENGINE = InnoDB")
	f.reconnect(connectors.Options{"username": "reader", "password": ""})
	f.expectProblems(f.checkLog("t"), "GRANT PROCESS")
	f.reconnect(connectors.Options{"database": "unlogged"})
	f.expectProblems(f.checkLog(), "binlog-ignore-db")
}
