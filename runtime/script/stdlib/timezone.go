package stdlib

import (
	"errors"
	"fmt"
	"time"

	"go.starlark.net/starlark"
)

// timeZone is Python's timezone: a fixed offset.
type timeZone struct{ *time.Location }

func newTimeZone(c call) (starlark.Value, error) {
	var given starlark.Value
	if err := c.unpack("offset", &given); err != nil {
		return nil, err
	}
	offset, ok := given.(timeDelta)
	if !ok || offset <= -microsPerDay || offset >= microsPerDay || offset%60e6 != 0 {
		return nil, errors.New("timezone: want a timedelta of whole minutes within a day, as in timezone(timedelta(hours=8))")
	}
	return timeZone{time.FixedZone("", int(offset/1e6))}, nil
}

func (z timeZone) String() string        { return time.Unix(0, 0).In(z.Location).Format("UTC-07:00") }
func (z timeZone) Type() string          { return "timezone" }
func (z timeZone) Freeze()               {}
func (z timeZone) Truth() starlark.Bool  { return true }
func (z timeZone) Hash() (uint32, error) { return 0, nil }

func (z *timeZone) Unpack(v starlark.Value) error {
	zone, ok := v.(timeZone)
	if !ok {
		return fmt.Errorf("got %s, want a timezone", v.Type())
	}
	*z = zone
	return nil
}
