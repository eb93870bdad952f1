package export_test

import (
	"fmt"
	"strings"
	"testing"

	"tap/flowdsl/export"
)

const (
	store = `"mysql", "Store", {"host": "h", "database": "d", "username": "u", `
	desk  = `"rest", "Desk", {"streams": {}, `
	api   = desk + `"url": "https://desk.example/v2", `
)

func exportWith(t *testing.T, dataSource, calls string) (*shell, export.Script) {
	s := newShop(t)
	s.eval(fmt.Sprintf("DataSource(%s).save()\nflow = Flow('f').%s", dataSource, calls))
	return s, s.export(s.flow())
}

func TestASecretInAFlowsCodeIsReadFromAVariable(t *testing.T) {
	const read, js = `read_from("Shop.orders").`, `read_from("Shop.orders").js(r"""record.code = %s; return record""")`
	for _, c := range []struct{ dataSource, calls, variable, value string }{
		{store + `"password": "hush"}`, `read_from("Store.t", query="select aes_decrypt(a, 'hush') from t")`, "STORE_PASSWORD_IN_CODE", "hush"},
		{store + `"password": "hush"}`, `read_from("Shop.orders", filter="code <> 'hush'")`, "STORE_PASSWORD_IN_CODE", "hush"},
		{store + `"password": "hush"}`, read + `rowFilter("record.code != 'hush'")`, "STORE_PASSWORD_IN_CODE", "hush"},
		{store + `"password": "hush"}`, read + `add_field("a", "String", "'hush'")`, "STORE_PASSWORD_IN_CODE", "hush"},
		{store + `"password": "hush"}`, read + `add_fields([["a", "String", "'hush'"], ["b", "String", "'hush'"]])`, "STORE_PASSWORD_IN_CODE", "hush"},
		{store + `"password": "hush"}`, read + `lookup("Shop.orders", [["id", "id"]], "o", filter="code = 'hush'")`, "STORE_PASSWORD_IN_CODE", "hush"},
		{store + `"password": 'hush"1'}`, read + `py("P = 'hush' + chr(34) + '1'\nlambda r: r | {'p': P}")`, "STORE_PASSWORD_IN_CODE", `hush\"1`},
		{store + `"password": "hush'1"}`, read + `filter("code <> 'hush''1'")`, "STORE_PASSWORD_IN_CODE", "hush''1"},
		{store + `"password": env("HELD")}`, fmt.Sprintf(js, `"hush-held"`), "HELD", "hush-held"},
		{`"mongodb", "M", {"uri": "mongodb://u:hush%40@a:1,b:2/v"}`, fmt.Sprintf(js, `"hush@"`), "M_URI_IN_CODE", "hush@"},
		{api + `"headers": {"Authorization": "Bearer hush-token"}}`, fmt.Sprintf(js, `"?t=hush-token0"`), "DESK_HEADERS_AUTHORIZATION", "hush-token"},
		{api + `"headers": {"Authorization": "Basic dTpodXNo"}}`, fmt.Sprintf(js, `"hush"`), "DESK_HEADERS_AUTHORIZATION_IN_CODE", "hush"},
		{api + `"params": {"key": "hush/+"}}`, fmt.Sprintf(js, `"?key=hush%2F%2B"`), "DESK_PARAMS_KEY", "hush%2F%2B"},
		{desk + `"url": "https://desk.example/v2?api_key=hush"}`, fmt.Sprintf(js, `"hush"`), "DESK_URL_IN_CODE", "hush"},
		{desk + `"url": "https://desk.example/hush0123456789/x"}`, fmt.Sprintf(js, `"hush0123456789"`), "DESK_URL", "hush0123456789"},
		{`"singer", "S", {"command": ["x", "--token", "hush"]}`, fmt.Sprintf(js, `"hush"`), "S_COMMAND_2_IN_CODE", "hush"},
		{`"singer", "S", {"command": ["x"], "config": env("HELD_JSON")}`, fmt.Sprintf(js, `"hush"`), "S_CONFIG_IN_CODE", "hush"},
		{`"singer", "S", {"command": ["x"], "config": {"pin": 4242}}`, fmt.Sprintf(js, `4242`), "S_CONFIG_PIN_IN_CODE", "4242"},
		{store + `"password": "hush"}`, fmt.Sprintf(js, `"mysql://u:hush@h/d?p=hush" + "user=u password=hush" + "Bearer hush" + "{\"p\": \"hush\"}"`), "STORE_PASSWORD_IN_CODE", "hush"},
		{store + `"password": "hush42"}`, fmt.Sprintf(js, `1 /* try hush42 */`), "STORE_PASSWORD_IN_CODE", "hush42"},
		{store + `"password": "hush-hush"}`, `read_from("Store.t", query="select aes_decrypt(a, 'hush-hush') from t")`, "STORE_PASSWORD", "hush-hush"},
	} {
		t.Setenv("HELD", "hush-held")
		t.Setenv("HELD_JSON", `{"token": "hush"}`)
		built, script := exportWith(t, c.dataSource, c.calls)
		if all := fmt.Sprint(script); strings.Contains(all, "hush") || strings.Contains(script.Text, "= 4242") ||
			len(script.Secrets) == 0 || script.Secrets[len(script.Secrets)-1].Variable != c.variable {
			t.Errorf("%s, with %s\nwas exported as\n%v", c.calls, c.dataSource, script)
			continue
		}
		for _, secret := range script.Secrets {
			t.Setenv(secret.Variable, "another password")
		}
		t.Setenv(c.variable, c.value)
		rebuilt := newShell(t)
		rebuilt.eval(script.Text)
		if stored(rebuilt) != stored(built) {
			t.Errorf("%s\nbuilds\n%s\nand not\n%s", script.Text, stored(rebuilt), stored(built))
		}
	}
}

func TestAScriptNamesTheVariableThatItsCodeLacks(t *testing.T) {
	_, script := exportWith(t, store+`"password": "hush"}`, `read_from("Shop.orders").filter("code = 'hush'")`)
	if err := newShell(t).session.Eval(t.Context(), "in", 1, script.Text); !strings.Contains(fmt.Sprint(err), "set STORE_PASSWORD_IN_CODE") {
		t.Errorf("%s\ngave %v", script.Text, err)
	}
}

func TestCodeThatOnlyResemblesASecretStays(t *testing.T) {
	const code = `record.rooted = record.role == 'admin' && record.version == 2 && record.db == 'warehouse'; return record`
	for _, dataSource := range []string{
		store + `"password": "root"}`,
		api + `"headers": {"X-Version": "2"}}`,
		`"mongodb", "M", {"uri": "mongodb://admin:hush@a/warehouse?authSource=admin"}`,
	} {
		if _, script := exportWith(t, dataSource, fmt.Sprintf(`read_from("Shop.orders").js(%q)`, code)); !strings.Contains(script.Text, code) {
			t.Errorf("with %s, the script is\n%s", dataSource, script.Text)
		}
	}
}

func TestAnotherPasswordDoesNotChangeWhatAFlowDoes(t *testing.T) {
	const calls = `read_from("Store.t", query="select id, password from shop.t where id>1").filter("id <> 1")` +
		`.js("delete record.password; record.n = record['id'] + 1; return record").py(lambda r: r | {"n": r.get("id", 1)})`
	for _, password := range []string{"shop", "id", "1", "password", "record", "+"} {
		built, script := exportWith(t, store+fmt.Sprintf(`"password": %q}`, password), calls)
		t.Setenv("STORE_PASSWORD", "another password")
		rebuilt := newShell(t)
		rebuilt.eval(script.Text)
		if stored(rebuilt) != stored(built) {
			t.Errorf("with the password %s, the script is\n%s", password, script.Text)
		}
	}
}
