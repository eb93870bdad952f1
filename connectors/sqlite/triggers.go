package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// What a trigger notes about a key. The numbers are stored.
const (
	noteInsert = iota + 1
	noteUpdate
	noteDelete
	// noteMoved is the old key of a row whose new key is the next note.
	noteMoved
	// noteAtRisk is a row that a REPLACE may be about to remove, which fires no trigger.
	noteAtRisk
)

// The parts that a table's triggers play, which end up in their names.
const (
	roleInsert       = "insert"
	roleUpdate       = "update"
	roleDelete       = "delete"
	roleBeforeInsert = "preinsert"
	roleBeforeUpdate = "preupdate"
	roleColumns      = "columns"
)

var roles = [...]string{roleInsert, roleUpdate, roleDelete, roleBeforeInsert, roleBeforeUpdate, roleColumns}

// triggerSet spells the triggers that follow one table for one consumer. They
// mention only keys and unique columns, which leaves the others free to be
// altered, and use no syntax that an application's older SQLite would not know.
type triggerSet struct {
	capture capture
	shape   *shape
	key     []string
}

// definitions gives each trigger's SQL by role.
func (t triggerSet) definitions() map[string]string {
	moved := t.keyDiffers("NEW.")
	all := map[string]string{
		roleInsert: t.trigger(roleInsert, "AFTER INSERT", t.note(noteInsert, "NEW.", "")),
		roleDelete: t.trigger(roleDelete, "AFTER DELETE", t.note(noteDelete, "OLD.", "")),
		roleUpdate: t.trigger(roleUpdate, "AFTER UPDATE", t.note(noteMoved, "OLD.", " WHERE "+moved)+
			t.note(fmt.Sprintf("CASE WHEN %s THEN %d ELSE %d END", moved, noteInsert, noteUpdate), "NEW.", "")),
		// RENAME COLUMN rewrites this list and DROP COLUMN ignores it, which tells the two apart.
		roleColumns: t.trigger(roleColumns, "AFTER UPDATE OF "+quoteAll(connectors.ColumnNames(t.shape.Columns)), "SELECT 0; "),
	}
	var beforeInsert, beforeUpdate string
	for _, conflict := range t.conflicts() {
		from := " FROM " + quote(t.shape.Name) + " WHERE " + conflict
		beforeInsert += t.note(noteAtRisk, "", from)
		beforeUpdate += t.note(noteAtRisk, "", from+" AND ("+t.keyDiffers("")+")")
	}
	if beforeInsert != "" {
		all[roleBeforeInsert] = t.trigger(roleBeforeInsert, "BEFORE INSERT", beforeInsert)
		all[roleBeforeUpdate] = t.trigger(roleBeforeUpdate, "BEFORE UPDATE", beforeUpdate)
	}
	return all
}

func (t triggerSet) trigger(role, event, body string) string {
	return fmt.Sprintf("CREATE TRIGGER %s %s ON %s BEGIN %sEND", quote(t.capture.trigger(role, t.shape.Name)), event, quote(t.shape.Name), body)
}

// note logs the key of a row. what is one of the notes, or SQL that gives one.
func (t triggerSet) note(what any, row, clauses string) string {
	return fmt.Sprintf("INSERT INTO %s(tbl, note, %s) SELECT %s, %v, %s%s; ", t.capture.changes(), keyColumns(len(t.key)), literal(t.shape.Name), what,
		eachPart(t.key, ", ", func(_ int, column string) string { return row + column }), clauses)
}

func (t triggerSet) keyDiffers(row string) string {
	return eachPart(t.key, " OR ", func(_ int, column string) string { return row + column + " IS NOT OLD." + column + " COLLATE BINARY" })
}

// conflicts has a condition for each way in which the NEW row can displace a row with another key.
func (t triggerSet) conflicts() (conditions []string) {
	aliased := false
	for _, index := range t.shape.unique {
		aliased = aliased || index.name == ""
		loose := slices.ContainsFunc(index.parts, func(p indexPart) bool { return !sameName(p.collation, binary) })
		if loose || !slices.Equal(index.columns(), t.key) {
			conditions = append(conditions, t.conflict(index))
		}
	}
	if rowid := t.shape.rowid(); rowid != "" && !aliased {
		conditions = append(conditions, rowid+" = NEW."+rowid)
	}
	return conditions
}

// conflict repeats the index's own terms and condition, so that the index serves it.
func (t triggerSet) conflict(index uniqueIndex) string {
	terms, rest := splitList(tokenize(index.definition))
	var conditions []string
	for i, part := range index.parts {
		old, fresh := quote(part.column.String), "NEW."+quote(part.column.String)
		if !part.column.Valid {
			term := terms[i]
			if term[len(term)-1].is("ASC", "DESC") {
				term = term[:len(term)-1]
			}
			old = "(" + span(index.definition, term) + ")"
			fresh = fmt.Sprintf("(SELECT %s FROM (SELECT %s))", old, t.newValues(term))
		} else if inputs := t.inputs(part.column.String); inputs != nil {
			// SQLite computes a generated column of NEW only from the columns that the trigger mentions.
			conditions = append(conditions, fmt.Sprintf("EXISTS (SELECT %s)", t.newValues(inputs)))
		}
		conditions = append(conditions, fmt.Sprintf("%s = %s COLLATE %s", old, fresh, quote(part.collation)))
	}
	if index.partial {
		conditions = append(conditions, "("+span(index.definition, rest[1:])+")")
	}
	return strings.Join(conditions, " AND ")
}

// inputs is the definition of a generated column, and nil for another.
func (t triggerSet) inputs(column string) []token {
	i := connectors.ColumnIndex(t.shape.Columns, column)
	if !t.shape.details[i].generated {
		return nil
	}
	definitions, _ := splitList(tokenize(t.shape.definition))
	return definitions[i]
}

// newValues selects the columns of the NEW row that an expression may mention.
func (t triggerSet) newValues(expression []token) string {
	mentioned := slices.DeleteFunc(connectors.ColumnNames(t.shape.Columns), func(name string) bool {
		return !slices.ContainsFunc(expression, func(word token) bool { return sameName(word.name(), name) })
	})
	return "0" + sqltarget.List(mentioned, "", func(name string) string { return ", NEW." + quote(name) + " AS " + quote(name) })
}

// witnessedNames reads the list of columns in the trigger of roleColumns.
func witnessedNames(definition string) (names []string) {
	tokens := tokenize(definition)
	for _, t := range tokens[findToken(tokens, "OF")+1:] {
		if t.is("ON") {
			break
		}
		if !t.is(",") {
			names = append(names, t.name())
		}
	}
	return names
}
