package sqlschema

import (
	"errors"
	"fmt"
	"strings"
)

var errNeedsObjects = errors.New("it needs a function, a type or the like that is the source database's own")

// verbatim gives SQL for a server of its own dialect: as it is, but for the names of its columns.
func (tb *table) verbatim(sql string) (string, []*column, error) {
	c := tb.dialect().read(sql)
	var used []*column
	spelled := map[int]string{}
	for rest := *c; !rest.done(); {
		place, t := len(c.tokens)-len(rest.tokens), rest.next()
		switch {
		case t.is("::"):
			readType(&rest)
		case t.is("COLLATE"):
			rest.next()
		case t.is("EXTRACT") && rest.take("("):
			rest.next()
		case t.isName() && tb.dialect() == SQLite && rest.take("."):
			spelled[place], spelled[place+1] = "", "" // the table may get another name
		case t.kind == nameToken || t.kind == wordToken && !tb.dialect().IsMySQL():
			if tb.Column(t.value) == nil || rest.at("(") {
				continue
			}
			named, err := tb.copied(t.value)
			if err != nil {
				return "", nil, err
			}
			if named.Kind != named.declared.Kind || !strings.EqualFold(named.Native, named.declared.Native) {
				return "", nil, fmt.Errorf("the column %s has another type at the target", named.Name)
			}
			used = append(used, named)
			if named.Field != named.Name {
				spelled[place] = tb.dialect().quoteName(named.Field)
			}
		}
	}
	return c.respell(func(i int) string {
		if text, found := spelled[i]; found {
			return text
		}
		return sql[c.tokens[i].start:c.tokens[i].end]
	}), used, nil
}

// carry gives an expression for the target, and the columns in it.
func (tb *table) carry(sql string, needsObjects, isCondition bool) (string, []*column, error) {
	if tb.isAlike() && !needsObjects {
		if spelled, used, err := tb.verbatim(sql); err == nil {
			return spelled, used, nil
		}
	}
	t := &translator{cursor: tb.dialect().read(sql), table: tb}
	result := t.whole()
	if isCondition {
		result.sql = t.condition(result)
	} else if result.class == opaque || result.class > instant {
		t.unknown("that expression")
	}
	if t.err != nil && tb.isAlike() && needsObjects {
		t.err = errNeedsObjects
	}
	return result.sql, t.used, t.err
}
