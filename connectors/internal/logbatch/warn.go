package logbatch

import "tap/connectors"

// WarnOfRereads tells a reader of every version that what, a part of a table, is read from it for a cause.
func WarnOfRereads(findings *connectors.Findings, table, cause, what, remedy string) {
	findings.Warn("%s: %s, so tap reads %s from the table. If the row has changed again by then, the version is recorded with the later values, "+
		"or as a delete if the row is gone. To record every version exactly, %s", table, cause, what, remedy)
}

// WarnOfDeclaredKey is [WarnOfRereads] for a key that two rows may share.
func WarnOfDeclaredKey(findings *connectors.Findings, table string) {
	findings.Warn("%s: no index keeps the pk= columns unique, so tap looks for a deleted key in the table. If a row has that key by then, "+
		"that row is recorded in place of the delete. To record every version exactly, make those columns the primary key", table)
}
