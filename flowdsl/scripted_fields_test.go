package flowdsl_test

import (
	"fmt"
	"testing"

	"tap/flowdsl"
)

func TestAFieldThatAScriptSetsDrawsNoWarning(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	for steps, warns := range map[string]bool{
		`js("record.big = true; return record").include("big")`:                                            false,
		`js("record['big'] = 1; return record").exclude("notes").filter("big = 1")`:                        false,
		`js("record.big = 1; return record").rename("big", "large").js("return record.large && record")`:   false,
		`js("const big = 1; return {...record, big, o: {n: 2}}").include("big", "o.n")`:                    false,
		`js("record.big = 1; return record").include("big").lookup(Shop.items, [["big", "item_id"]], "i")`: false,
		`py(lambda r: dict(r, big=1)).include("big")`:                                                      false,
		`js("record.big = true; return record").include("bog")`:                                            true,
	} {
		s.stderr.Reset()
		s.eval(fmt.Sprintf(`Flow("f").read_from(Shop.orders).%s.write_to(Views.t).save()`, steps))
		if got := s.stderr.String(); (got != "") != warns {
			t.Errorf("%s: want a warning: %t, got %q", steps, warns, got)
		}
	}
}
