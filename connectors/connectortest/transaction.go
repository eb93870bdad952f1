package connectortest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/internal/expect"
	"tap/internal/poll"
)

// TransactionHarness is a [Harness] whose Database is [SQL].
type TransactionHarness struct {
	Harness
	// Restrict gives the options of an account that may select, insert, update and delete in some tables, and no more.
	Restrict func(tables []string) connectors.Options
	// Caseless gives a type of text that ignores letter case.
	Caseless func() string
}

// Transactions checks a [connectors.Transactor] with tables of SQL. open is called once for each check, and they run in parallel.
func Transactions(t *testing.T, open func(*testing.T) TransactionHarness) {
	for _, c := range []check[*transactionFixture]{
		{"ReachesAnyValidState", reachesAnyValidState},
		{"DescribesConstraints", describesConstraints},
		{"AppliesNothingIfAValueIsRefused", appliesNothingIfAValueIsRefused},
		{"RefusesAnOutcomeThatBreaksAConstraint", refusesAnOutcomeThatBreaksAConstraint},
		{"RefusesWhatFailsOnlyAtTheCommit", refusesWhatFailsOnlyAtTheCommit},
		{"KeepsTheActionsOfOtherTables", keepsTheActionsOfOtherTables},
		{"KeepsTheActionsOfTablesThatItMayNotRead", keepsTheActionsOfTablesThatItMayNotRead},
		{"ChangesAKeyOnlyInLetterCase", changesAKeyOnlyInLetterCase},
		{"ShiftsRanksAndLoadsAChain", shiftsRanksAndLoadsAChain},
		{"SwapsInPartialAndExpressionIndexes", swapsInPartialAndExpressionIndexes},
		{"MarksDeletedRowsAndAppends", marksDeletedRowsAndAppends},
		{"UntanglesKeysWithNulls", untanglesKeysWithNulls},
		{"OverlapsWithAnEarlierCall", overlapsWithAnEarlierCall},
		{"RejectsTheConflictsOfAWrite", rejectsTheConflictsOfAWrite},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			h := open(t)
			ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
			defer cancel()
			c.run(&transactionFixture{T: t, TransactionHarness: h, ctx: ctx, db: h.Database.(SQL), pageRows: 1000})
		})
	}
}

type transactionFixture struct {
	*testing.T
	TransactionHarness
	ctx  context.Context
	db   SQL
	sink connectors.Transactor
	// targets are the tables of each transaction, with parents first.
	targets  []writer
	pageRows int
}

func (f *transactionFixture) isSQLite() bool { return f.Driver.Name == "sqlite" }

func (f *transactionFixture) isMySQL() bool { return !f.isSQLite() && !f.db.Postgres }

func (f *transactionFixture) exec(statements ...string) {
	f.Helper()
	for _, statement := range statements {
		f.db.exec(f, statement)
	}
}

// create makes tables, each given as "name (columns)" and then its foreign keys, which may refer to a later one.
func (f *transactionFixture) create(tables ...[]string) {
	f.Helper()
	var later []string
	for _, table := range tables {
		definition := table[0]
		for _, key := range table[1:] {
			if f.isSQLite() {
				definition = strings.TrimSuffix(definition, ")") + ", FOREIGN KEY " + key + ")"
			} else {
				later = append(later, "ALTER TABLE "+strings.Fields(definition)[0]+" ADD FOREIGN KEY "+key)
			}
		}
		f.exec("CREATE TABLE " + definition)
	}
	f.exec(later...)
}

// open opens tables through an account that may also write those of granted. It writes no column that is called note.
func (f *transactionFixture) open(tables []string, granted ...string) {
	f.Helper()
	conn, err := Connect(f.ctx, f, f.Driver, f.Output(), f.Options, f.Restrict(slices.Concat(tables, granted)))
	expect.NoError(f, err)
	f.sink = conn.(connectors.Transactor)
	for _, name := range tables {
		table, err := conn.Describe(f.ctx, name)
		expect.NoError(f, err)
		table.Columns = slices.DeleteFunc(table.Columns, func(column connectors.Column) bool { return column.Name == "note" })
		spec := connectors.TargetSpec{Table: table, MarkDeleted: connectors.ColumnIndex(table.Columns, connectors.DeletedAtField) >= 0}
		findings := connectors.CheckTarget(f.ctx, f.sink, spec)
		expect.NoError(f, findings.Err())
		target, err := f.sink.OpenTarget(f.ctx, spec)
		expect.NoError(f, err)
		f.targets = append(f.targets, writer{Target: target, table: table})
	}
}

// change is a write to one of the fixture's tables.
type change struct {
	table string
	connectors.Write
}

func (f *transactionFixture) target(name string) writer {
	return f.targets[slices.IndexFunc(f.targets, func(w writer) bool { return w.table.Name == name })]
}

// put is the upsert of values for a table's first columns.
func (f *transactionFixture) put(table string, values ...any) change {
	w := f.target(table)
	row := connectors.Record{Names: connectors.ColumnNames(w.table.Columns)[:len(values)], Values: keyOf(values...)}
	return change{table, connectors.Write{Key: row.Key(w.table.Key), Row: row}}
}

func remove(table string, key ...any) change {
	return change{table, connectors.Write{Key: keyOf(key...), Delete: true}}
}

func (f *transactionFixture) pages(writes []connectors.Write) connectors.Batches {
	if len(writes) == 0 {
		return nil
	}
	return func(yield func([]connectors.Write, error) bool) {
		for page := range slices.Chunk(writes, f.pageRows) {
			if !yield(page, nil) {
				return
			}
		}
	}
}

// transact wants just the changes at some positions refused, and gives the causes.
func (f *transactionFixture) transact(changes []change, refused ...int) map[int]error {
	f.Helper()
	var tables []connectors.TableWrites
	positions := map[connectors.Refusal]int{}
	for table, w := range f.targets {
		writes := map[bool][]connectors.Write{}
		for i, c := range changes {
			if c.table == w.table.Name {
				positions[connectors.Refusal{Table: table, Index: len(writes[c.Delete]), Delete: c.Delete}] = i
				writes[c.Delete] = append(writes[c.Delete], c.Write)
			}
		}
		tables = append(tables, connectors.TableWrites{Target: w.Target, Upserts: f.pages(writes[false]), Deletes: f.pages(writes[true])})
	}
	refusals, err := f.sink.Transact(f.ctx, tables, 100)
	expect.NoError(f, err)
	causes := map[int]error{}
	var got []int
	for _, refusal := range refusals {
		position := positions[connectors.Refusal{Table: refusal.Table, Index: refusal.Index, Delete: refusal.Delete}]
		causes[position], got = refusal.Cause, append(got, position)
	}
	if slices.Sort(got); !slices.Equal(got, refused) {
		f.Fatalf("refused %.300v, want the changes at %v of %.2000s", causes, refused, fmt.Sprint(changes))
	}
	return causes
}

// contents prints a table or a subquery as sorted rows, such as "1,a 2,null".
func (f *transactionFixture) contents(from string) string {
	f.Helper()
	records, err := f.db.query("SELECT * FROM " + from)
	expect.NoError(f, err)
	var rows [][]connectors.Value
	for _, record := range records {
		rows = append(rows, record.Values)
	}
	return printRows(rows)
}

func printRows(rows [][]connectors.Value) string {
	var lines []string
	for _, row := range rows {
		lines = append(lines, sqltarget.List(row, ",", func(v connectors.Value) string {
			if v.Kind() == connectors.KindBytes {
				return v.Text()
			}
			return v.String()
		}))
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func (f *transactionFixture) expect(from, want string) {
	f.Helper()
	if got := f.contents(from); got != want {
		f.Fatalf("%s\n got: %.1000s\nwant: %.1000s", from, got, want)
	}
}
