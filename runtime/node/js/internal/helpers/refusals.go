package helpers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/node/js/internal/bridge"
	"tap/runtime/node/js/internal/source"
)

const (
	getExecutor = "getScriptExecutor"
	// executor stands for the result of getExecutor, where an owner is named.
	executor = "ScriptExecutor"
)

// writes reports whether a member of one of TapData's helpers can change something outside.
func writes(owner, name string) bool {
	switch owner {
	case "rest":
		return slices.Contains([]string{"post", "put", "patch", "delete"}, name)
	case "mongo":
		return slices.Contains([]string{"insert", "update", "delete"}, name)
	case executor:
		return name == "execute" || name == "call"
	default:
		return false
	}
}

// refusal says why a helper's member, or with no name the whole helper, cannot be used.
func refusal(owner, name string, enhanced bool) error {
	full := strings.TrimSuffix(owner+"."+name, ".")
	switch {
	case writes(owner, name):
		return connectors.WithRemedy(fmt.Errorf("%s is refused: it can write, and a replay after a restart would write again", full),
			"send the rows to a target with write_to; a script may only read, with rest.get or executeQuery")
	case !enhanced && (owner == "rest" || owner == "ScriptExecutorsManager"):
		return connectors.WithRemedy(fmt.Errorf("%s reads from outside the flow, which only an enhanced script may do", full),
			"use js(code, enhanced=True)")
	case owner == "mongo":
		return connectors.WithRemedy(fmt.Errorf("%s is not available", full), "read a collection with lookup")
	case slices.Contains([]string{"networkUtil", "HanLPUtil", "split_chinese"}, owner):
		return fmt.Errorf("%s is not available", full)
	default:
		return nil
	}
}

// Check says why one use of a helper would fail. It passes whatever is not a helper.
func Check(usage source.Usage, member source.Member, enhanced bool) error {
	owner := member.Owner
	switch {
	case member.ResultOf == getExecutor || usage.Results[owner] == getExecutor:
		return refusal(executor, member.Name, enhanced)
	case owner == "" || usage.Binds[owner] || member.Use == source.Assign:
		return nil
	case (owner == "source" || owner == "target") && member.Use == source.Call:
		return cmp.Or(refusal(executor, member.Name, enhanced), connectors.WithRemedy(fmt.Errorf("%s is not defined", owner),
			`name the data source: var %s = ScriptExecutorsManager.getScriptExecutor("NAME")`, owner))
	}
	if err := refusal(owner, member.Name, enhanced); err != nil {
		return err
	}
	return checkExists(owner, member.Name)
}

func checkExists(owner, name string) error {
	if owner == "record" || name == "" {
		return nil
	}
	set := Set{Bridge: bridge.New(goja.New()), Enhanced: true}
	helper, _ := set.Make(owner).(*goja.Object)
	if helper == nil || helper.Get(name) != nil {
		return nil
	}
	return fmt.Errorf("%s has no function %q%s", owner, name, spell.Hint(name, slices.Sorted(slices.Values(helper.Keys()))))
}

// withRefusals gives object the refused members of owner, for the uses that Check
// cannot see. Calling one stops the script.
func (s *Set) withRefusals(owner string, object *goja.Object) *goja.Object {
	for _, name := range []string{"get", "getData", getExecutor, "post", "put", "patch", "delete", "insert", "update", "execute", "call"} {
		if err := refusal(owner, name, s.Enhanced); err != nil {
			s.Bridge.DefineMethod(object, name, func(goja.FunctionCall) goja.Value {
				s.Row.Stop(err)
				return goja.Undefined()
			})
		}
	}
	return object
}
