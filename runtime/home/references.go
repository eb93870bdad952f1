package home

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
)

// maxSettingBytes is the largest file that a setting is read from.
const maxSettingBytes = 1 << 20

// valueOf reads an option's text from its variable or its file.
func valueOf(option connectors.Option, reference graph.Setting) (string, error) {
	holder := "the environment variable " + reference.Env
	value, isSet := os.LookupEnv(reference.Env)
	if reference.File != "" {
		var err error
		holder = "the file " + reference.File
		if value, err = ReadSetting(reference.File); err != nil {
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

// ReadSetting gives the text of a [graph.Setting.File], without a final newline.
func ReadSetting(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", withoutPath(err)
	case !info.Mode().IsRegular(): // a pipe could be read only once, and might never end
		return "", errors.New("it is not a regular file")
	case info.Size() > maxSettingBytes:
		return "", errors.New("it is larger than 1 MB")
	}
	data, err := os.ReadFile(path)
	text, hadNewline := strings.CutSuffix(string(data), "\n")
	if hadNewline {
		text = strings.TrimSuffix(text, "\r")
	}
	return text, withoutPath(err)
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

// DigestOfFiles gives a value that changes when a file does that the data sources take a setting from.
func DigestOfFiles(sources []graph.DataSource) string {
	digest := sha256.New()
	for _, source := range sources {
		for _, path := range slices.Sorted(source.Files()) {
			text, _ := ReadSetting(path) // connecting says why not
			fmt.Fprintf(digest, "%q\n", text)
		}
	}
	return string(digest.Sum(nil))
}
