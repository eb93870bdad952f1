package postgres

import (
	"fmt"
	"slices"

	"tap/connectors"
)

// checkTable reports what keeps a table from being loaded and followed, whatever the publication.
func (c *conn) checkTable(table definition, wanted connectors.LogTable, findings *connectors.Findings) {
	label := c.label(table.Name)
	if !table.Readable {
		findings.Refuse(c.errUnreadable(table.Name))
	} else if !table.WhollyReadable {
		findings.Warn("%s may read only some columns of %s, but the log has all of them; run %s", c.username, label, c.grant("SELECT", c.qualified(table.Name)))
	}
	if table.Guarded {
		findings.Refuse(c.withBypassRemedy(fmt.Errorf("row-level security could hide rows of %s from %s", label, c.username)))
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

// checkLogged refuses a table unless the log tells of each of its rows by its key.
func (c *conn) checkLogged(table definition) error {
	if table.View {
		return connectors.WithRemedy(fmt.Errorf("%s is a view or a foreign table, and has no changes in the log", c.label(table.Name)), "use full_sync(), "+orPoll)
	}
	if table.withHeirs {
		return connectors.WithRemedy(fmt.Errorf("other tables inherit from %s, and CDC cannot follow their rows as its own", c.label(table.Name)),
			`set "own_rows_only": True on the data source and read each of those tables too, or use full_sync()`)
	}
	for _, name := range table.Key {
		if table.attribute(name).isGenerated() {
			return connectors.WithRemedy(fmt.Errorf("the key of %s has the generated column %q, which the log leaves out", c.label(table.Name), name),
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

func (c *conn) checkOwned(table definition) error {
	if table.Owned {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("%s does not own %s, and so may not publish it", c.username, c.label(table.Name)),
		"run GRANT owner TO %s, naming the role that owns it, "+orGivenPublication, quoteName(c.username))
}
