// Package deliver keeps a flow from harming its targets, and notices when one
// has changed underneath it. No part knows the engine: each is given a sink and
// the flow's store.
//
//   - [Ownership] is the ledger of the tables that a flow writes, and of which are its own.
//   - [Custody] is the flow's part of one table: the rows and fields that it may remove.
//   - [Probe] reads back a few rows lately written, to see a table emptied or restored.
//   - [Fence] holds the flow's lease in a database. It keeps out every other
//     writer of the flow, and shows a database or a home that has gone back in time.
package deliver
