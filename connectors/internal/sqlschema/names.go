package sqlschema

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"tap/connectors"
)

// Name is one that is in use at a target. Kind is empty for a table, a primary key, or anything else that no part can be.
type Name struct {
	Kind        connectors.PartKind
	Table, Name string
}

// maxNameBytes is PostgreSQL's limit, and maxNameLength MySQL's in characters.
const maxNameBytes, maxNameLength = 63, 64

// scopes gives a key for each set of names in which one must be the only one.
func (d Dialect) scopes(n Name) []string {
	name := n.Name
	if d != Postgres {
		name = strings.ToLower(name)
	}
	inDatabase := func(set string) string { return set + "\x00" + name }
	inTable := func(set string) string { return set + "\x00" + n.Table + "\x00" + name }
	switch isIndex := n.Kind == "" || n.Kind == connectors.PartIndex; {
	case n.Kind == connectors.PartUnique:
		return []string{inDatabase("relation"), inTable("constraint")}
	case isIndex && d.IsMySQL():
		return []string{inTable("index")}
	case isIndex:
		return []string{inDatabase("relation")}
	case d == MySQL, d == MariaDB && n.Kind == connectors.PartForeignKey:
		return []string{inDatabase(string(n.Kind)), inTable("constraint")}
	default:
		return []string{inTable("constraint")}
	}
}

func (d Dialect) allows(name string) bool {
	switch d {
	case Postgres:
		return len(name) <= maxNameBytes
	case SQLite:
		lower := strings.ToLower(name)
		return !strings.HasPrefix(lower, "sqlite_") && !strings.HasPrefix(lower, "_tap_")
	default:
		return utf8.RuneCountInString(name) <= maxNameLength && !strings.EqualFold(name, "PRIMARY") && !strings.HasSuffix(name, " ") &&
			!strings.ContainsFunc(name, func(r rune) bool { return r > 0xFFFF })
	}
}

// Shorten gives a name that any server takes: the start of one, and a hash of all that sets it apart.
func Shorten(name string, identity ...string) string {
	const room = maxNameBytes - len("_12345678")
	sum := sha256.Sum256([]byte(strings.Join(append(identity, name), "\x00")))
	start := strings.Map(func(r rune) rune {
		if r > 0xFFFF {
			return -1
		}
		return r
	}, strings.TrimLeft(name, "_"))
	return fmt.Sprintf("%s_%x", strings.ToValidUTF8(start[:min(len(start), room)], ""), sum[:4])
}

// request is for the name of one part.
type request struct {
	// Name has the source's name for it, and then the chosen one.
	Name
	choices        []string
	chosen, exists bool
}

func newRequest(kind connectors.PartKind, table, name string) *request {
	prefixed := table + "_" + name
	return &request{Name: Name{kind, table, name}, choices: []string{name, prefixed, Shorten(prefixed, string(kind), table)}}
}

// choose gives each part the first of its choices that the server allows, that nothing else has, and that no
// other part wants just as much. One that its table already has keeps that name, whatever has come since.
func (d Dialect) choose(requests []*request, inUse []Name) {
	taken, present := map[string]bool{}, map[Name]bool{}
	for _, name := range inUse {
		present[name] = true
		for _, scope := range d.scopes(name) {
			taken[scope] = true
		}
	}
	const choices = 3
	for round := range choices {
		for _, r := range requests {
			if name := (Name{r.Kind, r.Table, r.choices[round]}); !r.chosen && present[name] {
				r.Name, r.chosen, r.exists, present[name] = name, true, true, false
			}
		}
	}
	for round := range choices {
		wanted := map[string]int{}
		var open []*request
		for _, r := range requests {
			if !r.chosen {
				r.Name.Name, open = r.choices[round], append(open, r)
				for _, scope := range d.scopes(r.Name) {
					wanted[scope]++
				}
			}
		}
		for _, r := range open {
			r.chosen = d.allows(r.Name.Name)
			for _, scope := range d.scopes(r.Name) {
				r.chosen = r.chosen && !taken[scope] && wanted[scope] == 1
			}
			for _, scope := range d.scopes(r.Name) {
				taken[scope] = taken[scope] || r.chosen
			}
		}
	}
}
