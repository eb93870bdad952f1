package mysql

import (
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/poll"
)

func (f *fixture) rewind(start time.Time) (*follower, error) {
	log := f.follow("t")
	var err error
	log.Position, err = f.conn.PositionAt(f.ctx, start, []connectors.Table{log.Tables[0].Table})
	return log, err
}

// nextMoment is a time that the log tells from every earlier commit's. MariaDB logs whole seconds.
func nextMoment(t *testing.T) time.Time {
	if tested().mariaDB {
		second := time.Now().Unix()
		poll.Until(t, "the next second", func() bool { return time.Now().Unix() > second })
	}
	return time.Now()
}

func TestReadsFromAPastTime(t *testing.T) {
	f := newFixture(t, "CREATE TABLE before_it (id INT)")
	beforeCreation := nextMoment(t)
	f.exec("CREATE TABLE t (id INT PRIMARY KEY); ALTER TABLE t ADD a INT; INSERT INTO t VALUES (1, 1)")
	between := nextMoment(t)
	f.exec("INSERT INTO t VALUES (2, 2); CREATE INDEX by_a ON t (a)")
	for start, want := range map[time.Time][]string{
		beforeCreation: {`insert {"id":1,"a":1}`, `insert {"id":2,"a":2}`},
		between:        {`insert {"id":2,"a":2}`},
		nextMoment(t):  nil,
	} {
		log, err := f.rewind(start)
		f.must(err)
		log.Expect(want...)
	}
	f.exec("ALTER TABLE t MODIFY a INT FIRST")
	_, err := f.rewind(between)
	f.expectRefusal(err, "t was altered", "cannot be decoded")
	_, err = f.rewind(time.Unix(1e9, 0))
	f.expectRefusal(err, "before the oldest binary log")
	_, err = f.rewind(time.Now().Add(time.Hour))
	f.expectRefusal(err, "in the future")
}
