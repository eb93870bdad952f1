package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"tap/connectors"
)

const memoVersion = 1

// memo names the index that a flow has progress in, and the kinds that its ids are read by.
type memo struct {
	Version    int    `json:"version"`
	Mark       string `json:"mark"`
	Generation int    `json:"generation"`
	Key        string `json:"key"`
	Keying     keying `json:"kinds"`
}

// target is an open table. It does not change once open.
type target struct {
	*conn
	spec connectors.TargetSpec
	memo memo
	// alias takes the writes.
	alias string
}

var _ interface {
	connectors.ReadBack
	connectors.Finisher
	connectors.Refresher
	connectors.Memoizer
} = (*target)(nil)

func (c *conn) CheckTarget(ctx context.Context, spec connectors.TargetSpec) (findings connectors.Findings) {
	found, err := c.find(ctx, spec.Table.Name)
	if err != nil {
		return connectors.Problem(err)
	}
	_, err = c.Lease(ctx, "check")
	findings.Refuse(err)
	findings.Refuse(c.checkWriting(ctx, spec.Table.Name))
	if ix := found.current; ix != nil && !spec.Recreate {
		findings.Refuse(ix.check())
		if spec.Clear && !ix.isOurs() {
			findings.Warn("the flow did not make the index, so clean_data() empties it in place, and searches see the load")
		}
	}
	_, unmapped := mapTable(spec)
	for _, name := range unmapped {
		findings.RefuseIfCertain(!spec.Table.Open, connectors.WithRemedy(
			fmt.Errorf("the field %q cannot be mapped: a name is read as a path, whose parts must be neither blank nor another field", name), "rename it, or leave it out"))
	}
	return findings
}

// checkWriting sends a write that changes nothing, to see if the account may write at all.
func (c *conn) checkWriting(ctx context.Context, table string) error {
	outcomes, err := c.bulk(ctx, c.own(writerAlias+"check-"+table), nil, 0)
	if err == nil && outcomes[0].Status == http.StatusForbidden {
		return outcomes[0].explain()
	}
	return err
}

func (c *conn) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	table, wanted := spec.Table.Name, propertiesOf(spec)
	found, err := c.findToChange(ctx, table)
	if err == nil && found.current == nil && !spec.Resume {
		if err = c.create(ctx, table, found, newMapping(), wanted.count()); err == nil {
			found, err = c.find(ctx, table)
		}
	}
	if err != nil {
		return nil, err
	}
	ix := found.current
	t, err := c.newTarget(spec, ix)
	if err != nil {
		return nil, err
	}
	if lacks := wanted.lacking(ix.mapping.Properties); len(lacks) > 0 && ix.isOurs() {
		if err := c.call(ctx, http.MethodPut, pathOf(ix.name)+"/_mapping", object{"properties": lacks}, nil); err != nil {
			return nil, fmt.Errorf("map the fields: %w", err)
		}
	}
	if ix.Aliases[t.alias] == nil {
		err = c.pointWriter(ctx, table, ix.name, found.live)
	}
	return t, err
}

func (c *conn) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	ix, err := c.current(ctx, spec.Table.Name)
	if err != nil {
		return nil, err
	}
	spec.Resume = false
	return c.newTarget(spec, ix)
}

func (c *conn) newTarget(spec connectors.TargetSpec, ix *index) (*target, error) {
	table := spec.Table
	var last memo
	if spec.Memo != nil && (json.Unmarshal(spec.Memo, &last) != nil || last.Version > memoVersion) {
		return nil, connectors.WithRemedy(fmt.Errorf("the flow's note on %s is of another version of tap", table.Name), "upgrade tap")
	}
	if ix == nil {
		return nil, errNoIndex(table.Name)
	}
	now := memo{Version: memoVersion, Mark: ix.stamp().Mark, Generation: ix.stamp().Generation, Key: fmt.Sprintf("%q", table.Key)}
	if spec.Resume && last.Mark != "" && (last.Mark != now.Mark || last.Generation > now.Generation) {
		return nil, errNoIndex(table.Name)
	}
	for _, name := range table.Key {
		kind := connectors.KindAny
		if i := connectors.ColumnIndex(table.Columns, name); i >= 0 {
			kind = table.Columns[i].Kind
		}
		now.Keying = append(now.Keying, kind)
	}
	// Another sample must not give the same keys other ids.
	if last.Mark == now.Mark && last.Generation == now.Generation && last.Key == now.Key && table.Open {
		now.Keying = last.Keying
	}
	return &target{conn: c, spec: spec, memo: now, alias: c.writer(table.Name)}, ix.check()
}

func (t *target) Memo() []byte {
	stored, _ := json.Marshal(t.memo) // plain fields always encode
	return stored
}

func (t *target) Refresh(ctx context.Context) error {
	return t.explainMissing(ctx, t.refresh(ctx, t.alias))
}

// explainMissing finds out why the writer's alias is gone, if that is what err says.
func (t *target) explainMissing(ctx context.Context, err error) error {
	if statusOf(err) != http.StatusNotFound {
		return err
	}
	if err := t.checkLease(ctx); err != nil {
		return err
	}
	// The next session sees what has become of the table.
	return connectors.Transient(fmt.Errorf("the index or its alias has been removed: %w", err))
}

// document gives a row's fields the names that they are stored under.
func (t *target) document(row connectors.Record) connectors.Record {
	key := t.spec.Table.Key
	if !slices.ContainsFunc(row.Names, func(name string) bool { return storedName(name, key) != name }) {
		return row
	}
	var document connectors.Record
	for i, name := range row.Names {
		if stored := storedName(name, key); stored != "" || name == "" {
			document.Names, document.Values = append(document.Names, stored), append(document.Values, row.Values[i])
		}
	}
	return document
}
