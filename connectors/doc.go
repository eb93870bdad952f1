// Package connectors is the contract between the engine and a database.
//
// Data is a [Record] of typed [Value]s, described by a [Table] and identified
// by a [Key]. A [Driver] declares a kind of data source and opens a [Conn],
// which may also be a [Source], a [LogSource], a [Querier] or a [Sink].
//
// An error that a retry may cure is marked with [Transient]; the engine then
// closes every connection and resumes from its last checkpoint. Any other
// error stops the flow, so it names the cause and, through [WithRemedy], what
// to do about it. No error holds a secret.
package connectors
