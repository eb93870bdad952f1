// Package bench measures the tap binary against other ways to do the same work,
// on real servers with stock durability. `make bench` runs it, and
// docs/performance.md describes it. Its code is all in test files.
package bench
