package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"tap/connectors"
)

// homeDir is the folder that --home names, else TAP_HOME, else ~/.tap.
func homeDir(command *cobra.Command) (string, error) {
	given := command.Flag(homeFlag)
	if given.Changed && given.Value.String() == "" {
		return "", usagef("--home needs a folder")
	}
	dir := cmp.Or(given.Value.String(), os.Getenv("TAP_HOME"))
	if dir == "" {
		userHome, err := os.UserHomeDir()
		if err != nil {
			return "", connectors.WithRemedy(fmt.Errorf("find ~/.tap: %w", err), "name a folder with --home or TAP_HOME")
		}
		dir = filepath.Join(userHome, ".tap")
	}
	return dir, nil
}
