package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// catalogQueries give what a database declares, in words that are the same for all of them. An index
// has * for an expression, and a foreign key has its pairs of columns in the order of their names.
var catalogQueries = map[string][]string{
	"postgres": {
		`SELECT table_name || '.' || column_name || ' ' || rule AS line FROM information_schema.columns NATURAL JOIN information_schema.tables, LATERAL (VALUES
			(CASE is_nullable WHEN 'NO' THEN 'not null' END), (CASE WHEN is_identity = 'YES' OR column_default LIKE 'nextval%' THEN 'counts' WHEN column_default <> '' THEN 'default' END),
			((SELECT 'enum' FROM pg_type WHERE typname = udt_name AND typtype = 'e'))) rules (rule) WHERE table_schema = 'public' AND table_type = 'BASE TABLE' AND rule <> ''`,
		`SELECT relname || coalesce('.' || attname, '') || ' comment ' || description AS line FROM pg_description JOIN pg_class ON oid = objoid
			LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid) WHERE relnamespace = 'public'::regnamespace`,
		`SELECT relname || CASE WHEN indisunique THEN ' unique (' ELSE ' index (' END || (SELECT string_agg(coalesce(attname, '*'), ',' ORDER BY place)
			FROM unnest(indkey::int2[]) WITH ORDINALITY k (n, place) LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, n) WHERE place <= indnkeyatts) || ')' AS line
			FROM pg_index JOIN pg_class ON oid = indrelid WHERE relnamespace = 'public'::regnamespace AND indisvalid`,
		`SELECT relname || ' check ' || conname AS line FROM pg_constraint JOIN pg_class c ON c.oid = conrelid WHERE contype = 'c' AND relnamespace = 'public'::regnamespace`,
		`SELECT c.relname || ' refers to ' || p.relname || ' (' || (SELECT string_agg(a.attname || '=' || b.attname, ',' ORDER BY a.attname) FROM unnest(conkey, confkey) k (x, y)
			JOIN pg_attribute a ON (a.attrelid, a.attnum) = (conrelid, x) JOIN pg_attribute b ON (b.attrelid, b.attnum) = (confrelid, y)) || ') delete ' ||
			(actions ->> confdeltype::text) || ' update ' || (actions ->> confupdtype::text) AS line
			FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_class p ON p.oid = confrelid,
			jsonb('{"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}') actions WHERE convalidated`,
	},
	"mysql": {
		`SELECT CONCAT(TABLE_NAME, '.', COLUMN_NAME, ' ', rule) AS line FROM information_schema.COLUMNS JOIN information_schema.TABLES USING (TABLE_SCHEMA, TABLE_NAME)
			JOIN (SELECT 'not null' AS rule UNION SELECT 'counts' UNION SELECT 'default' UNION SELECT 'enum') rules ON CASE rule WHEN 'not null' THEN IS_NULLABLE = 'NO'
			WHEN 'counts' THEN EXTRA LIKE '%auto_increment%' WHEN 'default' THEN COLUMN_DEFAULT <> 'NULL' ELSE DATA_TYPE = 'enum' END
			WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE = 'BASE TABLE'`,
		`SELECT CONCAT(TABLE_NAME, ' comment ', TABLE_COMMENT) AS line FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE = 'BASE TABLE' AND TABLE_COMMENT <> ''`,
		`SELECT CONCAT(TABLE_NAME, '.', COLUMN_NAME, ' comment ', COLUMN_COMMENT) AS line FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND COLUMN_COMMENT <> ''`,
		`SELECT CONCAT(TABLE_NAME, IF(NON_UNIQUE, ' index (', ' unique ('), GROUP_CONCAT(COALESCE(COLUMN_NAME, '*') ORDER BY SEQ_IN_INDEX), ')') AS line
			FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() GROUP BY TABLE_NAME, INDEX_NAME, NON_UNIQUE`,
		`SELECT CONCAT(TABLE_NAME, ' check ', CONSTRAINT_NAME) AS line FROM information_schema.TABLE_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE() AND CONSTRAINT_TYPE = 'CHECK'`,
		`SELECT CONCAT(k.TABLE_NAME, ' refers to ', k.REFERENCED_TABLE_NAME, ' (', GROUP_CONCAT(COLUMN_NAME, '=', REFERENCED_COLUMN_NAME ORDER BY COLUMN_NAME),
			') delete ', DELETE_RULE, ' update ', UPDATE_RULE) AS line
			FROM information_schema.KEY_COLUMN_USAGE k JOIN information_schema.REFERENTIAL_CONSTRAINTS r USING (CONSTRAINT_NAME)
			WHERE k.TABLE_SCHEMA = DATABASE() AND r.CONSTRAINT_SCHEMA = DATABASE() AND k.REFERENCED_TABLE_NAME IS NOT NULL
			GROUP BY k.TABLE_NAME, k.REFERENCED_TABLE_NAME, CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE`,
	},
	"sqlite": {
		`SELECT t.name || '.' || c.name || ' ' || rule AS line FROM sqlite_schema t, pragma_table_info(t.name) c, (SELECT 'not null' AS rule UNION SELECT 'counts' UNION SELECT 'default')
			WHERE t.type = 'table' AND CASE rule WHEN 'not null' THEN c."notnull" OR c.pk WHEN 'default' THEN c.dflt_value IS NOT NULL
			ELSE c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk') END`,
		`SELECT t.name || ' unique (' || c.name || ')' AS line FROM sqlite_schema t, pragma_table_info(t.name) c
			WHERE t.type = 'table' AND c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk')`,
		`SELECT t.name || iif(x."unique", ' unique (', ' index (') || (SELECT group_concat(coalesce(name, '*') ORDER BY seqno) FROM pragma_index_info(x.name)) || ')' AS line
			FROM sqlite_schema t, pragma_index_list(t.name) x WHERE t.type = 'table'`,
		`SELECT t.name || ' refers to ' || lower(k."table") || ' (' || group_concat(k."from" || '=' ||
			coalesce(lower(k."to"), (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1)) ORDER BY k."from") || ') delete ' || on_delete || ' update ' || on_update AS line
			FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' GROUP BY t.name, k.id`,
	},
}

var tableMark = regexp.MustCompile(` \[tap table \w+\]$`)

// catalog lists what the database's tables declare, but for tap's own. SQLite has no list of its checks.
func (d *database) catalog() (lines []string) {
	d.t.Helper()
	for _, query := range catalogQueries[d.driver()] {
		for _, found := range d.query(query) {
			line := tableMark.ReplaceAllString(fmt.Sprint(found["line"]), "")
			isJSONCheck := line == "people check prefs" // which is all that makes that type in MariaDB
			if !strings.HasPrefix(line, "_tap_") && !strings.Contains(line, " comment tap table ") && !isJSONCheck {
				lines = append(lines, line)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// catalogChanges has - before each line that only the source has, and + before each that only the target has.
func catalogChanges(source, target *database) (changes []string) {
	common := func(lines []string) []string {
		kinds := []string{source.kind, target.kind}
		for i := range lines {
			if slices.Contains(kinds, "mariadb") { // where the two are one, and shown as either
				lines[i] = strings.ReplaceAll(lines[i], "RESTRICT", "NO ACTION")
			}
		}
		return slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(kinds, "sqlite") && strings.Contains(line, " check ") })
	}
	surplus := common(target.catalog())
	for _, line := range common(source.catalog()) {
		if i := slices.Index(surplus, line); i >= 0 {
			surplus = slices.Delete(surplus, i, i+1)
		} else {
			changes = append(changes, "- "+line)
		}
	}
	for _, line := range surplus {
		changes = append(changes, "+ "+line)
	}
	return changes
}
