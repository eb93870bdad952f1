package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tap/internal/expect"
)

func TestTheFirstLessonRunsInTheDemo(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", "start", "getting-started.md"))
	expect.NoError(t, err)
	_, lesson, _ := strings.Cut(string(page), "```python\n")
	lesson, _, _ = strings.Cut(lesson, "```")
	demo := exec.Command(binary, "demo")
	demo.Stdin = strings.NewReader(lesson)
	output, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(output), `"item_count"`) || !strings.Contains(string(output), "Task stop succeed") {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join("..", "..", "docs", "*.md"))
	expect.NoError(t, err)
	link := regexp.MustCompile(`\]\(([^):#]+\.md)[#)]`)
	for _, page := range append(pages, filepath.Join("..", "..", "README.md")) {
		text, err := os.ReadFile(page)
		expect.NoError(t, err)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
