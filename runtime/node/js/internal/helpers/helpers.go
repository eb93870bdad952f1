// Package helpers provides the globals that TapData's scripts expect. Each is
// made when a script first names it.
package helpers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/node"
	"tap/runtime/node/js/internal/bridge"
	"tap/runtime/node/js/internal/source"
)

// Row is the script's run on the present row.
type Row interface {
	// Wait runs a call that blocks, under the row's context and its limit on waiting.
	Wait(blocking func(context.Context) error) error
	// Stop ends the script, once the helper returns, with an error that it cannot catch.
	Stop(cause error)
}

// Set is the helpers of one runtime.
type Set struct {
	Bridge   *bridge.Bridge
	Env      node.Env
	Row      Row
	Enhanced bool
	// ResponseBytes bounds an HTTP response and a query's result.
	ResponseBytes int

	collections *goja.Object
}

// Make makes the helper of that name, or gives nil if there is none.
func (s *Set) Make(name string) goja.Value {
	if refusal(name, "", s.Enhanced) != nil {
		return s.withRefusals(name, s.Bridge.VM.NewObject())
	}
	switch name {
	case "DateUtil":
		return s.object(name, s.dateFunctions())
	case "Decimal":
		return s.newDecimalHelper()
	case "idGen", "UUIDGenerator":
		return s.object(name, functions{"uuid": s.uuid, "objectId": s.objectID, "objectIdStr": s.objectIDText})
	case "uuid":
		return s.wrap(name, s.uuid)
	case "JSONUtil":
		return s.object(name, s.jsonFunctions())
	case "util":
		return s.object(name, functions{"strToBase64": nullForNull(s.toBase64), "base64ToStr": nullForNull(s.fromBase64), "unwind": s.unwind})
	case "MD5":
		return s.wrap(name, nullForNull(s.md5))
	case "MD5Util":
		return s.object(name, functions{"crypt": nullForNull(s.md5)})
	case "HashMap", "LinkedHashMap", "ArrayList", "Collections":
		return s.loadCollections().Get(name)
	case "MapUtil":
		return s.Bridge.Load(mapUtilProgram(), s.wrap("MapUtil.deepCloneMap", s.deepClone))
	case "sleep":
		return s.wrap(name, s.sleep)
	case "log":
		return s.object(name, s.logFunctions())
	case "rest":
		return s.withRefusals(name, s.object(name, functions{"get": s.restGet}))
	case "ScriptExecutorsManager":
		return s.object(name, functions{getExecutor: s.newExecutor})
	default:
		return nil
	}
}

// function is a helper. Its result is a goja.Value, or a Go value that goja converts.
type function func(args arguments) (any, error)

type functions map[string]function

func (s *Set) object(owner string, members functions) *goja.Object {
	object := s.Bridge.VM.NewObject()
	for name, f := range members {
		bridge.Must(object.Set(name, s.wrap(owner+"."+name, f)))
	}
	return object
}

// wrap throws the function's error into the script, behind the helper's name.
func (s *Set) wrap(name string, f function) goja.Value {
	vm := s.Bridge.VM
	return vm.ToValue(func(call goja.FunctionCall) goja.Value {
		result, err := f(arguments{call, s.Bridge})
		if err != nil {
			panic(vm.NewGoError(fmt.Errorf("%s: %w", name, err)))
		}
		return vm.ToValue(result)
	})
}

// arguments reads what a helper was called with.
type arguments struct {
	goja.FunctionCall
	bridge *bridge.Bridge
}

func (a arguments) isAbsent(i int) bool { return bridge.IsNothing(a.Argument(i)) }

// value reads an argument, which must be of one of the kinds, if any are given.
func (a arguments) value(i int, kinds ...connectors.Kind) (connectors.Value, error) {
	v, err := a.bridge.Export(a.Argument(i))
	if err == nil && len(kinds) > 0 && !slices.Contains(kinds, v.Kind()) {
		err = fmt.Errorf("argument %d is %s, and must be of type %s", i+1, v.Kind(), kinds[0])
	}
	return v, err
}

func (a arguments) text(i int) (string, error) {
	v, err := a.value(i, connectors.KindText, connectors.KindTime)
	return v.Text(), err
}

// number reads an argument that must be a number from least to most.
func (a arguments) number(i int, least, most float64) (float64, error) {
	if js := a.Argument(i); goja.IsNumber(js) && js.ToFloat() >= least && js.ToFloat() <= most {
		return js.ToFloat(), nil
	}
	return 0, fmt.Errorf("argument %d must be a number from %.0f to %.0f", i+1, least, most)
}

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
