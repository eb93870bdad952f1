package flowdsl_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"text/template"

	"tap/flowdsl"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

var update = flag.Bool("update", false, "rewrite docs/reference/dsl.md")

const referencePath = "../docs/reference/dsl.md"

func TestTheReferenceIsUpToDate(t *testing.T) {
	page := template.Must(template.New("dsl.md.tmpl").Funcs(template.FuncMap{
		"code":    func(names []string) string { return "`" + strings.Join(names, "`, `") + "`" },
		"modules": dialect.Modules,
		"members": func(module string) []string { return stdlib.Builtins()[module].(*stdlib.Module).AttrNames() },
		"topics": func(receiver string) (topics []flowdsl.Topic) {
			for _, topic := range flowdsl.Topics() {
				if topic.Receiver == receiver {
					topics = append(topics, topic)
				}
			}
			return topics
		},
	}).ParseFiles("testdata/dsl.md.tmpl"))
	var want strings.Builder
	if err := page.Execute(&want, nil); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(referencePath, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != want.String() {
		t.Errorf("%s is stale (%v); run go test ./flowdsl -run Reference -update", referencePath, err)
	}
}

// Each example gets the variables that examples assume, and a flow that it has built on must save.
func TestEveryDeclaredExampleRuns(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	t.Chdir(s.dir)
	for i, topic := range flowdsl.Topics() {
		if topic.Summary == "" || !strings.Contains(topic.Example, topic.Name+"(") {
			t.Errorf("%s lacks a summary, or an example that calls it", topic.Name)
		}
		s.eval(fmt.Sprintf(`flow = Flow("example%d").read_from(Shop.orders); source = Source(Shop.orders); sink = Sink(Views.t)`, i))
		if _, err := s.control.Home().Flow("orders"); err != nil {
			s.eval(`Flow("orders").read_from(Shop.orders).write_to(Views.orders).save()`)
		}
		s.eval(topic.Example)
		if len(s.Built("flow").Steps) > 1 {
			s.eval(fmt.Sprintf(`flow.write_to(Views.example%d).save()`, i))
		}
	}
}
