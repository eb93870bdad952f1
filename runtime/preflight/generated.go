package preflight

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/runtime/masking"
	"tap/runtime/plan"
)

// CheckGenerated is [masking.CheckGenerated] for each masked table, as it is now.
func CheckGenerated(ctx context.Context, conns *plan.Connections, planned *plan.Plan) (findings connectors.Findings) {
	for _, in := range planned.Inputs() {
		if in.Mask == nil || in.Read.Query != "" {
			continue
		}
		conn, _ := conns.Conn(ctx, in.Name.DataSource) // the plan has opened it
		source, declares := conn.(connectors.SchemaSource)
		if !declares {
			continue
		}
		schema, err := source.ReadSchema(ctx, in.Name.Table)
		if err != nil && !errors.Is(err, connectors.ErrNoTable) {
			findings.Refuse(fmt.Errorf("read the schema of %s: %w", in.Name, err))
		}
		findings.Add("mask", masking.CheckGenerated(conns.Flow(), in, schema.Columns))
	}
	return findings
}
