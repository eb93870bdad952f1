package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"tap/connectors"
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

func (c *conn) CheckLog(ctx context.Context, request connectors.LogRequest) (findings connectors.Findings) {
	if major := c.version / 10_000; major < oldestVersion {
		return connectors.Problem(connectors.WithRemedy(fmt.Errorf("the server is PostgreSQL %d, and CDC needs %d or later", major, oldestVersion), "upgrade it, "+orPoll))
	}
	settings, err := c.logSettings(ctx)
	if err != nil {
		return connectors.Problem(err)
	}
	held, err := c.readSlot(ctx, c.slotName(request.Consumer))
	if err != nil {
		return connectors.Problem(err)
	}
	if findings = settings.check(); !settings.isStandby {
		findings.Refuse(c.checkSlot(ctx, request, held, settings))
	}
	// A session of this consumer's proves the right, and may have taken the last sender.
	if held.readerName != c.ownName(request.Consumer) && settings.walLevel != "minimal" {
		findings.Refuse(c.checkReplicationRight(ctx, request.Consumer))
	}
	findings.Refuse(c.checkTables(ctx, request, settings, &findings))
	return findings
}

func (c *conn) logSettings(ctx context.Context) (s logSettings, err error) {
	err = c.queryRow(ctx, `SELECT current_setting('wal_level'), current_setting('synchronous_standby_names'), pg_is_in_recovery(),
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

func (c *conn) checkReplicationRight(ctx context.Context, consumer string) error {
	stream, err := c.replicate(ctx, consumer)
	if err == nil {
		stream.Close()
	}
	return err
}

// checkSlot looks at a position after all, so that Capture makes no new slot in
// place of a lost one, only for OpenLog to refuse it.
func (c *conn) checkSlot(ctx context.Context, request connectors.LogRequest, held slot, settings logSettings) error {
	if from, err := decodePosition(request.From); err == nil {
		return c.checkResumable(ctx, request.Consumer, from, held)
	}
	switch {
	case c.givenSlot != "":
		return c.checkGivenSlot(request.Consumer, held)
	case !held.exists && settings.slots >= settings.maxSlots:
		return connectors.WithRemedy(fmt.Errorf("no replication slot is free: max_replication_slots is %d, and the server has %d", settings.maxSlots, settings.slots), freeSlotRemedy)
	default:
		return nil
	}
}

func (c *conn) checkGivenSlot(consumer string, s slot) error {
	refuse := func(format string, args ...any) error {
		return connectors.WithRemedy(fmt.Errorf("the replication slot %s %s", s.name, fmt.Sprintf(format, args...)),
			"name one that was made in the database %s by SELECT pg_create_logical_replication_slot(NAME, 'pgoutput'), or remove the option slot", c.database)
	}
	switch {
	case !s.exists:
		return refuse("does not exist")
	case s.plugin == "":
		return refuse("is a physical one")
	case s.plugin != "pgoutput":
		return refuse("has the plugin %s", s.plugin)
	case s.database != c.database:
		return refuse("belongs to the database %s", s.database)
	case s.temporary:
		return refuse("is temporary")
	case s.twoPhase:
		return refuse("sends transactions when they are prepared, before they commit")
	case s.invalid != "":
		return refuse("is lost (%s)", s.invalid)
	case s.readerPID != 0 && s.readerName != c.ownName(consumer):
		return errSlotInUse(s)
	default:
		return nil
	}
}

// checkTables adds to findings, and returns what kept it from looking.
func (c *conn) checkTables(ctx context.Context, request connectors.LogRequest, settings logSettings, findings *connectors.Findings) error {
	published, err := c.readPublication(ctx, c.publicationName(request.Consumer))
	if err != nil {
		return err
	}
	isGiven := c.givenPublication != ""
	if findings.Refuse(published.checkOperations()); published.OID == 0 && isGiven {
		findings.Refuse(errNoPublication(published.name, c.database))
	} else if published.OID == 0 && !settings.mayCreate {
		findings.Refuse(c.withPublishRemedy(fmt.Errorf("%s may not create a publication in the database %s", c.username, c.database)))
	}
	tables := make([]connectors.Table, len(request.Tables))
	for i, wanted := range request.Tables {
		tables[i] = wanted.Table
	}
	found, err := c.defineEach(ctx, tables)
	for _, table := range found {
		wanted := request.Tables[slices.IndexFunc(tables, func(t connectors.Table) bool { return t.Name == table.Name })]
		c.checkTable(table, wanted, findings)
		switch {
		case table.View:
		case isGiven && published.OID != 0:
			findings.Refuse(published.checkTable(table))
		case !isGiven && published.Tables[table.OID].OID == 0:
			findings.Refuse(c.checkOwned(table))
		}
	}
	return err
}

func errNoPublication(name, database string) error {
	return connectors.WithRemedy(fmt.Errorf("the database %s has no publication %q", database, name),
		"run CREATE PUBLICATION %s FOR TABLE ..., or remove the option publication", quoteName(name))
}

const orGivenPublication = "or have the tables' owner make a publication, and name it in the option publication"

func (c *conn) withPublishRemedy(err error) error {
	return connectors.WithRemedy(err, "run %s, "+orGivenPublication, c.grant("CREATE", "DATABASE "+quoteName(c.database)))
}

func (c *conn) withMessageRemedy(err error) error {
	return connectors.WithRemedy(err, "grant %s EXECUTE on that function, which every role has by default", quoteName(c.username))
}
