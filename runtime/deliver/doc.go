// Package deliver writes a dataflow's output to a flow's targets. It keeps the flow
// from harming them, and notices when one has changed underneath it.
//
//   - [Targets] opens the tables, and takes each batch to them in an order that is safe in a crash.
//   - A [Materializer] is the operator at the end of a route. It turns keyed changes into a [Target]'s writes.
//   - [Ownership] is the ledger of the tables that a flow writes, and of which are its own.
//   - A footprint is the flow's part of one table: the rows and fields that it may remove.
//   - A probe reads back a few rows lately written, to see a table emptied or restored.
//   - [Fence] holds the flow's lease in a database. It keeps out every other
//     writer of the flow, and shows a database or a home that has gone back in time.
//
// No part calls the engine. What a session must act on comes back as a result or a typed error.
package deliver
