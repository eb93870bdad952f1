package bench

import "database/sql"

// table is a SQL table that a contender writes.
type table struct {
	*lab
	db   *sql.DB
	name string
	// settle has the server write out what it holds, so that no run pays for the one before.
	settle string
}

// changedBy times work, after which the table must have the digest that want points at.
func (t table) changedBy(name string, want *digest, work func() sample) *contender {
	return &contender{name: name, run: func() sample {
		t.exec(t.db, t.settle)
		s := work()
		t.expect("the table "+t.name, t.tableDigest(t.db, t.name), *want)
		return s
	}}
}

// filledBy is changedBy for work that makes the table.
func (t table) filledBy(name string, want digest, work func() sample) *contender {
	t.settle = "DROP TABLE IF EXISTS " + t.name + "; " + t.settle
	return t.changedBy(name, &want, work)
}
