package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tap/runtime/graph"
)

const ledgerVersion = 1

// Ledger stores which target tables a flow owns. Unlike the state, it outlasts a reset.
type Ledger interface {
	// Load gives nil before the first Save.
	Load() ([]byte, error)
	// Save replaces the content atomically and durably.
	Save(content []byte) error
}

type ownership struct {
	Version   int       `json:"version"`
	Tables    []*deed   `json:"tables"`
	Baselines baselines `json:"baselines,omitempty"`
}

// deed is what the flow knows of one target table.
type deed struct {
	Table graph.TableRef `json:"table"`
	Owned bool           `json:"owned"`
	Memo  []byte         `json:"memo,omitempty"`
}

func loadOwnership(ledger Ledger) (*ownership, error) {
	content, err := ledger.Load()
	if err != nil {
		return nil, fmt.Errorf("read the list of owned tables: %w", err)
	}
	if content == nil {
		return &ownership{Version: ledgerVersion}, nil
	}
	// The version is decoded even if the rest is of another shape.
	var o ownership
	err = json.Unmarshal(content, &o)
	if o.Version > ledgerVersion {
		return nil, fmt.Errorf("the list of owned tables has format %d, and this tap reads format %d\n  use a newer tap", o.Version, ledgerVersion)
	}
	if err != nil || o.Version != ledgerVersion || slices.Contains(o.Tables, nil) {
		return nil, errors.New("the list of owned tables is damaged\n  restore the flow's ledger.json from a backup, or remove it and reset the flow")
	}
	return &o, nil
}

func (o *ownership) save(ledger Ledger) error {
	content, err := json.Marshal(o)
	if err == nil {
		err = ledger.Save(content)
	}
	if err != nil {
		return fmt.Errorf("write the list of owned tables: %w", err)
	}
	return nil
}

// deed gives a table's entry, which is added if it is missing.
func (o *ownership) deed(table graph.TableRef) *deed {
	if i := slices.IndexFunc(o.Tables, func(d *deed) bool { return d.Table == table }); i >= 0 {
		return o.Tables[i]
	}
	added := &deed{Table: table}
	o.Tables = append(o.Tables, added)
	return added
}
