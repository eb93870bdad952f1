package export_test

import (
	"strconv"
	"strings"

	"pgregory.net/rapid"
)

// grammar makes chains of every builder method. <name> stands for one of that
// name's alternatives, and <name?> for that or nothing.
var grammar = map[string][]string{
	"flow": {`Flow(<word>).read_from(<source><query?>)<step><step?><step?><setting?><setting?>`},
	"step": {
		`.read_from(<source>, filter="id > 1")`, `.union()`,
		`.write_to(<sink><pk?><on_delete?><shared?>)`, `.write_to(<sink><pk?>)`, `.write_to(<sink>, mode="history", atomic=True)`,
		`.lookup(<child>, [<pair><pairs?>]<embed?><embed_type?><includes?><child_filter?>)`, `.lookup(<child>, [<pair>])`,
		`.lookup(<chain>, on=<word><matches?>)`, `<summary>`, `<summary>`,
		`.filter(<sql>)`, `.filter(<sql>, "delete")`, `.rowFilter(<js>)`, `.rowFilter(<js>, "discard")`,
		`.js("return " + <js>)`, `.js("\n  // " + json.dumps(<word>) + "\n\treturn record\n", enhanced=True)`, `.py(<function>)`,
		`.add_field(<word>, "string", <js>)`, `.add_fields([[<word>, "Long", <js>], [<word>, "Map", <js>]])`,
		`.rename(<word>, <word>)`, `.rename_fields([<pair><pairs>])`, `.rename_fields([["a", "b"], ["a", "c"]])`,
		`.include(<words>)`, `.exclude(<words>)`, `.exclude_type("DATE", "OBJECT_ID")`, `.add_date_field(<word>)`,
		`.adjust_time(<hours>)`, `.adjust_time(<hours>, t=<words>)`, `.type_adjust([(<word>, "Double"), (<word>, "Date")])`,
		`.mask({<word>: "hash", "*.b": "partial"}, key=env("MASK_KEY"))`, `.mask({"a": "null", "b": {"value": <word>}, "c": {"value": 1.5}, "d": {"value": True}})`,
		`.mask({"t.a": "hash"}, key=file("/run/secrets/mask_key"))`,
		`.renameTable(<word>)`, `.renameTable(suffix=<word>)`,
		`.flat_unwind(<word><index?><elements?><joiner?><keep_null?>)`, `.embedded_unwind(<word><index?><keep_null?>)`,
	},
	"summary": {
		`.group_by(<words>)`, `.group_by(<word>, day=<sql>)`, `.aggregate(n=<sql>, print=<sql>)`, `.aggregate({<name>: <sql>}, n=<sql>)`,
		`.top(3, "a desc, b")`, `.top(1, "a", per=<words>)`,
	},
	"name":    {`<word>`, `"class"`, `"load"`, `"is"`, `"None"`, `"del"`, `"a "`},
	"chain":   {`Flow(<word>).read_from(<source>)<summary?>`, `Flow("nested").read_from(Shop.items).lookup(<chain>, on="id").py(<function>)`},
	"matches": {`, required=True`, `, type="array", order_by="at desc", limit=5`},
	"setting": {
		`.full_sync()`, `.only_cdc()`, `.only_cdc().config_cdc_start_time(1772353800123)`,
		`.config_cdc_start_time("2026-03-01 08:30:00.000001", tz="Europe/Berlin")`, `.skip_error_event_by_limit(7)`, `.split(3)`,
		`.depend(["eu.orders.cdc.start", "stock.end"])`,
		`.full_sync().schedule("*/15 * * * *")`,
	},
	"source": {
		`"Shop." + <word>`, `Source("Shop", <tables><stream?><tuning?>)<reading?><reading?>`, `<catalog><reading?>`,
	},
	"child":  {`Shop.orders`, `Source("Shop", table=<word><stream?><tuning?>)<sizes?>`, `<catalog of one><sizes?>`},
	"tables": {`table=<word>`, `table=<words>`, `table_re='sales_\d+'`, `table_re=".*", exclude_tables=['tmp_\d+', "log"]`},
	"stream": {`, replication_key=<word><dates?>`, `, key_properties=<words>`, `, key_properties="id", replication_key="at"<dates>`},
	"dates":  {`, is_sorted=False`, `, detect_deletes=True`, `, is_sorted=True, start_date="2026-01-01", lookback=<duration>`, `, start_date=datetime(2026, 1, 2, 3)`},
	"tuning": {`, max_rows_per_second=50, poll_interval=<duration>`, `, max_connections=2`},
	"catalog": {
		`<catalog of one>`,
		`Source("Shop", catalog={"streams": [<entry>, {"stream": "old.orders", "metadata": {"selected": True}, "key_properties": ["code"]}]})`,
	},
	"catalog of one": {
		`Source("Shop", catalog={"streams": [<entry>]}<tuning?>)`,
		`Source("Shop", catalog={"streams": [{"stream": "orders", "replication_key": "at", "metadata": {"selected": True}}]}<dates>)`,
	},
	"entry":  {`{"stream": "orders", "metadata": [{"breadcrumb": [], "metadata": {"selected": True<method?>}}<unselected?><unselected?>]}`},
	"method": {`, "replication-method": "FULL_TABLE"`, `, "replication-method": "LOG_BASED", "table-key-properties": ["code"]`, `, "replication-key": "id"`},
	"unselected": {
		`, {"breadcrumb": ["properties", "at"], "metadata": {"selected": False}}`,
		`, {"breadcrumb": ["properties", "notes", "items", "properties", <inner>], "metadata": {"inclusion": "unsupported"}}`,
	},
	"inner":    {`"a.b"`, `"properties"`, `"items"`},
	"reading":  {`.enableDDL()`, `.enablePreImage()`, `.disable_filling_modified_data()`, `<sizes>`},
	"sizes":    {`.initial_read_size(10).increase_read_size(20)`},
	"sink":     {`Views`, `"Views." + <word>`, `Sink("Views")<writing>`, `Sink(Views, table=<words>)<writing?><writing?>`},
	"writing":  {`.clean_data()`, `.clean_table()`, `.copy_schema()`, `.copy_schema(skip=["t.a", "t.b"])`, `.set_init_thread(2).set_cdc_threads(3)`, `.set_write_batch(4).set_write_wait(5)`},
	"function": {`lambda r: dict(r, w=<word>)`, `uses_globals`, `closure(<word>)`, `"def f(r):\n    del r['x']\n    return r"`},
	"sql":      {`"a LIKE 'x\\_%'"`, `"a = \"b\"\n  AND c IS NULL"`},
	"js":       {`"/\\d'/.test(record.a)"`, `'record["a"] == 1'`},
	"duration": {`"90s"`, `"7d"`, `1.000001`, `timedelta(hours=25)`},
	"hours":    {`-5`, `0.1`, `1e-07`},
	"words":    {`[<word>]`, `[<word>, <word>]`},
	"pair":     {`[<word>, <word>]`}, "pairs": {`, <pair>, <pair>`},
	"query": {`, query=<word>`}, "pk": {`, pk=<words>`}, "on_delete": {`, on_delete="mark"`, `, on_delete="ignore"`}, "shared": {`, shared=True`},
	"embed": {`, path=<word>`}, "embed_type": {`, type="array"`}, "includes": {`, includes=<words>`, `, includes="a, b"`}, "child_filter": {`, filter=<sql>`},
	"index": {`, index_name=""`, `, index_name=<word>`}, "elements": {`, array_elem="OBJECT"`}, "joiner": {`, joiner=""`, `, joiner=<word>`},
	"keep_null": {`, keep_null=False`},
}

// functions are what the grammar's py calls refer to.
const functions = `
RATES = {"eu": Decimal("1.190"), "since": datetime(2026, 1, 1), "text": 'a\n  """ \\'}
def helper(n, Flow=2):
    return n if n is None else helper(n - Flow)
def uses_globals(record):
    """Adds
    a rate."""
    record["r"] = f"{RATES['eu']}" + json.dumps(helper(1)) + '\d'
    return record
def closure(helper):
    return lambda r: uses_globals(dict(r, h=helper))
`

// awkward are the pieces of a word.
var awkward = []string{
	"a", "订单", ".", ", ", `"`, `'`, `"""`, `'''`, `\`, `\d`, "\n", "\\\n", "\n.x", "\n    ", "\ntap> ", "\nstart x\n", "\r", "\t", "\x1b", "\u202e", "#", "{a}", "a_rather_long_name_of_a_field",
}

func expand(t *rapid.T, text string) string {
	start := strings.IndexByte(text, '<')
	if start < 0 {
		return text
	}
	name, rest, _ := strings.Cut(text[start+1:], ">")
	name, optional := strings.CutSuffix(name, "?")
	var chosen string
	switch {
	case optional && rapid.Bool().Draw(t, "omit"):
	case name == "word":
		chosen = strconv.Quote("w" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(awkward), 0, 3).Draw(t, name), ""))
	default:
		// The remainder spreads the choices evenly, where rapid would favour the first.
		choices := grammar[name]
		chosen = expand(t, choices[rapid.Uint32Min(1<<20).Draw(t, name)%uint32(len(choices))])
	}
	return text[:start] + chosen + expand(t, rest)
}
