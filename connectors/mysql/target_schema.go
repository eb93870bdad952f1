package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/storage"
)

// targetSchema describes, creates and alters target tables.
type targetSchema struct {
	db     *pool
	leaser *leaser
	zone   *time.Location
}

// targetTable is what writing needs to know of a table.
type targetTable struct {
	sqltarget.Table
	flavor
	codecs []*storage.Codec
	// engine is empty for a view.
	engine        string
	transactional bool
	maxPacket     int
	// logsStatements means that the binary log rules out READ COMMITTED.
	logsStatements bool
}

// targetLayout is how a flow's writes land in a table.
type targetLayout struct {
	*sqltarget.Layout
	table *targetTable
}

func (ts *targetSchema) describeLinkedTarget(ctx context.Context, name string) (*targetTable, error) {
	table, err := ts.describeTarget(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := table.checkEngine(); err != nil {
		return nil, err
	}
	err = ts.db.withSession(ctx, func(s *session) (err error) {
		table.Links, err = ts.withForeignKeys(s, table.Name, table.Links)
		return err
	})
	return table, ts.db.explainRead(table.Name, err)
}

func (ts *targetSchema) loadTargetLayout(ctx context.Context, spec connectors.TargetSpec) (*targetLayout, error) {
	table, err := ts.describeLinkedTarget(ctx, spec.Table.Name)
	if err != nil {
		return nil, err
	}
	// Outside the primary key, the search for a duplicate locks gaps.
	if index, keyed := table.KeyIndex(spec.Table.Key); keyed && index.Name != "PRIMARY" {
		table.Serial = true
	}
	layout, err := sqltarget.NewLayout(table.Table, spec)
	return &targetLayout{layout, table}, err
}

func (t *targetTable) checkEngine() error {
	switch {
	case t.engine == "":
		return connectors.WithRemedy(fmt.Errorf("%s is a view", t.Name), "write to a table")
	case !t.transactional:
		return connectors.WithRemedy(fmt.Errorf("table %q uses the %s engine, which can lose a write or keep half of one", t.Name, t.engine),
			"run ALTER TABLE %s ENGINE = InnoDB", quoteName(t.Name))
	default:
		return nil
	}
}

func (ts *targetSchema) describeTarget(ctx context.Context, name string) (*targetTable, error) {
	t := &targetTable{Table: sqltarget.Table{Name: name, SameName: sameColumnName, Zone: ts.zone}, flavor: ts.db.flavor}
	t.SQL = ts.tableName("", name).SQL
	err := ts.db.withSession(ctx, func(s *session) error {
		found, err := s.define(name)
		if err == nil {
			err = ts.loadTargetColumns(s, t, found)
		}
		if err == nil {
			err = t.loadIndexes(s, found)
		}
		if err == nil {
			err = t.loadFacts(s)
		}
		return err
	})
	return t, ts.db.explainRead(name, err)
}

func (ts *targetSchema) loadTargetColumns(s *session, t *targetTable, found definition) error {
	// MariaDB gives a default as SQL.
	rows, err := s.rows("SELECT COLUMN_NAME, " + ts.db.either("COLUMN_DEFAULT IS NOT NULL", "COLUMN_DEFAULT <> 'NULL'") + ", EXTRA, COLUMN_COMMENT FROM information_schema.COLUMNS " +
		"WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = " + quoteText(t.Name))
	if err != nil {
		return err
	}
	for _, described := range found.Columns {
		i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == described.Name })
		if i < 0 {
			return connectors.Transient(fmt.Errorf("%s: %w", t.Name, connectors.ErrSchemaChanged))
		}
		hasDefault, extra, comment := rows[i][1] == "1", rows[i][2], rows[i][3]
		counts := strings.Contains(extra, "auto_increment")
		codec := ts.db.storage().NewCodec(described, comment, ts.zone)
		t.codecs = append(t.codecs, codec)
		var origin sqltarget.Origin
		if codec.Converts() && !hasDefault && extra == "" {
			origin = sqltarget.ReadNote(comment, described.Native)
		}
		definition := storage.Declaration{Native: described.Native, Collation: found.collations[described.Name]}.String()
		if comment != "" {
			definition += " COMMENT " + quoteText(comment)
		}
		t.Columns = append(t.Columns, sqltarget.Column{
			Column: codec.Column, JSON: codec.IsJSON(), MixedKey: codec.IsMixedKey(), Boolean: codec.IsBoolean(), Origin: origin, Store: codec.Store,
			Automatic: hasDefault || counts, AutoIncrement: counts, Generated: strings.Contains(extra, " GENERATED"), Definition: definition,
		})
	}
	return nil
}

// loadIndexes leaves out of Unique an index on an expression or on the start of a column.
func (t *targetTable) loadIndexes(s *session, found definition) error {
	const nonUnique, indexName, columnName, prefix, expression = 1, 2, 4, 7, 14
	parts, err := s.rows("SHOW INDEX FROM " + quoteName(t.Name))
	indexes, partial := map[string]sqltarget.Index{}, map[string]bool{}
	var names []string
	for _, part := range parts {
		if part[nonUnique] != "0" {
			continue
		}
		name, position := part[indexName], t.Find(part[columnName])
		index, seen := indexes[name]
		if !seen {
			index = sqltarget.Index{Name: name, Primary: name == "PRIMARY", Loose: map[string]string{}}
			names = append(names, name)
		}
		partial[name] = partial[name] || part[prefix] != "" || position < 0
		if position < 0 {
			if len(part) > expression {
				index.Columns = append(index.Columns, t.columnsIn(part[expression])...)
			}
			indexes[name] = index
			continue
		}
		described := t.Columns[position]
		if collation := found.collations[described.Name]; isLooseCollation(collation, column.Parse(described.Native)) {
			index.Loose[described.Name] = collation
		}
		index.Columns = append(index.Columns, described.Name)
		indexes[name] = index
	}
	for _, name := range names {
		t.Exclusive = append(t.Exclusive, indexes[name].Columns)
		if !partial[name] {
			t.Unique = append(t.Unique, indexes[name])
		}
	}
	return err
}

// isLooseCollation reports whether two values that the type can hold may compare as equal.
func isLooseCollation(collation string, native column.Type) bool {
	exact := collation == "" || collation == "binary" || collation == storage.Server{}.ExactCollation() || strings.HasSuffix(collation, "_nopad_bin")
	return !exact && !native.HasLabels() && (native.Name != "char" || !strings.HasSuffix(collation, "_bin"))
}

func (t *targetTable) loadFacts(s *session) error {
	rows, err := s.tableFacts(t.Name, `ENGINE, TABLE_COMMENT, @@max_allowed_packet,
		(SELECT e.TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = TABLES.ENGINE), @@log_bin AND @@binlog_format = 'STATEMENT',
		EXISTS (SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE = `+quoteText(t.Name)+")")
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return fmt.Errorf("%s: %w", t.Name, connectors.ErrNoTable)
	}
	facts := rows[0]
	t.engine = facts[0]
	t.Mark = sqltarget.FindMark(facts[1])
	t.transactional = facts[3] == "YES"
	t.logsStatements = facts[4] == "1"
	t.Serial = t.logsStatements || facts[5] == "1"
	t.maxPacket, err = strconv.Atoi(facts[2])
	return err
}

// changeTable runs a statement that needs the given privileges on a table.
func (ts *targetSchema) changeTable(ctx context.Context, table, privileges, statement string) error {
	err := ts.db.log.ChangeWhenFree(ctx, func() error {
		return ts.leaser.writing(ctx, func(s *session) error {
			if err := s.passFence(); err != nil {
				return err
			}
			if err := s.exec("SET @tap_lock_wait = @@lock_wait_timeout, lock_wait_timeout = 1"); err != nil {
				return err
			}
			err := s.exec(statement)
			return cmp.Or(err, s.exec("SET lock_wait_timeout = @tap_lock_wait"))
		})
	})
	return ts.db.explainWrite(table, privileges, err)
}

// createTarget lets every column but the key's be null, since a source can give
// null for a value that it cannot read.
func (ts *targetSchema) createTarget(ctx context.Context, spec connectors.TargetSpec) error {
	fields, name := sqltarget.NewColumns(spec), spec.Table.Name
	if err := checkNewTable(spec); err != nil {
		return err
	}
	if len(fields) == 0 {
		return connectors.WithRemedy(fmt.Errorf("table %q cannot be created, since no field is known", name), "create it first, or name its key with pk=")
	}
	return ts.fitRow(ctx, name, "CREATE", func(rowLimit int64) string { return ts.createStatement(spec, rowLimit) })
}

func (ts *targetSchema) createStatement(spec connectors.TargetSpec, rowLimit int64) string {
	definitions := sqltarget.List(sqltarget.NewColumns(spec), ", ", func(field connectors.Column) string {
		definition := defineColumn(field.Name, ts.declare(spec, field, rowLimit), !sqltarget.IsRequired(spec, field.Name))
		if sqltarget.CountsByKey(spec, field.Name) {
			return definition + " AUTO_INCREMENT" // to add it later would copy the table
		}
		return definition
	})
	if len(spec.Table.Key) > 0 {
		definitions += ", " + sqltarget.KeyConstraint(spec) + " (" + sqltarget.List(spec.Table.Key, ", ", quoteName) + ")"
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COMMENT %s",
		quoteName(spec.Table.Name), definitions, quoteText(sqltarget.NewMark()))
}

func defineColumn(name string, declared storage.Declaration, nullable bool) string {
	if nullable {
		return fmt.Sprintf("%s %s NULL", quoteName(name), declared)
	}
	return fmt.Sprintf("%s %s NOT NULL", quoteName(name), declared)
}

// declare gives the type for one of the spec's fields.
func (ts *targetSchema) declare(spec connectors.TargetSpec, field connectors.Column, rowLimit int64) storage.Declaration {
	declared := ts.db.storage().Declare(field, rowLimit)
	if part := slices.Index(spec.Table.Key, field.Name); part >= 0 {
		declared = ts.db.storage().DeclareKey(sqltarget.KeyColumns(spec))[part]
	}
	if spec.Table.Open {
		return declared.Noted(field)
	}
	if spec.Schema != nil && !declared.MixedKey {
		return ts.db.storage().Tailor(declared, field, spec)
	}
	return declared
}

// fitRow runs DDL under ever stricter [storage.RowLimits], until the server finds the row small enough.
func (ts *targetSchema) fitRow(ctx context.Context, table, privileges string, statement func(rowLimit int64) string) (err error) {
	for _, limit := range storage.RowLimits {
		if err = ts.changeTable(ctx, table, privileges, statement(limit)); errorCode(err) != wire.ER_TOO_BIG_ROWSIZE {
			break
		}
	}
	return err
}

// sameColumnName ignores letter case, as the server does.
func sameColumnName(a, b string) bool { return strings.EqualFold(a, b) }

// alterTarget is given the spec as it is after the change.
func (ts *targetSchema) alterTarget(ctx context.Context, table *targetTable, spec connectors.TargetSpec, change connectors.ColumnChange) error {
	step, position, err := table.Step(change)
	alter, name := "ALTER TABLE "+quoteName(table.Name), change.To.Name
	if step == sqltarget.StepNone {
		return err
	}
	if step == sqltarget.StepDrop {
		return ts.changeTable(ctx, table.Name, "ALTER", alter+" DROP COLUMN "+quoteName(change.From))
	}
	if err := checkTargetName("column", name); err != nil {
		return err
	}
	declare := func(rowLimit int64) storage.Declaration {
		declared := ts.declare(spec, change.To, rowLimit)
		if step == sqltarget.StepChange && !table.Columns[position].Origin.IsOwn() {
			declared.Note = ""
		}
		return declared
	}
	if step == sqltarget.StepAdd {
		return ts.fitRow(ctx, table.Name, "ALTER", func(rowLimit int64) string {
			return fmt.Sprintf("%s ADD COLUMN %s %s NULL", alter, quoteName(name), declare(rowLimit))
		})
	}
	old, nullable := table.Columns[position], "NULL"
	if wanted := declare(storage.RowLimits[0]); wanted.Native == old.Native && (wanted.Charset == old.Charset || old.Charset == "") || old.FollowsValues(spec) {
		if old.Name == name {
			return nil
		}
		return ts.changeTable(ctx, table.Name, "ALTER", fmt.Sprintf("%s RENAME COLUMN %s TO %s", alter, quoteName(old.Name), quoteName(name)))
	}
	if !old.Nullable && (!change.To.Nullable || slices.Contains(spec.Table.Key, name)) {
		nullable = "NOT NULL"
	}
	err = ts.fitRow(ctx, table.Name, "ALTER", func(rowLimit int64) string {
		return fmt.Sprintf("%s CHANGE COLUMN %s %s %s %s", alter, quoteName(old.Name), quoteName(name), declare(rowLimit), nullable)
	})
	if isRowError(err) {
		return connectors.WithRemedy(err, "mend the rows that the new type cannot hold, or reset the flow with clean_table()")
	}
	return err
}
