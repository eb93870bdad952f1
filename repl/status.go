package repl

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"tap/internal/rowtext"
	"tap/runtime/control"
)

func statusCommand() command {
	return command{name: "status", aliases: []string{"stats"}, operand: operandFlow, flags: []flag{asJSON}, run: (*Shell).status,
		summary: "Give a flow's status, rate, row count and delay, and the WAL that it holds back", example: "status orders"}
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
	retained := s.control.Retained(ctx, status.ID)
	return s.report(args, struct {
		control.Status
		Retained []control.Retained `json:"retained,omitempty"`
	}{status, retained}, formatStatus(status)+formatRetained(retained))
}

func formatRetained(all []control.Retained) (text string) {
	for _, retained := range all {
		cause, _, _ := strings.Cut(strings.TrimPrefix(retained.Error, retained.DataSource+": "), "\n")
		size := "unknown, " + rowtext.PrintableLines(cause)
		if retained.Bytes != nil {
			size = humanize.IBytes(uint64(*retained.Bytes))
		}
		text += fmt.Sprintf("\nWAL held back in %s: %s", retained.DataSource, size)
	}
	return text
}

func formatSchedule(schedule control.Schedule) string {
	const unattended = "no tap serve is running to start its passes"
	switch {
	case schedule.Suspended && schedule.Unattended:
		return schedule.Cron + ", suspended until the next start, and " + unattended
	case schedule.Suspended:
		return schedule.Cron + ", suspended until the next start"
	case schedule.Unattended:
		return schedule.Cron + ", but " + unattended
	}
	return fmt.Sprintf("%s, next run: %s UTC", schedule.Cron, schedule.NextRun.UTC().Format(time.DateTime))
}

func formatStatus(status control.Status) string {
	text := status.Summary()
	if status.PID != 0 {
		text += fmt.Sprintf("\nphase: %s, pid: %d", status.Phase, status.PID)
	}
	if status.Workers != nil {
		text += fmt.Sprintf("\nphase: %s, workers: %s", status.Phase, rowtext.Printable(formatWorkers(status.Workers)))
	}
	if status.Schedule != nil {
		text += "\nschedule: " + rowtext.Printable(formatSchedule(*status.Schedule))
	}
	if status.Retries > 0 {
		text += fmt.Sprintf("\nretries: %d", status.Retries)
	}
	if status.SetAside > 0 {
		text += fmt.Sprintf("\nrows set aside: %d", status.SetAside)
	}
	if status.LeftOut != nil {
		text += "\nleft out until they have a primary key: " + rowtext.Printable(strings.Join(status.LeftOut, ", "))
	}
	if status.Error != "" {
		text += "\nerror: " + rowtext.PrintableLines(status.Error)
	}
	return text
}
