package flowdsl_test

import (
	"testing"

	"tap/flowdsl"
)

func TestARangeThatTakesZeroSaysSo(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.refuses(`Flow("a").skip_error_event_by_limit(-1)`, "in:1:11: skip_error_event_by_limit: limit is -1; want from 0 to 100000")
	s.refuses(`Sink("Views.a").set_write_wait(-1)`, "in:1:17: set_write_wait: milliseconds is -1; want from 0 to 600000")
	s.eval(`Flow("a").skip_error_event_by_limit(0); Sink("Views.a").set_write_wait(0)`)
}
