package export_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestNoSecretReachesAnExport(t *testing.T) {
	const store, desk = `"mysql", {"host": "h", "database": "d", "username": "u", `, `"rest", {"url": "https://desk.example/v2", `
	for options, want := range map[string]string{
		store + `"password": "hush"}`:                                                            `"password": env("MY_DB_PASSWORD")`,
		store + `"password": "https://hush.example"}`:                                            "#   MY_DB_PASSWORD: the password of My db\n",
		store + `"password": "hush", "timezone": env("MY_DB_PASSWORD")}`:                         `env("MY_DB_PASSWORD_2")`,
		`"mongodb", {"uri": "mongodb://u:hush@a:1,b:2/views"}`:                                   "#   MY_DB_URI: the uri of My db, at mongodb://a:1,b:2\n",
		`"mongodb", {"uri": "mongodb://hush:1/hush@a/views"}`:                                    `env("MY_DB_URI")`,
		`"mongodb", {"uri": "mongodb://a/v?tlsCertificateKeyFilePassword=hush"}`:                 `env("MY_DB_URI")`,
		`"mongodb", {"uri": "mongodb://a/v?replicaSet=rs0", "password": "hush"}`:                 `"uri": "mongodb://a/v?replicaSet=rs0"`,
		`"rest", {"url": "https://desk.example/v2?k=hush", "streams": {}}`:                       `env("MY_DB_URL")`,
		`"rest", {"url": "https://desk.example/hush0123456789/x", "streams": {}}`:                `env("MY_DB_URL")`,
		desk + `"headers": {"X-Id": "hush", "Accept": "text/json"}, "streams": {}}`:              `{"X-Id": env("MY_DB_HEADERS_X_ID"), "Accept": "text/json"}`,
		desk + `"params": {"k": ["hush", "hush"], "size": 50}, "streams": {}}`:                   `env("MY_DB_PARAMS_K_1")`,
		desk + `"streams": {"authors": {"params": {"state": "open", "key": "hush"}}}}`:           `"state": "open"`,
		desk + `"streams": {"params": {"records": "the_records", "params": {"k": "hushhush"}}}}`: `"records": "the_records"`,
		desk + `"streams": {"s": {"path": "s?k=hush", "replication_key": "at"}}}`:                `"replication_key": "at"`,
		`"singer", {"command": ["tap-x", "--token", "hush", "--api-key=hush", "-v"]}`:            `"-v"`,
		`"singer", {"command": ["tap-x", "pg://u:hush@h/d"]}`:                                    `["tap-x", env("MY_DB_COMMAND_1")]`,
		`"singer", {"command": ["x"], "config": {"a": {"b": "hush"}, "n": 1.5}}`:                 `{"a": {"b": env("MY_DB_CONFIG_A_B")}, "n": 1.5}`,
		`"singer", {"command": ["x"], "config": {"user": "hush", "pin": 4242}}`:                  "script:\n#   MY_DB_CONFIG: the config of My db, as JSON\n\n",
	} {
		t.Setenv("MY_DB_PASSWORD", "UTC")
		s := newShell(t)
		kind, settings, _ := strings.Cut(options, ", ")
		s.eval(fmt.Sprintf(`DataSource(%s, "My db", %s).save(); flow = Flow("f").read_from("My db.t")`, kind, settings))
		script := s.export(s.flow())
		if all := fmt.Sprint(script); strings.Contains(all, "hush") || strings.Contains(all, "4242") || !strings.Contains(script.Text, want) {
			t.Errorf("%s\nwas exported as\n%s\nwant: %s", options, script.Text, want)
		}
		for _, secret := range script.Secrets {
			t.Setenv(secret.Variable, "{}")
		}
		newShell(t).eval(script.Text)
	}
}

func TestSettingsThatAreNoSecretsComeBackAsTheyWere(t *testing.T) {
	built, rebuilt := newShell(t), newShell(t)
	built.eval(`DataSource("csv", "Files", {"path": "sheets", "escape_formulas": "TRUE", "header_line": 2, "delimiter": "\t", "date_format": "", "null_values": [],
		"types": {"password": "text"}, "tables": {"t": {"odd": [None, False, -3, 1e100, 0.5, Decimal("1.50"), 100000000000000000000000, {}]}}}, type="source")`)
	built.eval(`.type("target").save(); flow = Flow("f").read_from("Files.t")`)
	script := built.export(built.flow())
	rebuilt.eval(script.Text)
	want, _ := built.home.DataSource("Files")
	got, err := rebuilt.home.DataSource("Files")
	got.ID = want.ID
	if err != nil || len(script.Secrets) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("%s\ngives %+v, %v\nwant %+v", script.Text, got, err, want)
	}
}
