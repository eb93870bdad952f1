// Package e2e tests the built binary against real servers, judged with each
// database's own driver. It has no code besides its tests.
package e2e
