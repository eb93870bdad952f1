package connectortest

import (
	"context"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

// Follower reads a log as the engine does, keeping the schemas with the position.
// It serves a connector's own tests, which may change any field while it is stopped.
type Follower struct {
	T   testing.TB
	Ctx context.Context
	// Source is asked at each opening, since a test may have connected anew.
	Source       func() connectors.LogSource
	Consumer     string
	Position     connectors.Position
	Tables       []connectors.LogTable
	EveryVersion bool
	// SpellChange and SpellAltered give the lines of Told.
	SpellChange  func(connectors.Change) string
	SpellAltered func(before connectors.Table, change connectors.TableChange) string

	// Log is nil while the follower is stopped.
	Log connectors.Log
	// Changes has every change that was read, and Told describes all since the last Expect.
	Changes []connectors.Change
	Told    []string
	// Last is the latest batch.
	Last connectors.LogBatch
}

// Stop closes the log. The next read opens it again.
func (f *Follower) Stop() {
	if f.Log != nil {
		expect.NoError(f.T, f.Log.Close())
		f.Log = nil
	}
}

// Open opens the log, unless it is open.
func (f *Follower) Open() (err error) {
	if f.Log == nil {
		f.Log, err = f.Source().OpenLog(f.Ctx, connectors.LogRequest{Consumer: f.Consumer, From: f.Position, Tables: f.Tables, EveryVersion: f.EveryVersion})
	}
	return err
}

// Read takes one batch.
func (f *Follower) Read(maxChanges int) error {
	if err := f.Open(); err != nil {
		return err
	}
	batch, err := f.Log.Read(f.Ctx, maxChanges)
	if err != nil {
		return err
	}
	checkRereads(f.T, batch)
	f.Last = batch
	f.Position, f.Changes = batch.Position, append(f.Changes, batch.Changes...)
	for _, change := range batch.Changes {
		f.Told = append(f.Told, f.SpellChange(change))
	}
	for _, change := range batch.Altered {
		i := slices.IndexFunc(f.Tables, func(t connectors.LogTable) bool { return t.Table.Name == change.Table.Name })
		f.Told = append(f.Told, f.SpellAltered(f.Tables[i].Table, change))
		if !change.Dropped {
			f.Tables[i].Table = change.Table
		}
	}
	return nil
}

// CatchUp reads to the end of the log.
func (f *Follower) CatchUp() error {
	if err := f.Open(); err != nil {
		return err
	}
	mark, err := f.Log.Head(f.Ctx)
	for err == nil && !f.Log.Covers(f.Position, mark) {
		err = f.Read(1000)
	}
	return err
}

// Rereads tells of each change so far whether it is "logged", "reread", or reread in only some fields, which it lists.
func (f *Follower) Rereads() string {
	words := make([]string, len(f.Changes))
	for i, change := range f.Changes {
		switch {
		case change.Unchanged != nil:
			words[i] = strings.Join(change.Unchanged, "+")
		case change.Reread:
			words[i] = "reread"
		default:
			words[i] = "logged"
		}
	}
	return strings.Join(words, " ")
}

// ReachReadAt reads a batch with rereads, and on until its ReadAt is covered, without asking for the head.
func (f *Follower) ReachReadAt() {
	f.T.Helper()
	for f.Last.ReadAt = nil; f.Last.ReadAt == nil; {
		expect.NoError(f.T, f.Read(1))
	}
	for mark := f.Last.ReadAt; !f.Log.Covers(f.Position, mark); {
		expect.NoError(f.T, f.Read(1))
	}
}

// Expect catches up, and compares all that the log has told since the last call.
func (f *Follower) Expect(want ...string) {
	f.T.Helper()
	expect.NoError(f.T, f.CatchUp())
	if !slices.Equal(f.Told, want) {
		f.T.Fatalf("the log told %q\n        want %q", f.Told, want)
	}
	f.Told = nil
}
