package connectors_test

import (
	"errors"
	"fmt"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func TestRedactTakesOutEveryQuoteAndKeepsTheCauses(t *testing.T) {
	cell := connectors.QuotingAll(fmt.Errorf("parse %w here", connectors.Quoting(errors.New(`"ada"`), `"ada"`)))
	row := connectors.Quoting(fmt.Errorf("row id=7: %w", connectors.Transient(cell)), "id=7")
	err := connectors.Redact(errors.Join(errors.New("first"), connectors.WithRemedy(row, "mend it")))
	expect.Equal(t, err.Error(), "first\nrow [withheld]: [withheld]\n  mend it")
	expect.Equal(t, connectors.IsTransient(err), true)
	expect.Equal(t, connectors.Redact(err).Error(), err.Error())
}
