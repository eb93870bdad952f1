package postgres

import (
	"testing"

	"tap/connectors/connectortest"
	"tap/internal/testserver"
)

func TestSourceContract(t *testing.T) { connectortest.Source(t, openHarness) }

func TestSortedContract(t *testing.T) { connectortest.Sorted(t, openHarness) }

func TestLeaseContract(t *testing.T) { connectortest.Leases(t, openHarness) }

func TestLogContract(t *testing.T) {
	testserver.NeedPostgres(t, oldestVersion)
	connectortest.Log(t, openHarness)
}
