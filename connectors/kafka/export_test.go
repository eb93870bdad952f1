package kafka

import (
	"testing"
	"time"
)

// GiveUpSoon shortens the wait for a broker until the test, which must not be parallel, ends.
func GiveUpSoon(t *testing.T) {
	usual := deliveryTimeout
	deliveryTimeout = time.Second
	t.Cleanup(func() { deliveryTimeout = usual })
}
