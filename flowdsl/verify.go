package flowdsl

import (
	"go.starlark.net/starlark"

	"tap/runtime/control"
)

func verifyMethods() []declaration {
	return []declaration{{
		name: "verify", summary: "Compares the flow's targets with a fresh run, prints the rows that differ, and gives True if every row was judged and none differs.",
		params: []param{
			optional("repair", starlark.False, "Have the flow reload the tables behind the differences, and check again"),
			optional("ignore", starlark.None, "A field of the target to leave out, or a list of them"),
			optional("delete_extra", starlark.False, "Let a repair delete extra rows from a shared table without asking"),
		},
		example: `get_flow("orders").verify()`,
		run:     verifyFlow,
	}}
}

func verifyFlow(c *call) starlark.Value {
	s, deleteExtra := c.session, c.flag("delete_extra")
	options := control.VerifyOptions{
		Repair: c.flag("repair"), Ignore: c.optionalWords("ignore"),
		Progress: s.options.Stderr,
		Confirm:  func(question string) (bool, error) { return deleteExtra || s.confirmDeletion(question), nil },
	}
	if deleteExtra && !options.Repair {
		c.fail("delete_extra needs repair=True")
	}
	if c.err != nil {
		return nil
	}
	report, err := s.control.Verify(c.ctx(), c.receiver.(*flow).name, options)
	c.report(err, report.String())
	return starlark.Bool(report.Err() == nil)
}

func (s *Session) confirmDeletion(question string) bool {
	if s.options.Interactive && s.options.Confirm != nil {
		return s.options.Confirm(question)
	}
	s.warn([]string{"the extra rows of a shared table are left, as nobody can confirm; pass delete_extra=True to delete them"})
	return false
}
