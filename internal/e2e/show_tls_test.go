package e2e

import (
	"regexp"
	"testing"

	"tap/internal/testserver"
)

func TestShowDbsTellsWhichConnectionsUseTLS(t *testing.T) {
	t.Parallel()
	if testserver.Variant() == testserver.VariantMariaDB {
		t.Skip("only MySQL makes a certificate for itself")
	}
	s, source, _ := pair(t, "mysql", "sqlite")
	source.options["tls"] = "False"
	s.eval(declare("mysql", "Plain", source.options))
	want := regexp.MustCompile(`name +tls\n.* Plain +off\n.* Shop +unverified\n.* Views +-\n$`)
	if got := s.eval("show dbs"); !want.MatchString(got) {
		t.Errorf("show dbs printed:\n%s", got)
	}
}
