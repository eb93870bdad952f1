package connectors

import (
	"maps"
	"strings"
	"testing"
)

func sampleDriver() Driver {
	return Driver{Name: "sample", Options: []Option{
		{Name: "host", Type: OptionText, Required: true, Help: "The server's address"},
		{Name: "port", Type: OptionPort, Default: "3306"},
		{Name: "password", Type: OptionText, Secret: true},
		{Name: "verify", Type: OptionBool},
		{Name: "mode", Type: OptionText, Choices: []string{"off", "on"}, Default: "off"},
		TimezoneOption,
	}}
}

func TestResolveFillsInDefaults(t *testing.T) {
	got, err := sampleDriver().Resolve(Options{"host": "db", "verify": "True", "timezone": "+8"})
	want := Options{"host": "db", "port": "3306", "password": "", "verify": "True", "mode": "off", "timezone": "+8"}
	if err != nil || !maps.Equal(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	if !got.Bool("verify") || got.Bool("password") || got.Zone().String() != "+8" {
		t.Errorf("the readers disagree with %v", got)
	}
}

func TestResolveReportsEveryProblemAndNoSecret(t *testing.T) {
	_, err := sampleDriver().Resolve(Options{"pasword": "hunter2", "port": "65536", "verify": "yes", "mode": "auto", "timezone": "Mars"})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v", err)
	}
	for _, want := range []string{
		`no option "pasword"; did you mean "password"?`, "needs the option \"host\"\n  host: The server's address",
		"from 1 to 65535", "True or False", "one of off, on", "want a zone",
	} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from:\n%v", want, err)
		}
	}
}
