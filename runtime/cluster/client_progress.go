package cluster

import (
	"cmp"
	"context"
	"errors"
	"os"

	"tap/runtime/control"
	"tap/runtime/engine"
	"tap/runtime/state"
)

// ticket is a wait that one holder has taken on.
type ticket struct {
	inbox  string
	number int
	served bool
}

// Wait returns once every group has caught up. If a group moves meanwhile, its new holder is asked again.
func (c *Client) Wait(ctx context.Context, name string) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	tickets := map[int]ticket{}
	return c.watch(ctx, name, func(v view) (bool, error) {
		if !v.running() {
			return true, v.status().Outcome(name)
		} else if !v.definition.FollowsChanges() {
			return false, nil
		}
		served := 0
		for i, group := range v.Groups {
			t, holder := tickets[i], group.Holder
			switch {
			case t.served, holder.Inbox != "" && t.inbox == holder.Inbox && holder.CaughtUp >= t.number:
				tickets[i] = ticket{served: true}
				served++
			case holder.Inbox != "" && t.inbox != holder.Inbox:
				if a, err := ask(ctx, conn, holder.Inbox, question{}); a.Refusal != "" {
					return false, errors.New(a.Refusal)
				} else if err == nil { // the next look finds any lasting fault
					tickets[i] = ticket{inbox: holder.Inbox, number: a.Ticket}
				}
			}
		}
		return served == len(v.Groups), nil
	})
}

// Reread returns once the request is stored, whether the flow runs or not.
// Only one group has a table, so it is enough that one accepts.
func (c *Client) Reread(ctx context.Context, name string, request control.Reread) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	return c.watch(ctx, name, func(v view) (bool, error) {
		if !v.running() || !v.observation().Began() {
			return c.rereadLater(ctx, v, request)
		} else if !v.all(func(group progress) bool { return group.Holder.Inbox != "" }) {
			return false, nil
		}
		refusals := make([]error, len(v.Groups))
		for i, group := range v.Groups {
			a, err := ask(ctx, conn, group.Holder.Inbox, question{Reread: &request})
			if err != nil {
				return false, nil //nolint:nilerr // the next look finds the new holder, or any lasting fault
			} else if a.Refusal != "" {
				refusals[i] = errors.New(a.Refusal)
			}
		}
		return true, unlessOneAccepted(refusals)
	})
}

func unlessOneAccepted(refusals []error) (first error) {
	for _, refusal := range refusals {
		if refusal == nil {
			return nil
		}
		first = cmp.Or(first, refusal)
	}
	return first
}

// rereadLater notes the request in the checkpoints of a flow that is not running.
func (c *Client) rereadLater(ctx context.Context, v view, request control.Reread) (applied bool, err error) {
	if !v.hasProgress() {
		return false, control.ErrNothingLoaded(v.definition.Name)
	}
	refusals := make([]error, len(v.Groups))
	err = c.eachStore(v, func(group int, store *state.Store, key Key) (err error) {
		refusals[group] = request.Note(store)
		if refusals[group] == nil {
			v.Groups[group].Store = storeRef{} // the one on the worker's disk lacks the request
		}
		v.Groups[group].Checkpoint, err = sealCheckpoint(store, key, v.Split.flowOf(v.definition.Flow, group).ID, v.Split.Groups)
		return err
	})
	if err = cmp.Or(err, unlessOneAccepted(refusals)); err == nil {
		_, applied, err = c.submit(ctx, v.definition.Name, change{Record: v.record})
	}
	return applied, err
}

// Read calls read with a copy of the stored progress of each group.
func (c *Client) Read(ctx context.Context, name string, read func(*state.Store) error) error {
	v, err := c.read(ctx, name)
	if err != nil {
		return err
	}
	if v.Groups == nil {
		v.Groups = []progress{{}}
	}
	return c.eachStore(v, func(_ int, store *state.Store, _ Key) error { return read(store) })
}

// eachStore restores each group's checkpoint to a temporary store.
func (c *Client) eachStore(v view, use func(group int, store *state.Store, key Key) error) error {
	key, err := findKey()
	if err != nil {
		return err
	}
	for i, group := range v.Groups {
		err := c.withStore(func(store *state.Store) error {
			checkpoint, err := group.openCheckpoint(key, v.Split.flowOf(v.definition.Flow, i).ID)
			if err == nil {
				err = engine.Restore(store, checkpoint)
			}
			if err != nil {
				return err
			}
			return use(i, store, key)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) withStore(use func(*state.Store) error) error {
	dir, err := os.MkdirTemp(c.home.Dir(), ".checkpoint-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := state.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}
