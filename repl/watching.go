package repl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/internal/await"
	"tap/internal/canvas"
	"tap/repl/monitor"
	"tap/repl/terminal"
	"tap/runtime/control"
	"tap/runtime/meter"
	"tap/runtime/progress"
)

func (f *flowCommands) showFlows(ctx context.Context, args arguments) error {
	statuses, problems := f.control.Statuses(ctx)
	statuses = slices.DeleteFunc(statuses, func(flow control.Status) bool { return !args.isListed(flow.Name) })
	if args.json() {
		return errors.Join(f.console.printJSON(statuses), problems)
	}
	if f.console.inWindow() && len(statuses) > 0 {
		rows := [][]string{{"id", "name", "status", "sync"}}
		for _, flow := range statuses {
			rows = append(rows, []string{flow.ID, canvas.Printable(flow.Name), flow.Status, string(flow.Sync)})
		}
		fmt.Fprint(f.console.Stdout, rowtext.Align(rows, nil))
		return problems
	}
	for _, flow := range statuses {
		fmt.Fprintf(f.console.Stdout, "%s: %s  %s  sync/%s\n", flow.ID, canvas.Printable(flow.Name), flow.Status, flow.Sync)
	}
	return problems
}

func (f *flowCommands) status(ctx context.Context, args arguments) error {
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	status, err := f.control.Status(ctx, name)
	if err != nil {
		return err
	}
	retained := f.control.Retained(ctx, status.ID)
	return f.console.report(args, struct {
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
		text += fmt.Sprintf("\nphase: %s, workers: %s", status.Phase, canvas.Printable(formatWorkers(status.Workers)))
	}
	for _, awaited := range status.WaitingFor {
		text += "\nwaiting for: " + canvas.Printable(awaited.String())
	}
	if load := progress.Sum(status.Tables...); status.Phase == string(meter.PhaseLoading) && load.Active && len(status.Tables) > 1 {
		text += fmt.Sprintf("\nload: %s, %s\n  ", load, progress.CountTables(status.Tables))
		text += strings.Join(progress.TableLines(status.Tables, 0, canvas.Palette{}), "\n  ")
	}
	if status.Schedule != nil {
		text += "\nschedule: " + canvas.Printable(formatSchedule(*status.Schedule))
	}
	if status.Retries > 0 {
		text += fmt.Sprintf("\nretries: %d", status.Retries)
	}
	if status.SetAside > 0 {
		text += fmt.Sprintf("\nrows set aside: %d", status.SetAside)
	}
	if building := status.Building; building != nil {
		text += "\n" + building.String()
		for _, step := range building.UnderWay {
			text += "\n  " + canvas.Printable(step)
		}
	}
	if status.LeftOut != nil {
		text += "\nleft out until they have a primary key: " + canvas.Printable(strings.Join(status.LeftOut, ", "))
	}
	if status.Error != "" {
		text += "\nerror: " + rowtext.PrintableLines(status.Error)
	}
	return text
}

// formatWorkers lists the worker of each group of a flow on a cluster.
func formatWorkers(workers []string) string {
	names := make([]string, len(workers))
	for i, worker := range workers {
		names[i] = cmp.Or(worker, "none")
	}
	return strings.Join(names, ", ")
}

const (
	maxSamples = 1000000
	// pipedMonitorWidth is the width of a report that goes to no terminal.
	pipedMonitorWidth = 100
)

func (f *flowCommands) monitor(ctx context.Context, args arguments) (err error) {
	samples := 1
	if args.has("-n") {
		if samples, err = args.number("-n", maxSamples); err != nil {
			return err
		}
	}
	var id string
	if args.operand.text != "" {
		flow, err := f.savedFlow(args)
		if err != nil {
			return err
		}
		id = flow.ID
	}
	m := monitor.New(f.control, id, canvas.PaletteOf(f.console.Stdout))
	columns, _ := canvas.Window(f.console.Stdout)
	if keyboard, _ := f.console.Stdin.(*os.File); columns > 0 && keyboard != nil && terminal.Is(keyboard) && !args.has("-n") && !args.json() {
		defer m.Follow(ctx)()
		return f.console.showFullScreen(ctx, keyboard, m)
	}
	return printSamples(ctx, m, samples, func(number int, reports []monitor.Report) error {
		switch {
		case args.json() && id != "":
			return f.console.printJSON(reports[0])
		case number > 1 && !args.json():
			fmt.Fprintln(f.console.Stdout)
		}
		return f.console.report(args, reports, m.Text(cmp.Or(columns, pipedMonitorWidth)))
	})
}

// printSamples prints count samples, or with zero goes on until ctx ends. The
// first sample of a load is held back, since an ETA takes two.
func printSamples(ctx context.Context, m *monitor.Monitor, count int, show func(number int, reports []monitor.Report) error) error {
	isLoading := func(r monitor.Report) bool { return r.Load != nil && r.Status.Status == control.StatusRunning }
	for taken, printed := 0, 0; ; taken++ {
		reports, unreadable := m.Sample(ctx)
		if unreadable != nil {
			if len(reports) > 0 && ctx.Err() == nil {
				unreadable = errors.Join(unreadable, show(printed+1, reports))
			}
			return fmt.Errorf("monitor: %w", unreadable)
		}
		if taken > 0 || !slices.ContainsFunc(reports, isLoading) {
			printed++
			if err := show(printed, reports); err != nil || printed == count {
				return err
			}
		}
		if err := await.Sleep(ctx, monitor.Interval); err != nil {
			return err
		}
	}
}

const maxLogLines = 1000000

func (f *flowCommands) logs(ctx context.Context, args arguments) error {
	lines, err := args.number("-n", maxLogLines)
	if err != nil {
		return err
	}
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	out := f.console.Stdout
	if args.json() {
		out = &lineWriter{emit: func(line string) error { return f.console.printJSON(logEntry(line)) }}
	}
	return f.control.Logs(ctx, name, lines, args.has("-f"), out)
}

// logEntry reads a line of key=value pairs. Any other, such as a line of a
// crash report, is all message.
func logEntry(line string) connectors.Value {
	var entry connectors.Record
	for rest := line; rest != ""; rest = strings.TrimPrefix(rest, " ") {
		key, after, found := strings.Cut(rest, "=")
		if !found || strings.ContainsAny(key, " \t") {
			return connectors.Object(connectors.Record{}.With("msg", connectors.Text(line)))
		}
		var value string
		if quoted, err := strconv.QuotedPrefix(after); err == nil && quoted[0] == '"' {
			value, _ = strconv.Unquote(quoted)
			rest = after[len(quoted):]
		} else {
			value, rest, _ = strings.Cut(after, " ")
		}
		entry = entry.With(key, connectors.Text(value))
	}
	return connectors.Object(entry)
}

// lineWriter calls emit with each line once all of it has been written.
type lineWriter struct {
	emit    func(line string) error
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		line, rest, whole := bytes.Cut(w.pending, []byte{'\n'})
		if !whole {
			return len(p), nil
		}
		w.pending = rest
		if err := w.emit(string(line)); err != nil {
			return 0, err
		}
	}
}
