// Package migrate brings a flow's state from an earlier format to the current
// one, so that no other package knows more than one. Each step can be repeated
// after a crash, and the store's format moves on only when all are done.
package migrate

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"tap/connectors"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// batchEntries is the most entries that one transaction rewrites.
const batchEntries = 5_000

var inputsSpace = state.Named("inputs")

// State does nothing to a store that is current. It needs the flow's plan, which says how each lookup is stored.
func State(store *state.Store, built *plan.Plan) error {
	if store.Format() == state.CurrentFormat {
		return nil
	}
	if store.Format() == 1 {
		if err := fromFormat1(store, built); err != nil {
			return fmt.Errorf("upgrade the flow's state: %w", err)
		}
	}
	// Format 3 only adds a shorter form of a lookup's rows.
	return store.MarkCurrent()
}

// fromFormat1 knows that format 1 has one cursor for a table's load, and index
// entries that format 2 leaves out because they follow from a row's own key.
func fromFormat1(store *state.Store, built *plan.Plan) error {
	planned := map[string]bool{}
	for _, in := range built.Inputs() {
		planned[in.ID] = true
	}
	err := rewrite(store, inputsSpace, func(txn *state.Txn, id string, entry []byte) {
		var input map[string]json.RawMessage
		if err := json.Unmarshal(entry, &input); err != nil {
			txn.Fail(err)
			return
		}
		cursorToRanges(input)
		if !planned[id] {
			// This commits with the loss of its state, as the session may fail before it notes the lapse.
			input["lapsed"] = json.RawMessage("true")
			clearJoins(txn, id)
		}
		state.Save(txn, inputsSpace, id, input)
	})
	for _, route := range built.Routes {
		for _, stage := range route.Stages {
			if err == nil && stage.Lookups != nil {
				err = thinJoin(store, stage)
			}
		}
	}
	return err
}

// rewrite visits every entry of a space, in transactions of bounded size.
func rewrite(store *state.Store, space state.Space, visit func(txn *state.Txn, id string, entry []byte)) (err error) {
	for pages := new(state.Pager); pages.More() && err == nil; {
		err = store.Update(func(txn *state.Txn) error {
			for id, entry := range pages.Next(txn, space, batchEntries) {
				visit(txn, id, entry)
			}
			return nil
		})
	}
	return err
}

func cursorToRanges(input map[string]json.RawMessage) {
	var snapshot map[string]json.RawMessage
	if json.Unmarshal(input["refresh"], &snapshot) != nil || snapshot["cursor"] == nil {
		return
	}
	snapshot["ranges"] = fmt.Appendf(nil, `[{"after":%s}]`, snapshot["cursor"])
	delete(snapshot, "cursor")
	input["refresh"], _ = json.Marshal(snapshot) // it has just been decoded
}

var lookupID = regexp.MustCompile(`^(.*) lookup (\d+)$`)

// clearJoins forgets the joins of a lookup that is not in the plan. Its tables are loaded again if it comes back.
func clearJoins(txn *state.Txn, inputID string) {
	match := lookupID.FindStringSubmatch(inputID)
	if match == nil {
		return
	}
	lookup, _ := strconv.Atoi(match[2])
	for join := range lookup + 1 {
		name := fmt.Sprintf("%s/join %d", match[1], join)
		txn.Clear(state.Named(name + "/roots"))
		txn.Clear(state.Named(name + "/users"))
		for child := range lookup - join + 1 {
			rows, joinKeys := childSpaces(name, child)
			txn.Clear(rows)
			txn.Clear(joinKeys)
		}
	}
}

func childSpaces(join string, child int) (rows, joinKeys state.Space) {
	return state.Named(fmt.Sprintf("%s/%d/rows", join, child)), state.Named(fmt.Sprintf("%s/%d/join keys", join, child))
}

// thinJoin drops the uses whose join key is their root's ID, and stores each child whose ID starts with its join key under that ID alone.
func thinJoin(store *state.Store, join plan.Stage) error {
	users := state.Named(join.State + "/users")
	err := rewrite(store, state.Named(join.State+"/roots"), func(txn *state.Txn, id string, _ []byte) {
		for child := range join.Lookups {
			txn.Delete(users, string([]byte{byte(child >> 8), byte(child)})+id, id)
		}
	})
	for child, lookup := range join.Lookups {
		if err != nil || !lookup.IsByKeyStart() {
			continue
		}
		rows, joinKeys := childSpaces(join.State, child)
		err = rewrite(store, joinKeys, func(txn *state.Txn, id string, entry []byte) {
			joinKey := string(entry)
			if row, found := txn.GetValues(rows, joinKey, id, connectors.KindObject); found {
				txn.Delete(rows, joinKey, id)
				txn.Set(rows, "", id, state.Pack(row[0], connectors.Int(int64(len(joinKey)))))
			}
			txn.Delete(joinKeys, "", id)
		})
	}
	return err
}
