package spell

import "testing"

func TestNearestFindsOnlyCloseNames(t *testing.T) {
	candidates := []string{"order_id", "order_status", "renameTable", "价格", "name", "state"}
	for name, want := range map[string]string{
		"orderid": "order_id", "ORDER_ID": "order_id", "order_stauts": "order_status", "rename_table": "renameTable",
		"nmae": "name", "sttae": "state", "mean": "", "价恪": "价格", "订单": "", "customer": "", "": "",
	} {
		if got := Nearest(name, candidates); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestHintIsEmptyWhenNothingIsClose(t *testing.T) {
	if got := Hint("prise", []string{"price"}); got != `; did you mean "price"?` {
		t.Errorf("got %q", got)
	}
	if got := Hint("prise", nil); got != "" {
		t.Errorf("got %q", got)
	}
}
