package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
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
	// Types has the type that the flow first had for each path, whatever the index maps it as. Open means that it had no schema.
	Types map[string]string `json:"types,omitempty"`
	Open  bool              `json:"open,omitempty"`
}

func readMemo(spec connectors.TargetSpec) (last memo, err error) {
	if spec.Memo != nil && (json.Unmarshal(spec.Memo, &last) != nil || last.Version > memoVersion) {
		err = connectors.WithRemedy(fmt.Errorf("the flow's note on %s is of another version of tap", spec.Table.Name), "upgrade tap")
	}
	return last, err
}

func keyText(table connectors.Table) string { return fmt.Sprintf("%q", table.Key) }

// suits reports whether the index that the memo is of has surely been made for such rows as those of spec.
func (m memo) suits(spec connectors.TargetSpec) bool {
	for path, kind := range propertiesOf(spec).types() {
		if first, known := m.Types[path]; known && first != kind {
			return false
		}
	}
	return !m.Open && !spec.Table.Open && m.Key == keyText(spec.Table)
}

// target is an open table.
type target struct {
	*conn
	spec connectors.TargetSpec
	memo memo
	// alias takes the writes.
	alias string
	// mappingRemedy goes with a document that the index refuses.
	mappingRemedy string
	// growing is nil unless fields are mapped as their values come.
	growing *growingMapping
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
	ix := found.current
	if ix != nil && !spec.Recreate {
		findings.Refuse(ix.check())
		if spec.Clear && !ix.isOurs() {
			findings.Warn("the flow did not make the index, so clean_data() empties it in place, and searches see the load")
		}
	}
	wanted, unmapped := mapTable(spec)
	if ix == nil || spec.Recreate {
		warnOfUnindexed(&findings, wanted)
	} else if ix.isOurs() {
		warnOfUnindexed(&findings, ix.mapping.lacking(wanted))
	}
	for _, name := range unmapped {
		findings.RefuseIfCertain(!spec.Table.Open, connectors.WithRemedy(
			fmt.Errorf("the field %q cannot be mapped: a name is read as a path, whose parts must be neither blank nor another field", name), "rename it, or leave it out"))
	}
	return findings
}

func warnOfUnindexed(findings *connectors.Findings, fields properties) {
	types := fields.types()
	for _, path := range slices.Sorted(maps.Keys(types)) {
		if types[path] == disabled {
			findings.Warn("the field %q has values of no one type, so it is stored but cannot be searched, unless an index template maps it", path)
		}
	}
}

// checkWriting tries the account's rights on an index that does not exist, and so changes nothing.
func (c *conn) checkWriting(ctx context.Context, table string) error {
	missing := c.own(table + "-check")
	_, err := c.bulk(ctx, missing, nil, 0, false)
	if err == nil {
		err = c.putMapping(ctx, missing, properties{})
	}
	if statusOf(err) == http.StatusNotFound {
		err = c.changeAliases(ctx, aliasAction("add", missing, c.prefix+table))
	}
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

func (c *conn) putMapping(ctx context.Context, name string, fields properties) error {
	if err := c.call(ctx, http.MethodPut, pathOf(name)+"/_mapping", object{"properties": fields}, nil); err != nil {
		return fmt.Errorf("map the fields: %w", err)
	}
	return nil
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
	t.mappingRemedy = "change the value, in the source or in the flow, to what the mapping of " + ix.name + " takes"
	if ix.isOurs() {
		t.mappingRemedy = fmt.Sprintf("change the value; or map the field in an index template for %s-*, and reset the flow", c.own(table))
	}
	switch lacks := ix.mapping.lacking(wanted); {
	case !ix.isOurs():
	case spec.Table.Open:
		t.growing = &growingMapping{known: ix.mapping}
	case len(lacks) > 0:
		if err := c.putMapping(ctx, ix.name, lacks); err != nil {
			return nil, err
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
	last, err := readMemo(spec)
	if err != nil {
		return nil, err
	}
	if ix == nil {
		return nil, errNoIndex(table.Name)
	}
	now := memo{Version: memoVersion, Mark: ix.stamp().Mark, Generation: ix.stamp().Generation, Key: keyText(table), Open: table.Open}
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
	isSameIndex := last.Mark == now.Mark && last.Generation == now.Generation
	if ix.isOurs() && !table.Open {
		now.Types = propertiesOf(spec).types()
		if isSameIndex {
			maps.Copy(now.Types, last.Types)
		}
	}
	// Another sample must not give the same keys other ids.
	if isSameIndex && last.Key == now.Key && table.Open {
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
