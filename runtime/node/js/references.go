package js

import (
	"fmt"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/node/js/internal/helpers"
	"tap/runtime/node/js/internal/source"
)

// ComputesNames reports whether a body or an expression may reach fields whose
// names are not in its text.
func ComputesNames(text string) bool {
	code, err := source.Body(text)
	if err != nil {
		code, err = source.Expression(text)
	}
	return err != nil || code.ComputesNames
}

// checkReferences checks the helpers that code uses, and the fields that it
// reads as record.name.
func checkReferences(code *source.Code, in node.Layout, enhanced bool, findings *connectors.Findings) {
	seen := map[string]bool{}
	for _, member := range code.Members {
		if member.Use == source.Assign {
			seen[member.Name] = true
		}
	}
	for _, member := range code.Members {
		if err := helpers.Check(code.Usage, member, enhanced); err != nil {
			findings.Refuse(fmt.Errorf("line %d: %w", member.Line, err))
		}
		if member.Owner == "record" && member.Use == source.Read && !code.Binds["record"] && !seen[member.Name] {
			seen[member.Name] = true
			in.Require(member.Name, findings)
		}
	}
}
