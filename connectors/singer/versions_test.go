package singer

import (
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

// versioned spells a run: "7" is a row, "7@2" one of version 2, "A2" activates
// that version, "S" is a state and "X" a crash.
func versioned(run string) []string {
	lines := []string{schema}
	for _, word := range strings.Fields(run) {
		line := record(word)
		if id, version, ok := strings.Cut(word, "@"); ok {
			line = fmt.Sprintf(`{"type": "RECORD", "stream": "s", "version": %s, "record": {"id": %s}}`, version, id)
		} else if version, ok := strings.CutPrefix(word, "A"); ok {
			line = fmt.Sprintf(`{"type": "ACTIVATE_VERSION", "stream": "s", "version": %s}`, version)
		} else if other, ok := map[string]string{"S": state(`{}`), "X": "!exit 1"}[word]; ok {
			line = other
		}
		lines = append(lines, line)
	}
	return lines
}

func TestAPassIsWholeOnlyWithEveryRowOfItsVersion(t *testing.T) {
	for name, passes := range map[string][]string{
		"activated after":               {"A1 1@1 2@1 A1 S => new 1 2 whole", "2@2 A2 S => new 2 whole"},
		"activated before":              {"A1 1 2 S => new 1 2 whole", "A2 2 => new 2 whole", "A3 => new whole"},
		"after, with no row versions":   {"1 2 A1 S => 1 2 whole", "2 A2 => 2 whole"},
		"an incremental stream":         {"A1 1@1 S => new 1 whole", "A1 2@1 S => 2", "3 A1 => 3", "A1 4 X => 4", "A1 => ", "A2 5@2 => new 5 whole"},
		"never activated":               {"1@1 S => new 1", "2 => 2"},
		"resumed":                       {"1@1 S X => new 1", "2@1 S X => 2", "3@1 A1 => 3 whole", "A1 => "},
		"resumed after activation":      {"A1 1 S X => new 1", "2 => 2 whole"},
		"resumed with no row versions":  {"1 S X => 1", "A1 => whole"},
		"begun again":                   {"A1 1 S X => new 1", "A2 2 => new 2 whole"},
		"sent over several runs":        {"1@1 S => new 1", "2@1 A1 => 2"},
		"several runs, no row versions": {"1 S => 1", "2 => 2", "3 A1 => 3", "1 A2 => 1 whole"},
		"the old version first":         {"A1 1 S => new 1 whole", "A1 2 S X => 2", "A1 A2 => whole"},
		"two versions in a run":         {"1@1 A1 2@2 A2 => new 1 new 2 whole"},
		"an older version":              {"1@2 A1 => new 1"},
		"an imported state":             {"import", "A1 2@1 S => new 2", "A2 1@2 => new 1 whole"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := open(t, "tap", "")
			for _, pass := range passes {
				if pass == "import" {
					f.stored, _ = f.ImportState([]byte(`{"version": 1}`))
					continue
				}
				run, _, _ := strings.Cut(pass, " => ")
				events, err := f.read(connectors.StreamRequest{Method: "LOG_BASED"}, versioned(run)...)
				expect.Printed(t, run+" => "+events, pass)
				expect.Printed(t, err != nil, fmt.Sprint(strings.HasSuffix(run, "X")))
			}
		})
	}
}
