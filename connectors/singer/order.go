package singer

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"tap/connectors"
	"tap/connectors/singer/protocol"
)

// order is what a tap is asked for in one pass.
type order struct {
	request connectors.StreamRequest
	// catalog is the tap's own, and selection the one that it is given. Both are nil if it has none.
	catalog   *protocol.Catalog
	selection []byte
	// names are those that the stream's messages may have.
	names []string
	from  place
	// afresh means that the pass begins a read of the whole table.
	afresh bool
}

func (c *conn) orderFor(ctx context.Context, request connectors.StreamRequest) (*order, error) {
	from, err := decodePlace(request.State)
	if err != nil {
		return nil, err
	}
	found, err := c.streams(ctx)
	if err != nil {
		return nil, err
	}
	o := &order{request: request, catalog: found.catalog, names: []string{request.Table.Name}, from: from}
	o.request.Unselected = slices.DeleteFunc(slices.Clone(request.Unselected), func(path []string) bool {
		return len(path) == 0 || slices.Contains(request.Table.Key, path[0]) || path[0] == request.ReplicationKey
	})
	if o.catalog == nil {
		if request.Method != "" || request.ReplicationKey != "" {
			return nil, connectors.WithRemedy(errors.New(c.name+" has no catalog, so it cannot be told how to replicate"),
				"leave out the replication key and the method")
		}
		return o, nil
	}
	if o.selection, o.names, err = o.catalog.Request(request); err != nil {
		return nil, err
	}
	o.names = append(o.names, c.aliases(o.names)...)
	o.afresh = o.from.planReread(o.catalog.AsksForFullTable(request))
	return o, nil
}

// aliases finds the new names that a tap on Meltano's SDK is told to give a stream. Its catalog keeps the old one.
func (p *program) aliases(names []string) (aliases []string) {
	var streamMaps map[string]json.RawMessage
	_ = json.Unmarshal(p.config["stream_maps"], &streamMaps) // anything else renames nothing
	for _, name := range names {
		var streamMap struct {
			Alias string `json:"__alias__"`
		}
		if json.Unmarshal(streamMaps[name], &streamMap) == nil && streamMap.Alias != "" {
			aliases = append(aliases, streamMap.Alias)
		}
	}
	return aliases
}
