// Package incremental reads a table by a replication key, for flows and for the
// Singer commands alike.
//
// A [Pass] reads the rows at or past a bookmark, and says when a later bookmark
// may be stored. A bookmark is the JSON object
//
//	{"replication_key": K, "replication_key_value": V}
//
// A [connectors.SortedSource] filters and sorts the rows itself, and its order is
// trusted, since only it knows its collations. The rows of any other source are
// filtered here, with ISO 8601 text compared as instants.
//
// A row whose key is null, or cannot be compared with the bookmark, is sent in
// every pass and never moves the bookmark.
//
// A flow also has a [Reconciler], which finds the rows that were committed behind
// the bookmark, and those that were deleted.
package incremental
