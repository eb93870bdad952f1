// Package project brings a home or a cluster in line with what a script, or a
// folder of them, declares.
//
// [Open] finds the files and the project's name. [Planner.Plan] compares their
// declarations with what is stored, and changes nothing. [Plan.Apply] carries the
// result out, in an order in which it can be cut off anywhere and planned again.
package project

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"tap/connectors"
)

// nameFile holds the name of the project whose folder it lies in.
const nameFile = "tap.project"

// Project is a script, or a folder of them.
type Project struct {
	// Name is the one in the nearest name file. With none it is the absolute path.
	Name string
	// Files has the scripts in the order in which they run.
	Files []string
	// partOf is the folder of the name file, unless that is what was opened.
	partOf string
}

// Open takes a script, or every .star file in a folder.
func Open(path string) (Project, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Project{}, err
	}
	p := Project{Files: []string{path}}
	if info.IsDir() {
		if p.Files, err = scriptsIn(path); err != nil {
			return p, err
		}
	}
	if p.Files == nil {
		return p, connectors.WithRemedy(fmt.Errorf("%s has no .star file", path), "name a script, or a folder of them")
	}
	return p, p.findName(path, info.IsDir())
}

// scriptsIn gives a folder's own scripts by name, and then those of each folder in it.
func scriptsIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var own, nested []string
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case !entry.IsDir() && filepath.Ext(path) == ".star":
			own = append(own, path)
		case entry.IsDir() && !hasNameFile(path):
			more, err := scriptsIn(path)
			if err != nil {
				return nil, err
			}
			nested = append(nested, more...)
		}
	}
	return append(own, nested...), err
}

func hasNameFile(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, nameFile))
	return err == nil
}

func (p *Project) findName(path string, isDir bool) error {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return err
	}
	p.Name = path
	dir := path
	if !isDir {
		dir = filepath.Dir(path)
	}
	for ; !hasNameFile(dir); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return nil
		}
	}
	if dir != path {
		p.partOf = dir
	}
	p.Name, err = readName(filepath.Join(dir, nameFile))
	return err
}

func readName(path string) (string, error) {
	text, err := os.ReadFile(path)
	name := strings.TrimSpace(string(text))
	if err == nil && !regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,99}$`).MatchString(name) {
		err = connectors.WithRemedy(fmt.Errorf("%s does not hold a project's name", path), `write one word there, of at most 100 letters, digits, "_", "-" and "."`)
	}
	return name, err
}

// isNamed tells a name that was chosen from a path, which another checkout does not share.
func isNamed(project string) bool { return project != "" && !filepath.IsAbs(project) }

// CheckWhole refuses to prune by a part of a project, which lacks the flows of the rest.
func (p Project) CheckWhole() error {
	if p.partOf == "" {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("--prune needs the whole project %s, and this is a part of it", p.Name), "name its folder, %s", p.partOf)
}
