package js_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/internal/nodetest"
	"tap/runtime/node/js"
)

func TestDateUtil(t *testing.T) {
	row := record("d", connectors.Instant(utc("2024-01-31 15:04:05.678")))
	checkExpressions(t, row, [][2]string{
		{`DateUtil.parse("2024-02-03 04:05:06")`, `"2024-02-03T04:05:06Z"`},
		{`DateUtil.parse("2024-02-03 04:05:06", 5.5)`, `"2024-02-02T22:35:06Z"`},
		{`DateUtil.parse("2024-02-03T04:05:06.25-01:00", 8)`, `"2024-02-03T05:05:06.25Z"`},
		{`["2024/2/3", "03-02-2024", "02/03/2024", "3 Feb 2024", "20240203", "20240203000000"].every(s => +DateUtil.parse(s) === Date.UTC(2024, 1, 3))`, `true`},
		{`[DateUtil.parse(null), DateUtil.addDays(null, 1), DateUtil.timeStamp2Date(null), DateUtil.sameDay(null, record.d)]`, `[null,null,null,false]`},
		{`["2024-02-03 04:05:06", "2024-02-03T04:05:06.250Z", "3 February 2024 4:05 +0100", "soon"].map(s => DateUtil.determineDateFormat(s))`,
			`["yyyy-MM-dd HH:mm:ss","yyyy-MM-dd'T'HH:mm:ss.SSSXXX","dd MMMM yyyy HH:mm Z",null]`},
		{`DateUtil.timeStamp2Date(record.d.getTime(), "yyyy-MM-dd HH:mm:ss")`, `"2024-01-31 15:04:05"`},
		{`[DateUtil.timeStamp2Date("86400000"), DateUtil.timeStamp2Date(86400000n)]`, `["1970-01-02 00:00:00","1970-01-02 00:00:00"]`},
		{`DateUtil.timeStamp2Date(record.d, "yy年M月 EEE EEEE MMM MMMM u DDD h 'o''clock' a SSS z Z XXX")`,
			`"24年1月 Wed Wednesday Jan January 3 031 3 o'clock PM 678 UTC +0000 Z"`},
		{`[DateUtil.addYears(DateUtil.addMonths(record.d, 1), -1), record.d]`, `["2023-02-28T15:04:05.678Z","2024-01-31T15:04:05.678Z"]`},
		{`DateUtil.addMonths(record.d, 1)`, `"2024-02-29T15:04:05.678Z"`},
		{`DateUtil.addSeconds(DateUtil.addMinutes(DateUtil.addHours(DateUtil.addDays(record.d, 1), 2), 3), -4)`, `"2024-02-01T17:07:01.678Z"`},
		{`["2023-01-31 15:04:05", "2024-02-01", "2024-01-30", "2024-01-31", "2024-01-31 15:00", "2024-01-31 15:04", "2024-01-31 15:04:05"].map(
			other => ["Year", "Month", "Day", "Hour", "Minute", "Second"].filter(unit => DateUtil["same" + unit](record.d, DateUtil.parse(other))).length)`,
			`[0,1,2,3,4,5,6]`},
	})
	checkFailures(t, row, [][2]string{
		{`return DateUtil.parse("2024-02-30")`, `line 1: DateUtil.parse: "2024-02-30" is not a date`},
		{`return DateUtil.parse("2024-02-03", "east")`, "argument 2 must be a number from -18 to 18"},
		{`return DateUtil.timeStamp2Date(0, "YYYY")`, "unknown letter 'Y'"},
		{`return DateUtil.timeStamp2Date(0, "'at")`, "unclosed quote"},
		{`return DateUtil.addDays(record.d, 0.5)`, "whole number"},
		{`return DateUtil.addYears(record.d, 1e9)`, "outside the range"},
		{`return DateUtil.addDays(true, 1)`, "argument 1 is bool, and must be a date"},
		{`return record.d.toLocaleString("en", {timeZone: "Asia/Tokyo"})`, "takes no options"},
	})
}

func TestIDGenerators(t *testing.T) {
	for _, owner := range []string{"idGen", "UUIDGenerator"} {
		checkExpressions(t, connectors.Record{}, [][2]string{
			{`m = ` + owner + `, [m.uuid(), uuid()].every(id => /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(id)) && m.uuid() !== m.uuid()`, `true`},
			{`m = ` + owner + `, /^[0-9a-f]{24}$/.test(m.objectIdStr()) && m.objectIdStr() !== m.objectIdStr()`, `true`},
		})
		if id := only(t, script(t, `return {id: `+owner+`.objectId()}`), connectors.Record{}).Get("id"); id.Kind() != connectors.KindObjectID {
			t.Errorf("got %s %v, want an ObjectId", id.Kind(), id)
		}
	}
}

func TestJavaCollections(t *testing.T) {
	row := nodetest.Row(t, `{"id":1,"n":[10,9,2]}`)
	checkExpressions(t, row, [][2]string{
		{`m = new HashMap(), [m.isEmpty(), m.put("a", 1), m.put("a", 2), m.get("a"), m.get("toString"), m.getOrDefault("b", 3), m.containsKey("a"), m.size(), m]`,
			`[true,null,1,2,null,3,true,1,{"a":2}]`},
		{`m = new LinkedHashMap({z: 0}), m.putAll({y: 1}), m.put(2, "x"), m.put("__proto__", 5), [m.remove("y"), m.keySet(), m.values(), m instanceof HashMap]`,
			`[1,["z","2","__proto__"],[0,"x",5],true]`},
		{`m = new HashMap(record), l = m.entrySet().map(e => e.getKey() + "=" + e.getValue()), m.clear(), [l, m]`, `[["id=1","n=10,9,2"],{}]`},
		{`m = new HashMap(), m.put("size", "XL"), JSON.stringify(m)`, `"{\"size\":\"XL\"}"`},
		{`l = new ArrayList(8), l.add("a"), l.add(0, "b"), l.addAll(["c", "d"]), [l.set(3, "e"), l.remove(0), l.remove("c"), l.get(1), l.contains("a"), l.size(), l]`,
			`["d","b",true,"e",true,2,["a","e"]]`},
		{`l = new ArrayList(record.n), m = l.toArray(), l.clear(), [l.isEmpty(), m]`, `[true,[10,9,2]]`},
		{`record.put("count", record.get("n").size()), record.remove("id"), record.n.add(1), record`, `{"n":[10,9,2,1],"count":3}`},
		{`[record.n.size(), record.size === undefined]`, `[3,true]`},
		{`Collections.sort(record.n), record.n`, `[2,9,10]`},
		{`l = ["a", "ccc", "bb"], Collections.sort(l, (a, b) => b.length - a.length), l`, `["ccc","bb","a"]`},
		{`[Collections.emptyList(), Collections.emptySet(), Collections.emptySet().size()]`, `[[],[],0]`},
	})
	checkFailures(t, row, [][2]string{
		{`return Collections.sort([1, "a"])`, "needs a comparator"},
		{`return Collections.emptyList().add(1)`, "TypeError"},
	})
}

func TestMapUtilAndUnwind(t *testing.T) {
	row := nodetest.Row(t, `{"a":{"b":{"c":1},"z":null},"x.y":2,"l":[{"k":1},{"k":2}]}`)
	checkExpressions(t, row, [][2]string{
		{`["a.b.c", "x.y", "l.k", "a.q.c", "toString"].map(path => MapUtil.getValueByKey(record, path))`, `[1,2,[1,2],null,null]`},
		{`["a.b.c", "a.z", "l.k", "a.z.c", "a.q"].map(path => MapUtil.containsKey(record, path))`, `[true,true,true,false,false]`},
		{`MapUtil.putValueInMap(record, "a.z.n", 5), MapUtil.putValueInMap(record, "l.k", 0), [record.a.z, record.l]`, `[{"n":5},[{"k":0},{"k":0}]]`},
		{`["a.b.c", "x.y", "l.k", "q.r"].forEach(path => MapUtil.removeValueByKey(record, path)), record`, `{"a":{"b":{},"z":null},"l":[{},{}]}`},
		{`m = {}, MapUtil.deepCloneMap(record, m), m.a.b.c = 9, [m.a.b.c, record.a.b.c]`, `[9,1]`},
		{`MapUtil.recursiveFlatMap(record)`, `{"a.b.c":1,"a.z":null,"x.y":2,"l":[{"k":1},{"k":2}]}`},
		{`m = new HashMap(), MapUtil.recursiveFlatMap(record.a, m, "top"), m`, `{"top.b.c":1,"top.z":null}`},
		{`util.unwind({id: 1, a: {l: [1, 2]}, m: ["x"]}, "a.l", "m")`, `[{"id":1,"a":{"l":1},"m":"x"},{"id":1,"a":{"l":2},"m":"x"}]`},
		{`[util.unwind({l: []}, "l"), util.unwind({l: 1}, "l")]`, `[[],[{"l":1}]]`},
	})
	checkFailures(t, row, [][2]string{
		{`return MapUtil.putValueInMap(record, "a.b.c.d", 1)`, "no object"},
		{`return util.unwind(record)`, "util.unwind: argument 2 is null"},
	})
}

func TestTextHelpers(t *testing.T) {
	checkExpressions(t, record("price", connectors.Decimal("1.50")), [][2]string{
		{`JSONUtil.obj2Json({p: record.price, d: new Date(0)})`, `"{\"p\":1.50,\"d\":\"1970-01-01T00:00:00Z\"}"`},
		{`JSONUtil.obj2JsonPretty({a: [1]})`, `"{\n  \"a\": [\n    1\n  ]\n}"`},
		{`JSONUtil.json2Map('{"big": 9007199254740993}').get("big")`, `9007199254740993`},
		{`[JSONUtil.json2List('[1, {"a": 2.0}]'), JSONUtil.json2List(null)]`, `[[1,{"a":2.0}],null]`},
		{`[util.strToBase64("é?"), util.base64ToStr("w6k/"), util.base64ToStr("YQ=="), util.strToBase64(new Uint8Array([255]))]`, `["w6k/","é?","a","/w=="]`},
		{`[MD5("abc"), MD5(null)]`, `["900150983cd24fb0d6963f7d28e17f72",null]`},
		{`[MD5("abc", true), MD5Util.crypt("abc", true)]`, `["900150983CD24FB0D6963F7D28E17F72","900150983CD24FB0D6963F7D28E17F72"]`},
		{`(() => { try { JSONUtil.json2Map("{") } catch (e) { return e.message.split(":", 2) } })()`, `["JSONUtil.json2Map"," invalid JSON"]`},
	})
	checkFailures(t, connectors.Record{}, [][2]string{
		{`return JSONUtil.json2Map("[]")`, "the JSON is of type array, not object"},
		{`return util.base64ToStr("!")`, "illegal base64"},
		{`return util.base64ToStr("/w==")`, "not UTF-8"},
		{`return MD5({})`, "MD5: argument 1 is object, and must be of type text"},
		{`return sleep(-1)`, "sleep: argument 1 must be a number"},
	})
}

func TestLogWritesToTheFlowsLog(t *testing.T) {
	var log bytes.Buffer
	op, findings := js.Script(graph.JS{Code: `log.info("order {} of {}!", record.id, 2); log.warn("row", record); log.error(new Error("bad"))
		log.debug("detail"); return record`}, orders())
	env := node.Env{Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	only(t, start(t, op, findings, env), record("id", connectors.Int(1)))
	for _, want := range []string{`INFO msg="order 1 of 2!"`, `WARN msg="row {\"id\":1}"`, `ERROR msg="Error: bad"`, `DEBUG msg=detail`} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
}

func TestMisusedHelpersAreRefusedWhenPlanned(t *testing.T) {
	const executor = `ScriptExecutorsManager.getScriptExecutor("Shop")`
	for _, c := range []struct {
		code     string
		enhanced bool
		want     string
	}{
		{"\nrest.get(record.url)", false, "line 2: rest.get reads from outside the flow, which only an enhanced script may do\n  use js(code, enhanced=True)"},
		{executor, false, "enhanced=True"},
		{`rest.post(record.url)`, false, "rest.post is refused: it can write, and a replay"},
		{`rest.patch(record.url)`, true, "rest.patch is refused"},
		{`rest.delete(record.url)`, true, "rest.delete is refused"},
		{`mongo.insert(record)`, true, "mongo.insert is refused"},
		{`mongo.getData(record)`, true, "read a collection with lookup"},
		{executor + `.execute({})`, true, "ScriptExecutor.execute is refused"},
		{`var db = ` + executor + `; db.call("p")`, true, "ScriptExecutor.call is refused"},
		{`target.execute({})`, true, "ScriptExecutor.execute is refused"},
		{`source.executeQuery({})`, true, "source is not defined\n  name the data source"},
		{`split_chinese(record.text)`, true, "split_chinese is not available"},
		{`DateUtil.addDay(record.d, 1)`, false, `DateUtil has no function "addDay"; did you mean "addDays"?`},
		{`MapUtil.getValueBykey(record, "a")`, false, `did you mean "getValueByKey"?`},
	} {
		_, findings := js.Script(graph.JS{Code: c.code + "; return record", Enhanced: c.enhanced}, node.Layout{Open: true})
		expect.Error(t, findings.Err(), c.want)
	}
}

func TestOwnVariablesMayHaveAHelpersName(t *testing.T) {
	checkExpressions(t, nodetest.Row(t, `{"id":1,"post":"x"}`), [][2]string{
		{`(({id, ...rest}) => rest.post)(record)`, `"x"`},
		{`((...rest) => rest.length)(1, 2)`, `2`},
		{`mongo = {insert: 3}, mongo.insert`, `3`},
		{`["a"].map(source => source.toUpperCase())`, `["A"]`},
	})
}
