package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// What a Temporal service takes by default. It terminates a workflow that passes either.
const (
	// temporalLimit is for one payload or memo.
	temporalLimit = 2 << 20
	// taskLimit is for all that one workflow task sends, with room for what surrounds the payloads.
	taskLimit = 7 << 19
)

// The limits that keep a flow's record under temporalLimit. Each is for all groups together.
const (
	maxSetAside        = 1_000
	maxDefinitionBytes = 256 << 10
	maxLedgerBytes     = 384 << 10
	maxCheckpointBytes = 640 << 10
)

// roomyGroups is how many leases of the largest size leave room in a [runningHistory].
const roomyGroups = 8

// perLease lowers the limit of something that every lease carries, where a flow has many groups.
func perLease(limit, groups int) int { return limit * roomyGroups / max(groups, roomyGroups) }

func remedyForSize(groups int) string {
	if groups > roomyGroups {
		return "split it into fewer groups, or divide its tables among several flows"
	}
	return "divide its tables among several flows"
}

// checkDefinition reports every reason why a flow cannot run on a cluster. It makes no connection.
func checkDefinition(h *home.Home, definition control.Definition) error {
	findings := checkFlow(definition)
	for _, source := range definition.DataSources {
		driver, err := h.Driver(source.Driver)
		findings.Refuse(err)
		if err == nil {
			findings.Add(source.Name, checkDataSource(source, driver))
		}
	}
	return findings.Err()
}

func checkFlow(flow control.Definition) (findings connectors.Findings) {
	refuse := func(found bool, cause, remedy string) {
		if found {
			findings.Refuse(connectors.WithRemedy(errors.New(cause), "%s", remedy))
		}
	}
	stored, err := json.Marshal(flow)
	findings.Refuse(err)
	limit := perLease(maxDefinitionBytes, flow.Groups)
	refuse(len(stored) > limit, fmt.Sprintf("the flow's definition takes %d kB, and a cluster allows %d kB", len(stored)>>10, limit>>10), remedyForSize(flow.Groups))
	refuse(flow.SkipErrors > maxSetAside, fmt.Sprintf("a flow on a cluster can set aside at most %d rows", maxSetAside), "lower skip_error_event_by_limit")
	refuse(flow.SkipErrors > 0 && flow.Groups > 1, "the groups of a split flow cannot share one limit of rows set aside", "leave out split() or skip_error_event_by_limit()")
	keepsJournal := slices.ContainsFunc(flow.Steps, func(step graph.Step) bool { return step.Write != nil && step.Write.Mode != graph.ModeCurrent })
	refuse(keepsJournal, `a new worker repeats the last changes, which mode="history" and mode="changes" would record twice`, "run the flow on one machine")

	// The engine finds the other flows that have operator state, once it has planned them.
	const reloads = "a flow with lookups reloads its target on a new worker"
	shares := slices.ContainsFunc(flow.Steps, func(step graph.Step) bool { return step.Write != nil && step.Write.Shared })
	refuse(flow.HasLookup() && shares, reloads+", so it must own that table", "leave out shared=True, or run the flow on one machine")
	refuse(flow.HasLookup() && flow.Sync == graph.SyncCDC, reloads+", which only_cdc() rules out", "leave that out, or run the flow on one machine")
	return findings
}

func checkDataSource(source graph.DataSource, driver connectors.Driver) (findings connectors.Findings) {
	for _, option := range driver.Options {
		if option.Type == connectors.OptionPath && option.Required {
			local := fmt.Errorf("a %s data source is files on one machine, which other workers cannot reach", driver.Name)
			findings.Refuse(connectors.WithRemedy(local, "run the flow on that machine, without --temporal"))
		} else if setting := source.Settings[option.Name]; option.Secret && isWrittenOut(setting) && !isBareAddress(setting.Text) {
			written := fmt.Errorf("option %q is written out, and a secret must not enter Temporal", option.Name)
			findings.Refuse(connectors.WithRemedy(written, `save the data source with env("VARIABLE") in its place, and set that variable for every worker; or with file("PATH"), and give each that file`))
		}
	}
	return findings
}

// isWrittenOut reports whether any text or number in a setting is not from a variable or a file.
func isWrittenOut(setting graph.Setting) bool {
	return setting.Text != "" || !slices.Contains([]string{"", "true", "false", "null"}, setting.Literal) ||
		slices.ContainsFunc(setting.List, isWrittenOut) ||
		slices.ContainsFunc(setting.Dict, func(entry graph.Entry) bool { return isWrittenOut(entry.Setting) })
}

// isBareAddress recognises a MongoDB URI with no user, and only options that cannot be secret.
func isBareAddress(text string) bool {
	const options = `(replicaSet|directConnection|readPreference|retryWrites|authSource|appName|tls|w)=[\w.-]*`
	return regexp.MustCompile(`^mongodb(\+srv)?://[\w.:,\[\]-]+(/[\w-]*)?(\?` + options + `(&` + options + `)*)?$`).MatchString(text)
}
