package incremental

import (
	"tap/connectors"
	"tap/internal/singer"
	"tap/runtime/graph"
)

// StreamOf says how a catalog's stream is replicated. Of shared, which has the
// settings for all streams, it takes those that can apply to this one.
func StreamOf(source connectors.Source, selection singer.Selection, shared graph.Stream) graph.Stream {
	stream := graph.Stream{
		Method: graph.Method(selection.Method), ReplicationKey: selection.ReplicationKey,
		KeyProperties: selection.KeyProperties, Unselected: selection.Unselected,
	}
	if _, keepsOwnPlace := source.(connectors.Streamer); keepsOwnPlace {
		stream.StartDate = shared.StartDate
	} else if stream.ReplicationKey != "" {
		stream.Sorted = shared.Sorted
		stream.DetectDeletes = shared.DetectDeletes && stream.Method != graph.MethodFullTable && stream.Method != graph.MethodLogBased
		if takesDates(source, selection.Table, stream.ReplicationKey) {
			stream.StartDate, stream.Lookback = shared.StartDate, shared.Lookback
		}
	}
	return stream
}
