package sqltarget

import (
	"strings"
	"testing"

	"tap/connectors"
)

func TestOnlyAColumnThatNoFieldFillsIsSuggestedForAMissingOne(t *testing.T) {
	city, id := connectors.Column{Name: "customer_city"}, connectors.Column{Name: "customer_id"}
	table := Table{Name: "t", Columns: []Column{{Column: id}}, SameName: strings.EqualFold}
	for want, fields := range map[string][]connectors.Column{
		`; did you mean "customer_id"?`: {city},
		``:                              {city, id},
	} {
		err := table.missingColumn(connectors.TargetSpec{Table: connectors.Table{Columns: fields}}, city.Name)
		if got, _, _ := strings.Cut(err.Error(), "\n"); got != `table "t" has no column "customer_city"`+want {
			t.Errorf("with %d fields: %s", len(fields), got)
		}
	}
}
