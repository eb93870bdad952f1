package flowdsl_test

import (
	"strings"
	"testing"

	"tap/flowdsl"
)

func TestSummariesAndJoinOptionsReachTheGraph(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	for _, c := range [][2]string{
		{`group_by("a.b", ["c"], fields="date(d)")`, `{group_by:{fields:[{name:b,path:a.b},{name:c,path:c},{name:fields,sql:date(d)}]}}`},
		{`groupBy({"the day": "d"}, z="1")`, `{group_by:{fields:[{name:the day,sql:d},{name:z,sql:1}]}}`},
		{`aggregate({"in all": "sum(a)"}, expressions="count(*)")`, `{aggregate:{fields:[{name:in all,sql:sum(a)},{name:expressions,sql:count(*)}]}}`},
		{`top(3, "a desc", per="b").top(1, order_by="a")`, `{top:{n:3,order_by:a desc,per:[b]}},{top:{n:1,order_by:a}}`},
		{`lookup("S.i", on="a", required=True)`, `{lookup:{data_source:S,table:i,relation:[[a,a]],required:true}}`},
		{`lookup("S.i", on=["a", "b"], order_by="c desc", limit=2)`, `{lookup:{data_source:S,table:i,relation:[[a,a],[b,b]],order_by:c desc,limit:2}}`},
		{`lookup("S.i", on={"a.b": "c"})`, `{lookup:{data_source:S,table:i,relation:[[a.b,c]]}}`},
	} {
		s.eval(`f = Flow("f").` + c[0])
		if s.steps("f") != c[1] {
			t.Errorf("%s\n got: %s\nwant: %s", c[0], s.steps("f"), c[1])
		}
	}
}

func TestABadSummaryOrChildFailsAtOnce(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`f = Flow("f").read_from("S.a"); g = Flow("g").read_from("S.b").lookup(f, on="a"); h = Flow("h").read_from("S.c").lookup(g, on="a")`)
	before := s.steps("f")
	for _, c := range [][2]string{
		{`f.group_by()`, `group_by: no field is named`},
		{`f.aggregate()`, `aggregate: there is nothing to compute`},
		{`f.aggregate("sum(a)")`, `aggregate: each of the expressions needs a name`},
		{`f.aggregate(n=1)`, `aggregate: n: got int, want text`},
		{`f.aggregate({"n": "1"}, n="2")`, `aggregate: the name "n" is given twice`},
		{`f.top(0, "a")`, `top: n is 0`},
		{`f.top(1, "a desc desc")`, `top: `},
		{`f.lookup("S.b", [["a", "b"]], on="a")`, `lookup: give on or relation, not both`},
		{`f.lookup("S.b", on=[["a", "b"]])`, `lookup: on: got a list inside the list`},
		{`f.lookup("S.b", on="a", limit=0)`, `lookup: limit is 0`},
		{`f.lookup(f, on="a")`, `lookup: flow f would contain itself`},
		{`f.lookup(h, on="a")`, `lookup: flow f would contain itself`},
		{`f.lookup(Flow("e"), on="a")`, `lookup: flow e does not start with a source`},
		{`f.lookup(Flow("w").read_from("S.b").write_to("S.c"), on="a")`, `lookup: flow w has a write_to`},
	} {
		s.refuses(c[0], "in:1:3: "+c[1])
		if s.steps("f") != before {
			t.Fatalf("%s changed the flow to %s", c[0], s.steps("f"))
		}
	}
}

func TestAChildFlowCanBeBuiltOnUntilTheSave(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval("child = Flow('c').read_from('S.b')\nf = Flow('f').lookup(child, on='a')\nchild.filter('x')")
	const want = `{lookup:{data_source:S,table:b,relation:[[a,a]],chain:{name:c,steps:[{read_from:{data_source:S,tables:[b]}},{filter:{condition:x}}]}}}`
	if s.steps("f") != want {
		t.Errorf("got %s", s.steps("f"))
	}
	if origin := s.Built("f").Steps[0].Lookup.Chain.Steps[1].Origin; !strings.HasPrefix(origin, "in:3:") {
		t.Errorf("the child's filter is at %q", origin)
	}
}
