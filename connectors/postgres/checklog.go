package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
)

const (
	oldestVersion  = 15
	orPoll         = `or poll with Source(..., replication_key="updated_at")`
	freeSlotRemedy = "raise max_replication_slots and restart the server, or drop a slot that pg_replication_slots shows to be unused"
)

// logSettings is what decides whether a server can stream changes to this role.
type logSettings struct {
	walLevel, standbyNames string
	isStandby              bool
	mayCreate              bool
	slots, maxSlots        int
}

func (src *logSource) CheckLog(ctx context.Context, request connectors.LogRequest) (findings connectors.Findings) {
	if major := src.db.version / 10_000; major < oldestVersion {
		return connectors.Problem(connectors.WithRemedy(fmt.Errorf("the server is PostgreSQL %d, and CDC needs %d or later", major, oldestVersion), "upgrade it, "+orPoll))
	}
	settings, err := src.logSettings(ctx)
	if err != nil {
		return connectors.Problem(err)
	}
	held, err := src.slots.readSlot(ctx, src.slots.slotName(request.Consumer))
	if err != nil {
		return connectors.Problem(err)
	}
	findings = settings.check()
	if !settings.isStandby {
		findings.Refuse(src.slots.checkSlot(ctx, request, held, settings))
	}
	// A session of this consumer's proves the right, and may have taken the last sender.
	if held.readerName != src.slots.ownName(request.Consumer) && settings.walLevel != "minimal" {
		findings.Refuse(src.slots.checkReplicationRight(ctx, request.Consumer))
	}
	findings.Refuse(src.checkTables(ctx, request, settings, &findings))
	return findings
}

func (src *logSource) logSettings(ctx context.Context) (s logSettings, err error) {
	err = src.db.queryRow(ctx, `SELECT current_setting('wal_level'), current_setting('synchronous_standby_names'), pg_is_in_recovery(),
		has_database_privilege(current_database(), 'CREATE'), (SELECT count(*) FROM pg_replication_slots), current_setting('max_replication_slots')::int`,
		nil, &s.walLevel, &s.standbyNames, &s.isStandby, &s.mayCreate, &s.slots, &s.maxSlots)
	return s, err
}

func (s logSettings) check() (findings connectors.Findings) {
	if s.walLevel != "logical" {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("wal_level is %s, and CDC needs logical", s.walLevel),
			"run ALTER SYSTEM SET wal_level = logical (on RDS, set rds.logical_replication = 1 in the parameter group) and restart the server, "+orPoll))
	}
	if s.isStandby {
		findings.Refuse(connectors.WithRemedy(errors.New("the server is a standby, and CDC needs the primary"), "point host at the primary, "+orPoll))
	}
	if regexp.MustCompile(`(^|[(,\s])"?\*`).MatchString(s.standbyNames) {
		findings.Warn("synchronous_standby_names has *, so the server may take the flow for a synchronous standby, and commits then hang; list the standbys by name")
	}
	return findings
}

func (m *slotManager) checkReplicationRight(ctx context.Context, consumer string) error {
	stream, err := m.replicate(ctx, consumer)
	if err == nil {
		stream.Close()
	}
	return err
}

// checkSlot also checks the request's position, if it has one. Otherwise Capture
// would replace a lost slot with a new one, which OpenLog would then refuse.
func (m *slotManager) checkSlot(ctx context.Context, request connectors.LogRequest, held slot, settings logSettings) error {
	if from, err := decodePosition(request.From); err == nil {
		return m.checkResumable(ctx, request.Consumer, from, held)
	}
	switch {
	case m.givenSlot != "":
		return m.checkGivenSlot(request.Consumer, held)
	case !held.exists && settings.slots >= settings.maxSlots:
		return connectors.WithRemedy(fmt.Errorf("no replication slot is free: max_replication_slots is %d, and the server has %d", settings.maxSlots, settings.slots), freeSlotRemedy)
	default:
		return nil
	}
}

func (m *slotManager) checkGivenSlot(consumer string, s slot) error {
	refuse := func(format string, args ...any) error {
		return connectors.WithRemedy(fmt.Errorf("the replication slot %s %s", s.name, fmt.Sprintf(format, args...)),
			"name one that was made in the database %s by SELECT pg_create_logical_replication_slot(NAME, 'pgoutput'), or remove the option slot", m.db.database)
	}
	switch {
	case !s.exists:
		return refuse("does not exist")
	case s.plugin == "":
		return refuse("is a physical one")
	case s.plugin != "pgoutput":
		return refuse("has the plugin %s", s.plugin)
	case s.database != m.db.database:
		return refuse("belongs to the database %s", s.database)
	case s.temporary:
		return refuse("is temporary")
	case s.twoPhase:
		return refuse("sends transactions when they are prepared, before they commit")
	case s.invalid != "":
		return refuse("is lost (%s)", s.invalid)
	case s.readerPID != 0 && s.readerName != m.ownName(consumer):
		return errSlotInUse(s)
	default:
		return nil
	}
}

// checkTables adds problems to findings. It returns an error only if it could not read the catalog.
func (src *logSource) checkTables(ctx context.Context, request connectors.LogRequest, settings logSettings, findings *connectors.Findings) error {
	published, err := src.publisher.readPublication(ctx, src.slots.publicationName(request.Consumer))
	if err != nil {
		return err
	}
	isGiven := src.publisher.givenPublication != ""
	findings.Refuse(published.checkOperations())
	if published.OID == 0 && isGiven {
		findings.Refuse(errNoPublication(published.name, src.db.database))
	} else if published.OID == 0 && !settings.mayCreate {
		findings.Refuse(src.publisher.withPublishRemedy(fmt.Errorf("%s may not create a publication in the database %s", src.db.username, src.db.database)))
	}
	tables := make([]connectors.Table, len(request.Tables))
	for i, wanted := range request.Tables {
		tables[i] = wanted.Table
	}
	found, err := src.catalog.describeEach(ctx, tables)
	for _, table := range found {
		wanted := request.Tables[slices.IndexFunc(tables, func(t connectors.Table) bool { return t.Name == table.Name })]
		src.catalog.checkTable(table, wanted, findings)
		if request.EveryVersion && !table.View {
			findings.Refuse(src.catalog.checkVersions(ctx, table, findings))
		}
		switch {
		case table.View:
		case isGiven && published.OID != 0:
			findings.Refuse(published.checkTable(table))
		case !isGiven && published.Tables[table.OID].OID == 0:
			findings.Refuse(src.catalog.checkOwned(table))
		}
	}
	return err
}

func errNoPublication(name, database string) error {
	return connectors.WithRemedy(fmt.Errorf("the database %s has no publication %q", database, name),
		"run CREATE PUBLICATION %s FOR TABLE ..., or remove the option publication", quoteName(name))
}

// checkTable reports what keeps a table from being loaded and followed, whatever the publication.
func (c *catalog) checkTable(table definition, wanted connectors.LogTable, findings *connectors.Findings) {
	label := c.db.label(table.Name)
	if !table.Readable {
		findings.Refuse(c.errUnreadable(table.Name))
	} else if !table.WhollyReadable {
		findings.Warn("%s may read only some columns of %s, but the log has all of them; run %s", c.db.username, label, c.db.grant("SELECT", c.db.qualified(table.Name)))
	}
	if table.RowSecurity {
		findings.Refuse(c.db.withBypassRemedy(fmt.Errorf("row-level security could hide rows of %s from %s", label, c.db.username)))
	}
	if err := c.checkLogged(table); err != nil {
		findings.Refuse(err)
		return
	}
	if wanted.Before || wanted.Changed {
		findings.Refuse(checkOldRows(table, wanted))
	}
	if table.Kind == kindPartitioned && (table.Parts[0].Full || table.Parts[0].Identity == nil) {
		findings.Warn("a new partition of %s does not take on a replica identity; set one as the others have it, or its changes cannot be followed", label)
	}
}

// checkVersions warns of each cause for which a version of a row may come from the table, and not from the log.
func (c *catalog) checkVersions(ctx context.Context, table definition, findings *connectors.Findings) error {
	label := c.db.label(table.Name)
	// A table has somewhere to keep values out of line only if its rows can grow long.
	var toasted []string
	err := c.db.queryRow(ctx, `SELECT array(SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL', oid::regclass) FROM pg_class
		WHERE oid = ANY ($1::oid[]) AND reltoastrelid <> 0 AND relreplident <> 'f' ORDER BY relname)`, []any{oidsOf(table.Parts)}, &toasted)
	if len(toasted) > 0 {
		logbatch.WarnOfRereads(findings, label, "the log leaves out a long value that an update did not set", "that value", "run "+strings.Join(toasted, "; "))
	}
	if i := slices.IndexFunc(table.Attributes, attribute.isGenerated); i >= 0 {
		logbatch.WarnOfRereads(findings, label, "the log leaves out generated columns", fmt.Sprintf("the column %q", table.Attributes[i].Name),
			"make it an ordinary column that a trigger sets")
	}
	if table.deferrableKey {
		logbatch.WarnOfRereads(findings, label, "the key is deferrable", "each changed row", "give it a primary key that is not deferrable")
	}
	if table.KeyDeclared {
		logbatch.WarnOfDeclaredKey(findings, label)
	}
	return err
}

// checkLogged refuses a table unless all of its changes are logged with their keys.
func (c *catalog) checkLogged(table definition) error {
	if table.View {
		return connectors.WithRemedy(fmt.Errorf("%s is a view or a foreign table, and has no changes in the log", c.db.label(table.Name)), "use full_sync(), "+orPoll)
	}
	if table.withChildren {
		return connectors.WithRemedy(fmt.Errorf("other tables inherit from %s, and CDC cannot follow their rows as its own", c.db.label(table.Name)),
			`set "own_rows_only": True on the data source and read each of those tables too, or use full_sync()`)
	}
	for _, name := range table.Key {
		if table.attribute(name).isGenerated() {
			return connectors.WithRemedy(fmt.Errorf("the key of %s has the generated column %q, which the log leaves out", c.db.label(table.Name), name),
				"give the table another key, "+orPoll)
		}
	}
	for _, p := range table.Parts {
		if p.Kind == kindPartitioned {
			continue
		}
		if p.Kind != kindTable {
			return connectors.WithRemedy(fmt.Errorf("the partition %s is a foreign table, and has no changes in the log", p.Name), "use full_sync(), "+orPoll)
		}
		if !p.Logged {
			return connectors.WithRemedy(fmt.Errorf("%s is unlogged, and has no changes in the log", p.Name), "run ALTER TABLE %s SET LOGGED, "+orPoll, p.Name)
		}
		if err := p.checkIdentity(table.Key); err != nil {
			return err
		}
		if i := slices.IndexFunc(table.Attributes, func(a attribute) bool { return a.Virtual }); i >= 0 && p.Full {
			return connectors.WithRemedy(fmt.Errorf("%s has REPLICA IDENTITY FULL and the virtual generated column %q, so publishing it would make its own updates and deletes fail", p.Name, table.Attributes[i].Name),
				"give it a primary key with REPLICA IDENTITY DEFAULT, or make the column STORED, "+orPoll)
		}
	}
	return nil
}

func (p part) checkIdentity(key []string) error {
	switch {
	case p.Full:
		return nil
	case p.Identity == nil:
		return connectors.WithRemedy(fmt.Errorf("%s has no replica identity, so publishing it would make its own updates and deletes fail", p.Name),
			"give it a primary key that is not deferrable, with REPLICA IDENTITY DEFAULT, or run ALTER TABLE %s REPLICA IDENTITY FULL", p.Name)
	case slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(p.Identity, name) }):
		return connectors.WithRemedy(fmt.Errorf("the replica identity of %s is %q, so the log does not give a deleted row's key, %q", p.Name, p.Identity, key),
			"run ALTER TABLE %s REPLICA IDENTITY FULL, or DEFAULT if that key is the primary one", p.Name)
	default:
		return nil
	}
}

func checkOldRows(table definition, wanted connectors.LogTable) error {
	for _, p := range table.Parts {
		if p.Kind == kindTable && !p.Full {
			return errNoOldRows(p.Name, wanted)
		}
	}
	if i := slices.IndexFunc(table.Attributes, attribute.isGenerated); i >= 0 && wanted.Before {
		return connectors.WithRemedy(fmt.Errorf("enablePreImage() needs whole old rows, and the log leaves out the generated column %q of %s", table.Attributes[i].Name, table.Name),
			"leave out enablePreImage()")
	}
	return nil
}

func errNoOldRows(table string, wanted connectors.LogTable) error {
	option := "disable_filling_modified_data()"
	if wanted.Before {
		option = "enablePreImage()"
	}
	return connectors.WithRemedy(fmt.Errorf("%s needs old rows, and the log has only the keys of those of %s", option, table),
		"run ALTER TABLE %s REPLICA IDENTITY FULL, or leave out %s", table, option)
}

func (c *catalog) checkOwned(table definition) error {
	if table.Owned {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("%s does not own %s, and so may not publish it", c.db.username, c.db.label(table.Name)),
		"run GRANT owner TO %s, naming the role that owns it, "+orGivenPublication, quoteName(c.db.username))
}
