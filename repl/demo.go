package repl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/internal/demo"
)

// Demo is the sample shop that a shell can be joined to.
type Demo interface {
	// Apply commits a change to the shop, and says what it did.
	Apply(ctx context.Context, edit demo.Edit) (done string, err error)
	PauseTraffic(ctx context.Context, paused bool) error
	TrafficPaused() bool
}

// JoinDemo adds the commands of `tap demo`, and its tutorial, to a shell that is not yet in use.
func (s *Shell) JoinDemo(shop Demo) {
	last := slices.IndexFunc(s.commands, func(c command) bool { return c.name == tutorialCommand().name })
	s.commands = slices.Insert(s.commands, last, demoCommands(shop)...)
	s.offerTutorial(shop)
}

func demoCommands(shop Demo) []command {
	edit := func(verb demo.Verb) func(*Shell, context.Context, arguments) error {
		return func(s *Shell, ctx context.Context, args arguments) error { return s.editShop(ctx, args, shop, verb) }
	}
	traffic := func(paused bool, done string) func(*Shell, context.Context, arguments) error {
		return func(s *Shell, ctx context.Context, _ arguments) error {
			err := shop.PauseTraffic(ctx, paused)
			if err == nil {
				fmt.Fprintln(s.Stdout, done)
			}
			return err
		}
	}
	return []command{
		{name: "shop insert", operand: operandTable, more: "[COLUMN=VALUE...]", run: edit(demo.Insert),
			summary: "Add a row to the shop; other columns are made up", example: "shop insert ecom_order_items order_id=2 price=9.90"},
		{name: "shop update", operand: operandTable, more: "KEY COLUMN=VALUE...", run: edit(demo.Update),
			summary: "Change the shop's rows with a key, such as 7 or 7,1", example: `shop update ecom_orders 2 order_status=shipped order_note="by bike"`},
		{name: "shop delete", operand: operandTable, more: "KEY", run: edit(demo.Delete),
			summary: "Delete the shop's rows with a key", example: "shop delete ecom_order_items 2,1"},
		{name: "traffic pause", run: traffic(true, "The traffic is paused, so only you change the shop"),
			summary: "Keep the shop's customers from changing it", example: "traffic pause"},
		{name: "traffic resume", run: traffic(false, "The traffic is running"),
			summary: "Let the shop's customers in again", example: "traffic resume"},
		{name: "kill", operand: operandFlow, run: (*Shell).kill,
			summary: "Kill a flow's process, as a crash would", example: "kill " + demo.View},
	}
}

func (s *Shell) editShop(ctx context.Context, args arguments, shop Demo, verb demo.Verb) error {
	edit := demo.Edit{Verb: verb, Table: args.operand.text}
	if dataSource, table, dotted := strings.Cut(edit.Table, "."); dotted && dataSource == demo.Shop {
		edit.Table = table
	} else if dotted {
		return args.misuse("only the tables of the demo's own %s can be changed", demo.Shop)
	}
	for _, w := range args.more {
		edit.Values = append(edit.Values, w.text)
	}
	if verb != demo.Insert {
		if len(edit.Values) == 0 {
			return args.misuse("KEY is missing")
		}
		edit.Key, edit.Values = edit.Values[0], edit.Values[1:]
	}
	switch {
	case verb == demo.Update && len(edit.Values) == 0:
		return args.misuse("give a KEY and then at least one COLUMN=VALUE")
	case verb == demo.Delete && len(edit.Values) > 0:
		return args.misuse("unexpected argument %q", edit.Values[0])
	}
	done, err := shop.Apply(ctx, edit)
	if err != nil {
		return fmt.Errorf("%s: %w", args.command.name, err)
	}
	fmt.Fprintln(s.Stdout, done)
	return nil
}

func (s *Shell) kill(ctx context.Context, args arguments) error {
	name, err := s.flowName(args)
	if err != nil {
		return err
	}
	pid, err := s.control.Kill(ctx, name)
	if err == nil {
		fmt.Fprintf(s.Stdout, "killed process %d\n", pid)
	}
	return err
}
