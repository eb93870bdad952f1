package opensearch

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"tap/connectors"
)

// The names of a flow's own indexes and aliases start with ownPrefix.
const (
	ownPrefix    = "tap-"
	nextAlias    = "next-"
	retiredAlias = "retired-"
	writerAlias  = "writer-"
)

const (
	// maxNameBytes leaves room for the longest of those names in the server's 255.
	maxNameBytes = 215
	nameRule     = `use lower case, with no space and none of \ / * ? " < > | , # :, and start with none of _ - + .`
	stampVersion = 1
)

// index is what the server says of one.
type index struct {
	name     string
	Aliases  map[string]object `json:"aliases"`
	Settings map[string]any    `json:"settings"`
	Mappings json.RawMessage   `json:"mappings"`
	mapping  mapping
}

// stamp is in the mapping of each index that a flow has made.
type stamp struct {
	Version int `json:"version"`
	// Index tells the index from a copy that the user has made of it.
	Index string `json:"index"`
	// Mark is the same in the indexes that replace this one, each of which has a higher Generation.
	Mark       string `json:"mark"`
	Generation int    `json:"generation"`
}

func (ix *index) isOurs() bool { return ix.mapping.Meta.Stamp.Index == ix.name }

func (ix *index) stamp() stamp {
	if ix.isOurs() {
		return ix.mapping.Meta.Stamp
	}
	return stamp{Mark: fmt.Sprint(ix.Settings["index.uuid"])}
}

// indexes are those of one table. Each may be nil. Searches see live, and the flow writes current.
type indexes struct{ live, next, current *index }

func (c *conn) own(name string) string { return c.prefix + ownPrefix + name }

func isAllowedName(name string) bool {
	return name != "" && name == strings.ToLower(name) && !strings.ContainsAny(name[:1], "_-+.") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`\/*?"<>|,#:`, r) })
}

// checkName also keeps a name from being read as a pattern or a list.
func (c *conn) checkName(table string) error {
	switch {
	case table == "" || !isAllowedName(c.prefix+table):
		return connectors.WithRemedy(fmt.Errorf("%q cannot be the name of an index", table), nameRule)
	case len(c.prefix+table) > maxNameBytes:
		return connectors.WithRemedy(errors.New("the name is too long for an index"), "use at most %d bytes", maxNameBytes)
	case strings.HasPrefix(table, ownPrefix):
		return connectors.WithRemedy(fmt.Errorf("names that start with %q are kept for the indexes behind a table", ownPrefix), "use another name")
	}
	return nil
}

func (c *conn) find(ctx context.Context, table string) (found indexes, err error) {
	if err := c.checkName(table); err != nil {
		return found, err
	}
	name, next := c.prefix+table, c.own(nextAlias+table)
	var all map[string]*index
	if err := c.call(ctx, http.MethodGet, pathOf(name+","+next)+"?ignore_unavailable=true&flat_settings=true", nil, &all); err != nil {
		return found, err
	}
	for key, ix := range all {
		ix.name = key
		if err := json.Unmarshal(ix.Mappings, &ix.mapping); err != nil {
			return found, fmt.Errorf("read the mapping of %s: %w", key, err)
		}
		alias, isAlias := ix.Aliases[name]
		delete(alias, "is_write_index")
		delete(alias, "is_hidden")
		switch {
		case ix.stamp().Version > stampVersion:
			return found, connectors.WithRemedy(fmt.Errorf("%s was made by a later version of tap", key), "upgrade tap")
		case ix.Aliases[next] != nil:
			found.next = ix
		case found.live != nil || len(alias) > 0 || !isAlias && key != name:
			return found, connectors.WithRemedy(fmt.Errorf("%s is a data stream, or an alias with a filter, routing or several indexes", name), "name one index, or an alias for all of one")
		default:
			found.live = ix
		}
	}
	found.current = found.next
	if found.next == nil && found.live != nil && found.live.Aliases[c.own(retiredAlias+table)] == nil {
		found.current = found.live
	}
	return found, nil
}

// current wraps ErrNoTable if there is no index for the flow to write.
func (c *conn) current(ctx context.Context, table string) (*index, error) {
	found, err := c.find(ctx, table)
	if err == nil && found.current == nil {
		err = errNoIndex(table)
	}
	return found.current, err
}

func errNoIndex(table string) error { return fmt.Errorf("%s: %w", table, connectors.ErrNoTable) }

// findToChange is find for a connection that must still have its lease.
func (c *conn) findToChange(ctx context.Context, table string) (indexes, error) {
	if err := c.checkLease(ctx); err != nil {
		return indexes{}, err
	}
	return c.find(ctx, table)
}

func (c *conn) Mark(ctx context.Context, table string) (string, error) {
	found, err := c.find(ctx, table)
	if found.current == nil {
		return "", err
	}
	return found.current.stamp().Mark, err
}

func (c *conn) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	found, err := c.find(ctx, table)
	if found.current == nil {
		return connectors.TableState{Empty: true}, err
	}
	count, err := c.count(ctx, found.current.name)
	return connectors.TableState{Exists: true, Empty: count == 0}, err
}

// Clear empties the user's own index in place, so that it keeps all its settings.
func (c *conn) Clear(ctx context.Context, table string) error {
	found, err := c.findToChange(ctx, table)
	switch {
	case found.current == nil:
		return err
	case found.current.isOurs():
		var same object
		if err := json.Unmarshal(found.current.Mappings, &same); err != nil {
			return err
		}
		return c.create(ctx, table, found, same, found.current.mapping.Properties.count())
	}
	if err := c.refresh(ctx, found.current.name); err != nil {
		return err
	}
	var result struct{ Failures []json.RawMessage }
	err = c.call(ctx, http.MethodPost, pathOf(found.current.name)+"/_delete_by_query?refresh=true", object{"query": object{"match_all": object{}}}, &result)
	if statusOf(err) == http.StatusConflict || len(result.Failures) > 0 {
		return connectors.Transient(errors.New("some documents changed or could not be deleted while the index was being emptied"))
	}
	return err
}

// Drop leaves the index to searches until another takes its place.
func (c *conn) Drop(ctx context.Context, table string) error {
	found, err := c.findToChange(ctx, table)
	var actions []object
	if found.live != nil {
		actions = append(actions, aliasAction("add", found.live.name, c.own(retiredAlias+table)))
	}
	if found.next != nil {
		actions = append(actions, removeIndex(found.next))
	}
	if err != nil || actions == nil {
		return err
	}
	return c.changeAliases(ctx, actions...)
}

func (c *conn) NeedsRebuild(ctx context.Context, spec connectors.TargetSpec) (bool, error) {
	found, err := c.find(ctx, spec.Table.Name)
	if found.current == nil || !found.current.isOurs() {
		return false, err
	}
	last, err := readMemo(spec)
	return found.next != nil || !last.suits(spec), err
}

func (c *conn) Rebuild(ctx context.Context, spec connectors.TargetSpec) (bool, error) {
	found, err := c.findToChange(ctx, spec.Table.Name)
	if found.current == nil || !found.current.isOurs() {
		return false, err
	}
	return true, c.create(ctx, spec.Table.Name, found, newMapping(), propertiesOf(spec).count())
}

// create makes the table's current index. It maps no field by itself, so that an index template comes first.
func (c *conn) create(ctx context.Context, table string, found indexes, mappings object, fields int) error {
	name := c.own(table + "-" + strings.ToLower(rand.Text()[:8]))
	made := stamp{Version: stampVersion, Index: name, Mark: rand.Text()}
	if found.current != nil {
		made.Mark, made.Generation = found.current.stamp().Mark, found.current.stamp().Generation+1
	}
	mappings["_meta"] = object{"tap": made}
	settings := object{"translog.durability": "request", "gc_deletes": "5m"}
	if fields > defaultFieldLimit/2 {
		settings["mapping.total_fields.limit"] = fields + defaultFieldLimit
	}
	alias := c.prefix + table
	if found.live != nil || found.next != nil {
		alias = c.own(nextAlias + table)
	}
	if found.next != nil {
		if err := c.changeAliases(ctx, removeIndex(found.next)); err != nil {
			return err
		}
	}
	// The server allows an alias one write index, so a request that arrives late cannot add a second.
	aliases := object{alias: object{"is_write_index": true}}
	err := c.call(ctx, http.MethodPut, pathOf(name), object{"settings": settings, "mappings": mappings, "aliases": aliases}, nil)
	if err != nil {
		return fmt.Errorf("create an index: %w", err)
	}
	return c.pointWriter(ctx, table, name, found.live)
}

// pointWriter leads the connection's writes to the named index, and away from live.
func (c *conn) pointWriter(ctx context.Context, table, name string, live *index) error {
	writer := c.writer(table)
	actions := []object{aliasAction("add", name, writer)}
	if live != nil && live.name != name && live.Aliases[writer] != nil {
		actions = append(actions, aliasAction("remove", live.name, writer))
	}
	return cmp.Or(c.changeAliases(ctx, actions...), c.checkLease(ctx))
}

// Finish gives the table's name to the index that has been loaded, and removes the old one, at one moment.
func (t *target) Finish(ctx context.Context) error {
	table := t.spec.Table.Name
	found, err := t.findToChange(ctx, table)
	if err != nil || found.next == nil {
		return err
	}
	if found.next.Aliases[t.alias] == nil {
		return connectors.Transient(fmt.Errorf("%s is not the index that the flow has loaded", found.next.name))
	}
	if err := t.refresh(ctx, found.next.name); err != nil {
		return err
	}
	name, old := t.prefix+table, found.live
	actions := []object{
		aliasAction("remove", found.next.name, t.own(nextAlias+table)),
		{"add": object{"index": found.next.name, "alias": name, "is_write_index": true}},
	}
	switch {
	case old == nil:
	case !old.isOurs() && old.name != name: // the user has asked to drop the alias, and not what is behind it
		actions = append(actions, aliasAction("remove", old.name, name), aliasAction("remove", old.name, t.own(retiredAlias+table)))
	default:
		actions = append(actions, removeIndex(old))
		for alias, terms := range old.Aliases {
			if alias != name && !strings.HasPrefix(alias, t.own("")) {
				terms["index"], terms["alias"] = found.next.name, alias
				actions = append(actions, object{"add": terms})
			}
		}
	}
	return t.changeAliases(ctx, actions...)
}

func aliasAction(verb, index, alias string) object {
	return object{verb: object{"index": index, "alias": alias}}
}

func removeIndex(ix *index) object { return object{"remove_index": object{"index": ix.name}} }

func (c *conn) changeAliases(ctx context.Context, actions ...object) error {
	var result struct{ Acknowledged bool }
	err := c.call(ctx, http.MethodPost, "/_aliases", object{"actions": actions}, &result)
	if err == nil && !result.Acknowledged {
		return connectors.Transient(errors.New("not every node has confirmed a change of aliases"))
	}
	return err
}
