package mongodb

import "testing"

func TestAStoredPositionInsideATransactionKeepsItsMeaning(t *testing.T) {
	const stored = `{"version":1,"server":"rs0","time":"7301444403200000002","token":"826553F100000000022B02"}`
	p, err := parsePosition([]byte(stored))
	if at := p.Time.timestamp(); err != nil || at.T != 1700000000 || at.I != 2 || string(p.position(p.Server, p.Witness)) != stored {
		t.Fatalf("read as %+v, %v", p, err)
	}
	if !p.covers(place{p.Time, "826553F100000000022B02"}) || p.covers(place{p.Time, "826553F100000000022B04"}) {
		t.Error("the token does not divide the transaction's events")
	}
}
