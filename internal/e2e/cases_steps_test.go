package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/internal/expect"
	"tap/internal/poll"
)

func (c *caseRun) play(steps []txtar.File) {
	if !hasStep(steps, "values", "expect", "holds", "same", "error", "stopped") {
		c.t.Fatal("the case checks nothing")
	}
	if hasStep(steps, "purge") && !hasStep(steps, "own mysql") || hasStep(steps, "admin") && !hasStep(steps, "own mongodb") {
		c.t.Fatal("purge and admin would disturb a shared server; begin the case with an own step")
	}
	for i, step := range steps {
		c.t.Logf("step %d: %s", i+1, step.Name)
		verb, argument, _ := strings.Cut(step.Name, " ")
		if verb == "tap" {
			c.tap(string(step.Data), i+1 < len(steps) && steps[i+1].Name == "error")
		} else {
			c.step(verb, argument, string(step.Data))
		}
	}
}

func (c *caseRun) step(verb, argument, body string) {
	switch verb {
	case "own":
		if argument != "mysql" && argument != "mongodb" {
			c.t.Fatalf("no server is called %q", argument)
		}
	case "mysql":
		c.shop.exec(body)
	case "mongodb":
		c.runCommands(c.docs.mongo, body)
	case "target":
		c.runCommands(c.views.mongo, body)
	case "admin":
		c.runCommands(c.views.mongo.Client().Database("admin"), strings.ReplaceAll(body, "VIEWS", c.views.mongo.Name()))
	case "purge":
		c.purge()
	case "kill":
		c.shell.kill("f")
	case "error", "warning":
		c.expectPhrases(c.stderr, body)
	case "stopped":
		c.expectStop(body)
	case "values":
		c.checkValues(argument, body)
	case "expect":
		c.tap("wait f", false)
		c.compare(c.documents(c.views, argument), c.canonical(body))
	case "holds":
		c.compare(c.documents(c.views, argument), c.canonical(body))
	case "await":
		want := c.canonical(body)
		poll.Until(c.t, fmt.Sprint(argument, " to give ", want), func() bool { return slices.Equal(c.documents(c.views, argument), want) })
	case "same":
		c.tap("wait f", false)
		c.compare(c.documents(c.views, argument), c.documents(c.docs, argument))
	default:
		c.t.Fatalf("no step is called %q", verb)
	}
}

func (c *caseRun) tap(text string, wantFailure bool) {
	var err error
	_, c.stderr, err = c.shell.try("-e", c.declarations+text)
	c.declarations = ""
	if (err != nil) != wantFailure {
		c.t.Fatalf("%s\ngave %v: %s", text, err, c.stderr)
	}
}

func (c *caseRun) expectPhrases(message, phrases string) {
	if strings.TrimSpace(phrases) == "" {
		c.t.Fatal("the step lists no phrase")
	}
	for phrase := range strings.Lines(phrases) {
		phrase = strings.TrimSpace(phrase)
		if !strings.Contains(message, phrase) {
			c.t.Fatalf("%q is not in: %s", phrase, message)
		}
	}
}

func (c *caseRun) expectStop(phrases string) {
	c.tap("wait f", true)
	var status flowStatus
	poll.Until(c.t, "the flow to show as an error", func() bool {
		status = c.shell.status("f")
		return status.Status == "error"
	})
	c.expectPhrases(status.Error, phrases)
}

// parse reads a series of documents in Extended JSON.
func (c *caseRun) parse(text string) (documents []bson.D) {
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var one json.RawMessage
		var document bson.D
		expect.NoError(c.t, decoder.Decode(&one))
		expect.NoError(c.t, bson.UnmarshalExtJSON(one, false, &document))
		documents = append(documents, document)
	}
	return documents
}

func (c *caseRun) runCommands(db *mongo.Database, commands string) {
	for _, command := range c.parse(commands) {
		expect.NoError(c.t, db.RunCommand(c.t.Context(), command).Err())
	}
}

// purge removes all but the newest binary log, once no reader is in them.
func (c *caseRun) purge() {
	poll.Until(c.t, "the old binary logs to be purged", func() bool {
		c.shop.exec("CREATE TABLE wakes_readers (id INT); DROP TABLE wakes_readers")
		files := c.shop.query("SHOW BINARY LOGS")
		c.shop.exec(fmt.Sprintf("PURGE BINARY LOGS TO '%s'", files[len(files)-1]["Log_name"]))
		return len(files) == 1
	})
}

// documents reads a collection, through the pipeline that may follow its name.
func (c *caseRun) documents(d *database, nameAndPipeline string) []string {
	name, pipeline, _ := strings.Cut(nameAndPipeline, " ")
	cursor, err := d.mongo.Collection(name).Aggregate(c.t.Context(), append([]bson.D{}, c.parse(pipeline)...))
	expect.NoError(c.t, err)
	var documents []bson.D
	expect.NoError(c.t, cursor.All(c.t.Context(), &documents))
	return c.spell(documents)
}

func (c *caseRun) canonical(text string) []string { return c.spell(c.parse(text)) }

// spell gives sorted, canonical Extended JSON, which shows every type and the order of fields.
func (c *caseRun) spell(documents []bson.D) (texts []string) {
	for _, document := range documents {
		text, err := bson.MarshalExtJSON(document, true, false)
		expect.NoError(c.t, err)
		texts = append(texts, string(text))
	}
	slices.Sort(texts)
	return texts
}

func (c *caseRun) compare(got, want []string) {
	if !slices.Equal(got, want) {
		c.t.Fatalf("got:\n%.4000s\nwant:\n%.4000s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// checkValues sends each line's value through the load, an insert and an update.
func (c *caseRun) checkValues(settings, lines string) {
	settings = cmp.Or(settings, "DO 0")
	var columns, assignments, fields string
	for i, line := range strings.Split(strings.TrimSpace(lines), "\n") {
		parts := strings.Split(line, " | ")
		if len(parts) != 3 {
			c.t.Fatalf("want TYPE | LITERAL | JSON, and got %s", line)
		}
		columns += fmt.Sprintf(", c%d %s", i+1, parts[0])
		assignments += fmt.Sprintf(", c%d = %s", i+1, parts[1])
		fields += fmt.Sprintf(`, "c%d": %s`, i+1, parts[2])
	}
	c.shop.exec(fmt.Sprintf("%s; CREATE TABLE t (id INT PRIMARY KEY%s); INSERT INTO t SET id = 1%s", settings, columns, assignments))
	c.tap(`Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`, false)
	c.shop.exec(fmt.Sprintf("%s; INSERT INTO t SET id = 2%s; INSERT INTO t SET id = 3; UPDATE t SET id = 3%[2]s WHERE id = 3", settings, assignments))
	var want string
	for id := 1; id <= 3; id++ {
		want += fmt.Sprintf(`{"_id": %d, "id": %[1]d%s}`, id, fields)
	}
	c.step("expect", "t", want)
}
