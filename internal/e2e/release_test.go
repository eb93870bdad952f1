package e2e

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"tap/internal/expect"
)

var release = flag.Bool("release", false, "build a release from a clone of the repository")

func TestAReleaseRunsTheDemoOutsideTheCheckout(t *testing.T) {
	if !*release {
		t.Skip("it builds everything twice; run make test-release")
	}
	root, err := filepath.Abs("../..")
	expect.NoError(t, err)
	work := t.TempDir()
	run := func(dir, program string, args ...string) string {
		t.Helper()
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = filepath.Join(work, dir), append(os.Environ(), "GOBIN="+filepath.Join(work, "installed"))
		cmd.Stdin = strings.NewReader("wait order_view\nverify order_view\n")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
		return string(output)
	}
	name := "tap_v9.8.7_" + runtime.GOOS + "_" + runtime.GOARCH
	run(".", "git", "clone", "--quiet", "file://"+root, "clone")
	run("clone", "make", "dist", "VERSION=v9.8.7", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	run("clone/dist", "shasum", "--check", "SHA256SUMS")
	run(".", "tar", "-xzf", "clone/dist/"+name+".tar.gz")
	run("clone", "go", "install", "./cmd/tap")
	expect.NoError(t, os.RemoveAll(filepath.Join(work, "clone")))

	if version := run(name, "./tap", "version"); !strings.HasPrefix(version, "tap v9.8.7 ") {
		t.Errorf("the archive's tap says %q", version)
	}
	for _, dir := range []string{name, "installed"} {
		if output := run(dir, "./tap", "demo"); !strings.Contains(output, "no differences") {
			t.Errorf("the demo in %s printed:\n%s", dir, output)
		}
	}
}
