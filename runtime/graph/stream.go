package graph

import "time"

// Method is how a table is kept up to date, by Singer's names.
type Method string

// The replication methods. MethodDefault is a replication key where there is
// one, else the source's log, else reading the table again.
const (
	MethodDefault     Method = ""
	MethodFullTable   Method = "FULL_TABLE"
	MethodIncremental Method = "INCREMENTAL"
	MethodLogBased    Method = "LOG_BASED"
)

// Stream is how one table is replicated, and which of its fields.
type Stream struct {
	Method         Method `json:"method,omitempty"`
	ReplicationKey string `json:"replication_key,omitempty"`
	// Sorted is nil for the source's default.
	Sorted *bool `json:"is_sorted,omitempty"`
	// StartDate is an ISO 8601 date or date-time, as the user gave it.
	StartDate string        `json:"start_date,omitempty"`
	Lookback  time.Duration `json:"lookback,omitempty"`
	// DetectDeletes has a table that is read by its replication key searched for deleted rows.
	DetectDeletes bool `json:"detect_deletes,omitempty"`
	// KeyProperties takes the place of the table's own key.
	KeyProperties []string `json:"key_properties,omitempty"`
	// Unselected has the paths of the fields that a catalog leaves out.
	Unselected [][]string `json:"unselected,omitempty"`
}

// StreamOf says how one of the read's tables is replicated.
func (r Read) StreamOf(table string) Stream {
	if stream, ok := r.Streams[table]; ok {
		return stream
	}
	return r.Stream
}
