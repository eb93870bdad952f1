package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker for make dist.
var release string

// version is the release, or else the version that Go stamped into the binary, and its platform.
func version() string {
	stamped := ""
	if build, ok := debug.ReadBuildInfo(); ok {
		stamped = build.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", cmp.Or(release, stamped, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  arguments(cobra.NoArgs),
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), "tap", version())
			return err
		},
	}
}

// newCompletionCommand replaces cobra's own, which exits with 0 for an unknown shell.
func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "completion {bash | zsh | fish}",
		Short:     "Print a script that completes tap's arguments in your shell",
		Example:   "  source <(tap completion bash)",
		ValidArgs: []cobra.Completion{"bash", "zsh", "fish"},
		Args:      arguments(cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs)),
		RunE: func(command *cobra.Command, args []string) error {
			root, out := command.Root(), command.OutOrStdout()
			switch args[0] {
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			}
			return root.GenBashCompletionV2(out, true)
		},
	}
}
