package home

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tap/connectors"
	"tap/internal/secretfile"
	"tap/runtime/graph"
)

// valueOf reads an option's text from its variable or its file.
func valueOf(option connectors.Option, reference graph.Setting) (string, error) {
	holder := "the environment variable " + reference.Env
	value, isSet := os.LookupEnv(reference.Env)
	if reference.File != "" {
		var err error
		holder = "the file " + reference.File
		if value, err = secretfile.Read(reference.File); err != nil {
			unreadable := fmt.Errorf("option %q comes from %s, which cannot be read: %w", option.Name, holder, err)
			return "", connectors.WithRemedy(unreadable, "put the value in that file, where the user who runs the flow can read it")
		}
	} else if !isSet {
		unset := fmt.Errorf("option %q comes from %s, which is not set", option.Name, holder)
		return "", connectors.WithRemedy(unset, "export %s before you run tap", reference.Env)
	}
	if option.Type == connectors.OptionPath && value != "" && !filepath.IsAbs(value) {
		relative := fmt.Errorf("option %q comes from %s, which holds a relative path", option.Name, holder)
		if reference.File != "" {
			return "", connectors.WithRemedy(relative, "the option wants a path, so give %q without file(), or put an absolute path in that file", reference.File)
		}
		return "", connectors.WithRemedy(relative, "set %s to an absolute path, since flows do not run in your folder", reference.Env)
	}
	return value, nil
}

// DigestOfFiles gives a value that changes when a file does that the data sources take a setting from.
func DigestOfFiles(sources []graph.DataSource) string {
	digest := sha256.New()
	for _, source := range sources {
		for _, path := range slices.Sorted(source.Files()) {
			text, _ := secretfile.Read(path) // connecting says why not
			fmt.Fprintf(digest, "%q\n", text)
		}
	}
	return string(digest.Sum(nil))
}
