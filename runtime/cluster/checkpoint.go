package cluster

import (
	"encoding/json"
	"fmt"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/state"
)

// restore fills an empty store with a group's checkpoint, if it has one.
func (p progress) restore(store *state.Store, key Key, consumer string) error {
	if p.Checkpoint == nil {
		return nil
	}
	content, err := key.open(p.Checkpoint, consumer)
	if err != nil {
		return err
	}
	checkpoint, err := decodeUpTo[state.Excerpt](int(store.Format()), content)
	if err != nil {
		return err
	}
	return engine.Restore(store, checkpoint)
}

// sealCheckpoint is the reverse of [progress.restore].
func sealCheckpoint(store *state.Store, key Key, consumer string, groups int) ([]byte, error) {
	checkpoint, err := engine.Checkpoint(store)
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(checkpoint)
	if err != nil {
		return nil, err
	}
	sealed := key.seal(content, consumer)
	if limit := maxCheckpointBytes / groups; len(sealed) > limit {
		return nil, connectors.WithRemedy(fmt.Errorf("%w: it takes %d kB, and the limit is %d kB", engine.ErrTooLarge, len(sealed)>>10, limit>>10),
			"divide its tables among several flows, or mend the rows that it rejects")
	}
	return sealed, nil
}
