package repl

// exploringCommands look at data and at flows, and change nothing.
func exploringCommands() []command {
	return []command{
		{name: "peek", operand: operandTable, run: (*Shell).peek,
			flags:   []flag{{name: "-n", value: "N", fallback: "5", help: "How many rows to show"}, asJSON},
			summary: "Show a table's first rows; a large count is an estimate", example: "peek Shop.orders -n 3"},
	}
}
