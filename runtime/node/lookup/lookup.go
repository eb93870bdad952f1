// Package lookup is the live join.
//
// [Plan] checks one lookup and says how it embeds its matches in a row. A [Join]
// runs adjacent lookups over the state store: it keeps the child tables by join
// key, keeps the roots, and notes which join keys each root's document used. A
// change to a child thus finds the documents to rebuild, at any depth.
package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/sqlexpr"
)

const unlimited = math.MaxInt

// Lookup is a planned lookup.
type Lookup struct {
	// Out is the layout of the parent with its matches embedded.
	Out node.Layout
	// Rule names how join keys are folded, and is empty if they are not. Stored ones hold while it stays the same.
	Rule string
	// Unpads means that the order reads a padded column without its padding.
	Unpads bool

	path        string
	array       bool
	required    bool
	parentPaths []string
	childPaths  []string
	includes    []string
	// blank is what a flattened lookup adds when nothing matches.
	blank connectors.Record
	// order is nil where matches go by their keys. limit is the most that are embedded.
	order *sqlexpr.Order
	limit int
	// ranked means that the lookup was given an order or a limit.
	ranked bool
	// chained means that the child is the output of other operators, so a key may have several rows, and need not be in them.
	chained bool
	// byKey means that the join is on the child's key, so at most one row matches.
	byKey bool
	// byKeyStart means that it is on the first columns of a longer key.
	byKeyStart bool
	// holdsIDs says which of childPaths may hold a UUID or an ObjectId.
	holdsIDs []bool
	// arrays says what an array stands for in each of parentPaths.
	arrays []arrayMeaning
	// comparisons has one for each field of the relation. parentFolders and
	// childFolders have their sides, or are nil if they would change nothing.
	comparisons                 []connectors.Comparison
	parentFolders, childFolders []connectors.Folder
}

// Comparer says when a field of the parent and one of the child are equal.
type Comparer func(parent, child connectors.Column) (connectors.Comparison, error)

// Plan checks spec against the layouts of both sides. child.Key is the key of
// the child's table. Spec's Filter and Chain are the caller's to apply.
func Plan(spec graph.Lookup, parent, child node.Layout, compare Comparer) (Lookup, connectors.Findings) {
	var findings connectors.Findings
	l := Lookup{path: spec.Path, array: spec.Array, required: spec.Required, includes: spec.Includes, chained: spec.Chain != nil}
	if l.array {
		l.path = cmp.Or(l.path, spec.Table)
	}
	for _, pair := range spec.Relation {
		l.addPair(pair, parent, child, compare, &findings)
	}
	l.chooseFolders()
	l.chooseOrder(spec, child, &findings)
	if l.childFolders == nil && !l.ranked && !l.chained {
		l.byKey = slices.Equal(l.childPaths, child.Key)
		l.byKeyStart = len(l.childPaths) < len(child.Key) && slices.Equal(l.childPaths, child.Key[:len(l.childPaths)])
	}
	if slices.Contains(parent.Key, l.path) {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("the path %q would replace the key", l.path), "choose another path"))
	}
	embedded := embeddedColumns(child, spec.Includes, &findings)
	if l.path == "" && (!child.Open || len(l.includes) > 0) {
		l.blank = connectors.Record{Names: connectors.ColumnNames(embedded), Values: make([]connectors.Value, len(embedded))}
	}
	if l.path == "" {
		l.checkFlattening(parent, child, embedded, &findings)
	} else if spec.Path == "" && connectors.ColumnIndex(parent.Columns, l.path) >= 0 {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("the array would replace the row's own field %q", l.path),
			"give the lookup another path=, or path=%q if that is meant", l.path))
	}
	l.Out = parent
	if len(child.Scripted) > 0 {
		l.Out = parent.WithScripted(slices.Collect(maps.Keys(child.Scripted))...)
	}
	l.Out.Open = parent.Open || l.path == "" && child.Open
	l.Out.Columns = l.embedColumns(parent.Columns, l.path, l.parentPaths, connectors.Column{Fields: embedded, Open: child.Open}, &findings)
	return l, findings
}

func (l *Lookup) addPair(pair [2]string, parent, child node.Layout, compare Comparer, findings *connectors.Findings) {
	left, _ := parent.Require(pair[0], findings)
	right, known := child.Require(pair[1], findings)
	meaning := meaningOfArrays(right, known && !child.Open)
	if left.Kind == connectors.KindArray && meaning != arrayIsValue {
		left = connectors.Column{Name: left.Name, Kind: connectors.KindAny}
	}
	comparison, err := compare(left, right)
	if errors.Is(err, connectors.ErrIncomparable) {
		err = connectors.WithRemedy(err,
			"give both columns one type and collation; or, to match only the very same text, first call type_adjust([(%q, \"String\")])", pair[0])
	}
	findings.Refuse(err)
	if comparison.Name == "" {
		findings.RefuseIfCertain(!parent.Open && !child.Open, checkComparable(pair, left, right))
	}
	l.parentPaths = append(l.parentPaths, pair[0])
	l.childPaths = append(l.childPaths, pair[1])
	l.comparisons = append(l.comparisons, comparison)
	l.holdsIDs = append(l.holdsIDs, child.Open || isID(right))
	l.arrays = append(l.arrays, meaning)
}

func (l *Lookup) chooseOrder(spec graph.Lookup, child node.Layout, findings *connectors.Findings) {
	l.ranked = spec.OrderBy != "" || spec.Limit > 0
	l.limit = 1
	if l.array {
		l.limit = cmp.Or(spec.Limit, unlimited)
	}
	if spec.OrderBy != "" {
		order, found := sqlexpr.OrderBy(spec.OrderBy, child)
		findings.Add("order_by", found)
		l.order, l.Unpads = &order, order.Unpads
	}
}

func (l *Lookup) chooseFolders() {
	var names []string
	for _, comparison := range l.comparisons {
		names = append(names, comparison.Name)
		l.parentFolders, l.childFolders = append(l.parentFolders, comparison.Left), append(l.childFolders, comparison.Right)
	}
	if strings.Join(names, "") == "" {
		l.parentFolders, l.childFolders = nil, nil
		return
	}
	l.Rule = strings.Join(names, "; ")
}

// checkFlattening refuses each field of the child that one of the parent would
// hide. Those of the relation are no loss, since the parent has their values.
func (l *Lookup) checkFlattening(parent, child node.Layout, embedded []connectors.Column, findings *connectors.Findings) {
	for _, name := range connectors.ColumnNames(embedded) {
		switch {
		case connectors.ColumnIndex(parent.Columns, name) < 0 || slices.Contains(l.childPaths, name):
		case slices.Contains(parent.Key, name):
			findings.Refuse(errKeyShadowed(child.Source, name))
		default:
			findings.Refuse(errShadowed(child.Source, name))
		}
	}
}

const (
	shadowed       = "both the row and %s have a field %q, and a lookup with no path would lose one"
	shadowedRemedy = "leave it out of the lookup's includes=, or give the lookup a path="
)

func errShadowed(child, name string) error {
	return connectors.WithRemedy(fmt.Errorf(shadowed, child, name),
		`before the lookup, call rename(%q, "NEW_NAME") or exclude(%[1]q); or `+shadowedRemedy, name)
}

// errKeyShadowed explains a field that the user may think an include has removed.
func errKeyShadowed(child, name string) error {
	return connectors.WithRemedy(fmt.Errorf(shadowed, child, name),
		`it is the row's key, which even include keeps: before the lookup, call rename(%q, "NEW_NAME"); or `+shadowedRemedy, name)
}

func embeddedColumns(child node.Layout, includes []string, findings *connectors.Findings) []connectors.Column {
	if len(includes) == 0 {
		return child.Columns
	}
	columns := make([]connectors.Column, 0, len(includes))
	for _, name := range includes {
		column, _ := child.Require(name, findings)
		if column.Name != name {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("includes takes the child's own fields, and %q is inside one", name),
				"include the whole field, and trim it with exclude after the lookup"))
		}
		if connectors.ColumnIndex(columns, name) >= 0 {
			findings.Refuse(fmt.Errorf("includes names %q twice", name))
		}
		columns = append(columns, column)
	}
	return columns
}

// embedColumns does to a layout what [embedder.embed] does to a row.
func (l *Lookup) embedColumns(columns []connectors.Column, path string, parentPaths []string, match connectors.Column, findings *connectors.Findings) []connectors.Column {
	names := connectors.ColumnNames(columns)
	name, rest := node.Cut(names, path)
	var deeper []string
	for _, parentPath := range parentPaths {
		if tail, ok := descend(names, parentPath, name, rest); ok {
			deeper = append(deeper, tail)
		} else if crossesArray(columns, parentPath) {
			findings.Refuse(errCrossesArray(parentPath))
		}
	}
	columns = slices.Clone(columns)
	if path == "" {
		for _, column := range match.Fields {
			column.Nullable = true
			if !slices.Contains(names, column.Name) {
				columns = append(columns, column)
			}
		}
		return columns
	}
	i := slices.Index(names, name)
	if i < 0 {
		i, columns = len(columns), append(columns, connectors.Column{Name: name, Kind: connectors.KindObject, Fields: []connectors.Column{}})
	}
	switch container := &columns[i]; {
	case rest == "" && l.array:
		*container = connectors.Column{Name: name, Kind: connectors.KindArray, Fields: match.Fields, Open: match.Open}
	case rest == "":
		*container = connectors.Column{Name: name, Kind: connectors.KindObject, Nullable: true, Fields: match.Fields, Open: match.Open}
	case container.Fields != nil:
		container.Fields = l.embedColumns(container.Fields, rest, deeper, match, findings)
	case !slices.Contains([]connectors.Kind{connectors.KindObject, connectors.KindArray, connectors.KindAny}, container.Kind):
		findings.Refuse(errNotContainer(name, container.Kind))
	}
	return columns
}

// descend reports whether parentPath goes on into the field that the lookup's
// own path goes through, and gives what is left of it there.
func descend(names []string, parentPath, name, rest string) (string, bool) {
	head, tail := node.Cut(names, parentPath)
	return tail, rest != "" && tail != "" && head == name
}

func crossesArray(columns []connectors.Column, path string) bool {
	name, rest := node.Cut(connectors.ColumnNames(columns), path)
	i := connectors.ColumnIndex(columns, name)
	return i >= 0 && rest != "" && (columns[i].Kind == connectors.KindArray || crossesArray(columns[i].Fields, rest))
}

func errCrossesArray(parentPath string) error {
	return connectors.WithRemedy(errors.New(parentPath+" is inside an array, so it has many values"),
		`embed the match in that array's elements, as in path="items.product" with relation=[["items.product_id", "product_id"]]`)
}

func errNotContainer(name string, kind connectors.Kind) error {
	return connectors.WithRemedy(fmt.Errorf("the path goes through %q, which is %s and has no fields", name, kind), "choose another path")
}

// IsByKeyStart reports whether the lookup joins on the first columns of its table's longer key.
func (l *Lookup) IsByKeyStart() bool { return l.byKeyStart }
