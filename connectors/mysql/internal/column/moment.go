package column

import (
	"fmt"
	"time"

	"tap/connectors"
)

// packedMoment reads a DATETIME or a TIMESTAMP from its bytes in the log: the
// whole seconds, and then a byte for each two decimal places.
func (r *Reader) packedMoment(packed uint64) connectors.Value {
	fractionBytes := (r.Type.Size + 1) / 2
	whole, fraction := packed>>(8*fractionBytes), packed&(1<<(8*fractionBytes)-1)
	nanos := int(fraction) * [...]int{0, 1e7, 1e5, 1e3}[fractionBytes]
	if r.Type.Name == "timestamp" {
		return r.moment(time.Unix(int64(whole), int64(nanos)).UTC(), whole != 0, func() string { return "0000-00-00 00:00:00" })
	}
	take := func(bits int) (n int) {
		n = int(whole & (1<<bits - 1))
		whole = whole >> bits
		return n
	}
	second, minute, hour, day, months := take(6), take(6), take(5), take(5), take(17)
	t, exists := existingDate(months/13, months%13, day, hour, minute, second, nanos)
	return r.moment(t, exists, func() string {
		return fmt.Sprintf("%04d-%02d-%02d %02d:%02d:%02d.%06d", months/13, months%13, day, hour, minute, second, nanos/1e3)
	})
}
