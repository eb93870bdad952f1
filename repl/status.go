package repl

import (
	"context"
	"fmt"

	"tap/runtime/control"
)

func statusCommand() command {
	return command{name: "status", aliases: []string{"stats"}, operand: operandFlow, flags: []flag{asJSON}, run: (*Shell).status,
		summary: "Give a flow's status, rate, row count and delay", example: "status orders"}
}

func (s *Shell) status(ctx context.Context, args arguments) error {
	name, err := s.flowName(args)
	if err != nil {
		return err
	}
	status, err := s.control.Status(ctx, name)
	if err != nil {
		return err
	}
	return s.report(args, status, formatStatus(status))
}

func formatStatus(status control.Status) string {
	text := status.Summary()
	if status.PID != 0 {
		text += fmt.Sprintf("\nphase: %s, pid: %d", status.Phase, status.PID)
	}
	if status.Workers != nil {
		text += fmt.Sprintf("\nphase: %s, workers: %s", status.Phase, printable(formatWorkers(status.Workers)))
	}
	if status.Retries > 0 {
		text += fmt.Sprintf("\nretries: %d", status.Retries)
	}
	if status.SetAside > 0 {
		text += fmt.Sprintf("\nrows set aside: %d", status.SetAside)
	}
	if status.Error != "" {
		text += "\nerror: " + printableLines(status.Error)
	}
	return text
}
