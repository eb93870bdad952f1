package dialect

import (
	"fmt"
	"slices"
)

// margin is what comes before the first token of a statement.
type margin struct {
	// width leaves out a pasted prompt.
	width    int
	prompted bool
	// afterGap means that a blank line or a comment comes just before.
	afterGap bool
	// afterHeader means that the statement before ends with a colon.
	afterHeader bool
}

// indentError is an error in a statement's margin.
type indentError struct{ error }

func (e indentError) Unwrap() error { return e.error }

// indents turns margins into depths. Blocks follow Python's rule, but the top
// level may move wherever a pasted piece can begin: after a gap or at a prompt.
type indents struct {
	top    margin
	blocks []int
}

func (in *indents) place(m margin) (depth int, problem string) {
	current := in.top.width
	if len(in.blocks) > 0 {
		current = in.blocks[len(in.blocks)-1]
	}
	// The lines under a prompt line up with the text after it.
	topEdge := in.top.width
	if in.top.prompted {
		topEdge += len(prompt + " ")
	}
	switch level := slices.Index(in.blocks, m.width); {
	case m.afterHeader && m.width <= current:
		return 0, "want an indented block after the colon\n  indent the next line by four spaces; a block with nothing to do holds pass"
	case m.afterHeader && len(in.blocks) == maxNesting:
		return 0, fmt.Sprintf("blocks are nested more than %d deep\n  move the inner ones to a function", maxNesting)
	case m.afterHeader:
		in.blocks = append(in.blocks, m.width)
	case level >= 0:
		in.blocks = in.blocks[:level+1]
	case m.prompted || m.width <= topEdge || m.afterGap && len(in.blocks) == 0:
		in.top, in.blocks = m, nil
	case m.width > current:
		return 0, "unexpected indent\n  line it up with the line above, or end that one with a colon"
	default:
		return 0, "this indent matches no outer block\n  line it up with an earlier line of its block"
	}
	return len(in.blocks), ""
}

func widthOf(blanks string) int {
	const tabStop = 8
	width := 0
	for _, r := range blanks {
		width++
		if r == '\t' {
			width += (tabStop - width%tabStop) % tabStop
		}
	}
	return width
}
