package graph

// Union ends a branch and merges it with those before.
type Union struct{}

// Lookup is a live left join.
type Lookup struct {
	DataSource string `json:"data_source"`
	Table      string `json:"table"`
	// Relation pairs a path in the parent with a field of the child.
	Relation [][2]string `json:"relation"`
	// Path is where the match goes. Empty flattens an object into its parent, and
	// puts an array under the table's name.
	Path  string `json:"path,omitempty"`
	Array bool   `json:"array,omitempty"`
	// Includes lists the child's fields to embed. Empty means all.
	Includes []string `json:"includes,omitempty"`
	// Filter is a SQL condition on the child.
	Filter string `json:"filter,omitempty"`
	// Stream and Tuning come from a Source given as the child.
	Stream Stream     `json:"stream,omitzero"`
	Tuning ReadTuning `json:"tuning,omitzero"`
}

// Filter keeps, or with Discard drops, the rows for which a condition is true.
type Filter struct {
	Condition string `json:"condition"`
	Discard   bool   `json:"discard,omitempty"`
}

// JS is a JavaScript function body.
type JS struct {
	Code     string `json:"code"`
	Enhanced bool   `json:"enhanced,omitempty"`
}

// Py is a Starlark module that needs nothing else, and the function in it to call.
type Py struct {
	Source   string `json:"source"`
	Function string `json:"function"`
	// Origins gives each line of Source its place in the user's text, as in
	// "orders.star:7", for errors. It is no part of the flow's logic.
	Origins []string `json:"origins,omitempty"`
}

// AddFields sets fields from JavaScript expressions, in order.
type AddFields struct {
	Fields []AddedField `json:"fields"`
}

// AddedField is one field of an AddFields. Type is one of TapFlow's type names.
type AddedField struct {
	Path       string `json:"path"`
	Type       string `json:"type"`
	Expression string `json:"js"`
}

// Rename gives fields new names, all at once. Each pair is an old path and its new name.
type Rename struct {
	Pairs [][2]string `json:"pairs"`
}

// Paths lists the dotted paths of an include or exclude.
type Paths struct {
	Paths []string `json:"paths"`
}

// ExcludeType removes fields by TapFlow's type names.
type ExcludeType struct {
	Types []string `json:"types"`
}

// AdjustTime shifts date-times. With no Paths it shifts every one.
type AdjustTime struct {
	Hours float64  `json:"hours"`
	Paths []string `json:"paths,omitempty"`
}

// AddDate sets a field to the time at which the row is processed.
type AddDate struct {
	Path string `json:"path"`
}

// TypeAdjust converts fields. Each pair is a path and one of TapFlow's type names.
type TypeAdjust struct {
	Pairs [][2]string `json:"pairs"`
}

// RenameTable changes the table name of each write_to after it.
type RenameTable struct {
	Prefix string `json:"prefix,omitempty"`
	Suffix string `json:"suffix,omitempty"`
}

// Unwind makes a row from each element of an array.
type Unwind struct {
	Path string `json:"path"`
	// Flat is flat_unwind rather than embedded_unwind.
	Flat bool `json:"flat,omitempty"`
	// IndexName is the field for the element's position. Empty adds none.
	IndexName string `json:"index_name,omitempty"`
	// Objects spreads each element's fields as Path + Joiner + name.
	Objects  bool   `json:"objects,omitempty"`
	Joiner   string `json:"joiner,omitempty"`
	KeepNull bool   `json:"keep_null,omitempty"`
}
