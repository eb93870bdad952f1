package tutorial

import (
	"context"
	"slices"
	"strings"
)

// liveStep is the lesson after which the learner's flow is saved.
const liveStep = 3

// lesson is one step of the course.
type lesson struct {
	title, text string
	// lines is one way to do it, for the learner to type.
	lines func(context.Context, *Course) string
	// hint follows a statement that failed.
	hint  verdict
	judge func(context.Context, *Course, Action) (verdict, error)
	// standIn does for a learner who skips what later lessons build on. It may be nil.
	standIn func(context.Context, *Course) error
}

func lessons() []lesson {
	return slices.Concat(buildingLessons(), runningLessons(), []lesson{summingLesson()})
}

func buildingLessons() []lesson {
	return []lesson{
		{
			title: "Look at a table",
			text:  "The data source Shop has six tables, and orders keep coming in. Look at one of them.",
			lines: func(context.Context, *Course) string { return "peek " + ordersTable + " -n 1" },
			hint:  hint("A table is written with its data source, as in %s. To list them:", ordersTable).typing("show tables Shop"),
			judge: judgePeek,
		},
		{
			title: "Shape a flow, and preview it",
			text: "A flow reads a table and passes each row through its nodes. Build one that keeps only the delivered orders. " +
				"A preview shows its rows without saving or writing anything.",
			lines: func(context.Context, *Course) string { return shaping + "\npreview f" },
			hint:  hint("The condition is SQL in double quotes, with single quotes around its text. f.undo() takes the last node off, or begin again:").typing(beginning),
			judge: judgeFilter, standIn: building(shaping),
		},
		{
			title: "Nest other tables in it",
			text: "A lookup embeds the matching rows of another table. Give each order its items as an array, and then " +
				"each item its product, by a path that goes through the items.",
			lines: continuing(shaping, nesting+"\npreview f -n 1"),
			hint: hint("A relation pairs a field of the parent with one of the child, and inside the array that field is items.product_id. " +
				"f.undo() takes the last lookup off, or begin again:").typing(shaping),
			judge: judgeNesting, standIn: building(shaping + "\n" + nesting),
		},
		{
			title: "Make it a live view",
			text: "Give the flow a target and save it, which checks it against both databases. Once started, it loads the tables " +
				"and then follows their changes, in a process of its own.",
			lines: continuing(shaping+"\n"+nesting, writing+".save()\nstart f"),
			hint: hint("A write_to stays in the flow even if the save fails, so repeat only the save, or take it off with f.undo(). " +
				"A flow that has run with other nodes needs save(reset=True). If yours is past mending, tutorial skip builds it afresh."),
			judge: judgeLive, standIn: goLive,
		},
	}
}

func runningLessons() []lesson {
	return []lesson{
		{
			title: "Watch it run",
			text:  "Draw the flow, with the rows that each node has passed on. Then watch its rate and lag as orders come in, and leave with q.",
			lines: naming("show flow FLOW\nmonitor FLOW"),
			hint:  hint("Both commands take the flow's name. To list the names:").typing("show flows"),
			judge: judgeWatching,
		},
		{
			title: "See one change arrive",
			text: "Pause the other customers, and change one row of the shop yourself. The flow rewrites every order that " +
				"embeds that row, however deep it lies. Then look for your change in the view.",
			lines: changingLines,
			hint:  hint("shop update takes a table, the key of a row, and COLUMN=VALUE with no spaces around the =. For more:").typing("h shop"),
			judge: judgeChange,
		},
		{
			title: "Kill it",
			text: "Let the orders come again, and kill the flow's process with no chance to tidy up. Its status says what happened. " +
				"Starting it resumes from its last checkpoint.",
			lines: naming("traffic resume\nkill FLOW\nstatus FLOW\nstart FLOW"),
			hint:  hint("Only a running flow can be killed, and start brings it back."),
			judge: judgeKill,
		},
		{
			title: "Prove that nothing was lost",
			text:  "Work the whole view out afresh from the shop, and compare it row by row with what the flow has written.",
			lines: naming("verify FLOW"),
			hint:  hint("A flow that is not running falls behind the shop, so start it first. If rows still differ, add --repair."),
			judge: judgeVerify,
		},
	}
}

// naming puts the learner's flow in the place of FLOW.
func naming(lines string) func(context.Context, *Course) string {
	return func(_ context.Context, c *Course) string {
		return strings.ReplaceAll(lines, "FLOW", c.shell.Quote(c.flow))
	}
}
