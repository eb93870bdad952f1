package flowdsl_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"tap/flowdsl"
	"tap/runtime/graph"
)

func (s *shop) steps(variable string) string {
	text, err := json.Marshal(s.Built(variable).Steps)
	s.must(err)
	return strings.ReplaceAll(strings.Trim(string(text), "[]"), `"`, "")
}

func TestEveryArgumentReachesTheGraph(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	for calls, want := range map[string]string{
		`read_from(Shop.orders, filter="a = 1", query="SELECT 1")`:                                                                  `{read_from:{data_source:Shop,tables:[orders],query:SELECT 1}},{filter:{condition:a = 1}}`,
		`readFrom("Shop.a.b").writeTo(Views["my table"])`:                                                                           `{read_from:{data_source:Shop,tables:[a.b]}},{write_to:{data_source:Views,tables:[my table]}}`,
		`read_from(Source(Shop, table=["a", Shop.b], max_rows_per_second=9, max_connections=2).enableDDL().initial_read_size(3))`:   `{read_from:{data_source:Shop,tables:[a,b],ddl:true,tuning:{initial_read_size:3,max_rows_per_second:9,max_connections:2}}}`,
		`read_from(Source("Shop", table_re='s_\d+').enablePreImage().disable_filling_modified_data().increase_read_size(5))`:        `{read_from:{data_source:Shop,table_re:s_\\d+,pre_image:true,changed_only:true,tuning:{increase_read_size:5,max_connections:4}}}`,
		`write_to(Views, pk="a", on_delete="mark").write_to("Views", pk=("a", "b"), on_delete="ignore", shared=True)`:               `{write_to:{data_source:Views,pk:[a],on_delete:mark}},{write_to:{data_source:Views,pk:[a,b],on_delete:ignore,shared:true}}`,
		`write_to(Sink("Views.t").clean_data().set_cdc_threads(2).set_init_thread(3).set_write_batch(4).set_write_wait(5), pk="a")`: `{write_to:{data_source:Views,tables:[t],pk:[a],existing:clean_data,tuning:{init_threads:3,cdc_threads:2,write_batch:4,write_wait:5}}}`,
		`write_to(Sink("Views", table=["a", "b"]).clean_table()).write_to(Sink(Views).clean_data().keep_data().set_write_wait(0))`:  `{write_to:{data_source:Views,tables:[a,b],existing:clean_table}},{write_to:{data_source:Views}}`,
		`filter("a = 1", filterType=FilterType.delete).filter("b", FilterType.keep)`:                                                `{filter:{condition:a = 1,discard:true}},{filter:{condition:b}}`,
		`rowFilter("record.a", rowFilterType=RowFilterType.discard).row_filter("record.b")`:                                         `{rowFilter:{condition:record.a,discard:true}},{rowFilter:{condition:record.b}}`,
		`js("return record", enhanced=True).union()`:                                                                                `{js:{code:return record,enhanced:true}},{union:{}}`,
		`py(lambda r: r)`: `{py:{source:function = lambda r: r\n,function:function,origins:[in:1]}}`,
		`include("a", "b").exclude(["c", "d.e"]).excludeType("OBJECT_ID")`:      `{include:{paths:[a,b]}},{exclude:{paths:[c,d.e]}},{exclude_type:{types:[OBJECT_ID]}}`,
		`renameFields({"b": "c", "a": "b"}).rename("x", "y")`:                   `{rename_fields:{pairs:[[b,c],[a,b]]}},{rename_fields:{pairs:[[x,y]]}}`,
		`add_fields([["a", "long", "1"]]).add_field("b", "String", js="'x'")`:   `{add_fields:{fields:[{path:a,type:Long,js:1}]}},{add_fields:{fields:[{path:b,type:String,js:'x'}]}}`,
		`adjust_time(addHours=-1.5, t=["a"]).add_date_field("at")`:              `{adjust_time:{hours:-1.5,paths:[a]}},{add_date_field:{path:at}}`,
		`type_adjust([("a", "Double")]).renameTable(prefix="p", suffix="s")`:    `{type_adjust:{pairs:[[a,Double]]}},{renameTable:{prefix:p,suffix:s}}`,
		`flat_unwind("a").embedded_unwind("b", "i", False)`:                     `{unwind:{path:a,flat:true,index_name:_index,joiner:_,keep_null:true}},{unwind:{path:b,index_name:i}}`,
		`flat_unwind("a", "", "OBJECT", "__", keep_null=False)`:                 `{unwind:{path:a,flat:true,objects:true,joiner:__}}`,
		`lookup(Shop.items, [["a", "b"]], includes="x, y", filter="x = 1")`:     `{lookup:{data_source:Shop,table:items,relation:[[a,b]],includes:[x,y],filter:x = 1}}`,
		`lookup("Shop.i", relation=[["a", "b"]], path="p", type="array")`:       `{lookup:{data_source:Shop,table:i,relation:[[a,b]],path:p,array:true}}`,
		`lookup("Shop.i", [("a", "b")], embed_path="p", includes=["x,y", "z"])`: `{lookup:{data_source:Shop,table:i,relation:[[a,b]],path:p,includes:[x,y,z]}}`,
	} {
		s.eval(`f = Flow("f").` + calls)
		if s.steps("f") != want {
			t.Errorf("%s\n got: %s\nwant: %s", calls, s.steps("f"), want)
		}
	}
}

func TestABadCallFailsAtOnceAndChangesNothing(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`source = Source("Shop.orders"); sink = Sink("Views.t"); f = Flow("f").read_from(source).write_to(sink)`)
	before := s.steps("f")
	for text, want := range map[string]string{
		`f.fliter("a")`:                                 `in:1:2: Flow has no method "fliter"; did you mean "filter"?`,
		`f.lookup("Shop.a", relaton=[])`:                `in:1:3: lookup: unknown argument "relaton"; did you mean "relation"?` + "\n  usage: lookup(from_table_name, relation=None, ",
		`f.lookup("Shop.a")`:                            `in:1:3: lookup: the fields to join on are missing`,
		`f.lookup("a", [["a", "b"]])`:                   `in:1:3: lookup: "a" names no table`,
		`f.lookup("Shop.a", ["a", "b"])`:                `in:1:3: lookup: relation: want a list such as [[parent path, child field], ...]`,
		`f.lookup(123456, [["a", "b"]])`:                `in:1:3: lookup: from_table_name: got int, want a table`,
		`f.lookup("S.a", [["a", "b"]], type="aray")`:    `in:1:3: lookup: embed_type cannot be "aray"; did you mean "array"?`,
		`f.lookup("S.a", [], path="a", embed_path="b")`: `in:1:3: lookup: the argument embed_path is given twice`,
		`f.union(1)`:                                    `in:1:3: union: too many arguments`,
		`f.include()`:                                   `in:1:3: include: the argument fields is missing`,
		`f.include("a", 1)`:                             `in:1:3: include: fields: got int, want text`,
		`f.read_from("Shop.a", filter="a >")`:           `in:1:3: read_from: `,
		`f.read_from("Shop")`:                           `in:1:3: read_from: "Shop" names no table`,
		`f.read_from(Shpo.orders)`:                      `in:1:13: undefined: Shpo`,
		`f.read_from(Veiws.orders)`:                     `in:1:13: undefined: Veiws; did you mean "Views"?`,
		`f.write_to("Views.")`:                          `in:1:3: write_to: target is "Views."; want "DB.table"`,
		`f.write_to("Views.t", shared="no")`:            `in:1:3: write_to: shared: got string, want True or False`,
		`f.write_to("Views.t", pk=[])`:                  `in:1:3: write_to: pk: the list is empty`,
		`f.filter("a = = 1")`:                           `in:1:3: filter: `,
		`f.filter("a", FilterType.delte)`:               `in:1:25: FilterType has no "delte"; did you mean "delete"?`,
		`f.filter("a", RowFilterType.discard)`:          `in:1:3: filter: filterType cannot be "discard"`,
		`f.rowFilter("record.(")`:                       `in:1:3: rowFilter: `,
		`f.js("record.a = 1")`:                          `in:1:3: js: `,
		`f.add_fields([["a", "Strng", "1"]])`:           `in:1:3: add_fields: unknown type "Strng"; did you mean "String"?`,
		`f.add_field("a", "Long", "1 +")`:               `in:1:3: add_field: field "a": `,
		`f.exclude_type("OBJECT_IDD")`:                  `in:1:3: exclude_type: unknown type "OBJECT_IDD"; did you mean "OBJECT_ID"?`,
		`f.renameTable()`:                               `in:1:3: renameTable: give a prefix or a suffix`,
		`f.py(len)`:                                     `in:1:3: py: func: got builtin_function_or_method, want a def`,
		`f.py(lambda a, b: a)`:                          `in:1:3: py: lambda must take one argument`,
		`f.py(lambda r: Shop.orders)`:                   `in:1:3: py: in:1:16: Shop cannot be saved with the flow: DataSource("sqlite", "Shop") is not a plain value`,
		`f.py("def g(r):\n  return sink")`:              `in:1:3: py: <py text>:2:10: undefined: sink`,
		`f.py("def g(r) return r")`:                     `in:1:3: py: <py text>:1:10: syntax error`,
		`f.py("x = 1")`:                                 `in:1:3: py: the text does not end with a function`,
		`f.config_cdc_start_time(1772323200)`:           `in:1:3: config_cdc_start_time: start_time is not a time in milliseconds`,
		`f.config_cdc_start_time("2026-01-01", "Mars")`: `in:1:3: config_cdc_start_time: tz: want a zone`,
		`source.initial_read_size(0)`:                   `in:1:8: initial_read_size: size is 0; want from 1 to 1000000`,
		`sink.set_write_batch("5")`:                     `in:1:6: set_write_batch: size: got string, want a whole number`,
		`sink.clean()`:                                  `in:1:5: Sink has no method "clean"`,
		`Source("Shop", table="a", table_re="b")`:       `in:1:1: Source: give a table or table_re, not both`,
		`Source("Shop", table_re="(")`:                  `in:1:1: Source: table_re: `,
		`Sink("Views.a", table="b")`:                    `in:1:1: Sink: the connection already names the table a`,
		`get_flow("nothing")`:                           `in:1:1: get_flow: `,
		`DataSource("sqlit", "A", {})`:                  `in:1:1: DataSource: no kind of data source is called "sqlit"; did you mean "sqlite"?`,
		`DataSource("sqlite", "A", {"pth": "a"})`:       `in:1:1: DataSource: sqlite has no option "pth"; did you mean "path"?`,
		`Shop.sav()`:                                    `in:1:6: DataSource has no method "sav"; did you mean "save"?`,
		`Shop.type("sorce")`:                            `in:1:6: type: type cannot be "sorce"; did you mean "source"?`,
	} {
		s.refuses(text, want)
		if s.steps("f") != before || !s.Built("f").CDCStart.IsZero() {
			t.Fatalf("%s changed the flow to %s", text, s.steps("f"))
		}
	}
}

func TestASourceOrSinkCanBeConfiguredUntilTheSave(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`source = Source("Shop", table="orders"); sink = Sink("Views.copy")
f = Flow("f").read_from(source).write_to(sink, pk=["order_id"])
source.initial_read_size(7); sink.clean_table()
f.save()
sink.set_write_batch(9)`)
	steps := s.savedFlow("f").Steps
	if read, write := steps[0].Read, steps[1].Write; read.Tuning.LoadBatch != 7 || write.Existing != graph.CleanTable || write.Tuning.Batch != 0 || len(write.Key) != 1 {
		t.Errorf("saved %+v and %+v", read, write)
	}
}

func TestTheStartTimeTakesItsZoneOnlyWhereItHasNone(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	want := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for _, arguments := range []string{
		`1772323200000, tz="-5"`, `datetime(2026, 3, 1, 8)`, `"2026-03-01 01:00:00", tz="Europe/Berlin"`, `"2026-03-01", tz="+0"`,
		`"2026-03-01T00:00:00Z"`, `datetime(2026, 3, 1, tzinfo=timezone.utc)`, `datetime.fromtimestamp(1772323200)`,
	} {
		s.eval(`f = Flow("f").config_cdc_start_time(` + arguments + `).only_cdc()`)
		if built := s.Built("f"); !built.CDCStart.Equal(want) || built.Sync != graph.SyncCDC {
			t.Errorf("%s: got %v, %s", arguments, built.CDCStart, built.Sync)
		}
	}
	for method, sync := range map[string]graph.Sync{"full_sync": graph.SyncFull, "include_cdc": graph.SyncFullAndCDC} {
		s.eval(`f.only_cdc().config_cdc_start_time(1772323200000).` + method + `()`)
		if built := s.Built("f"); !built.CDCStart.IsZero() || built.Sync != sync {
			t.Errorf("%s: got %v, %s", method, built.CDCStart, built.Sync)
		}
	}
}

func TestBareNamesMeanTablesOfTheDataSourceInUse(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.Use("Shop")
	s.eval(`f = Flow("f").read_from("orders").write_to("copy").write_to("Views")`)
	if want := `{read_from:{data_source:Shop,tables:[orders]}},{write_to:{data_source:Shop,tables:[copy]}},{write_to:{data_source:Views}}`; s.steps("f") != want {
		t.Errorf("got %s", s.steps("f"))
	}
}

func TestSaveReportsEachProblemAtItsCall(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	_, err := s.try("Flow('f').read_from(Shop.orders)\n  .exclude('totl')\n  .rename('stats', 's')\n  .write_to(Views.t)\n  .save()")
	if err == nil || !strings.HasPrefix(err.Error(), "in:2:4: exclude: ") || !strings.Contains(err.Error(), "\nin:3:4: rename_fields: ") || len(s.SavedFlows()) > 0 {
		t.Errorf("got %v, and saved %v", err, s.SavedFlows())
	}
}
