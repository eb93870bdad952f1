package connectors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zone names must work on a machine with no zone files

	"tap/internal/spell"
)

// OptionType says how an option's text is read.
type OptionType string

// The types of option. A path is made absolute when its data source is saved.
const (
	OptionText OptionType = "text"
	OptionPort OptionType = "port"
	OptionBool OptionType = "bool"
	OptionPath OptionType = "path"
	OptionZone OptionType = "zone"
	// OptionJSON is a list or a dict, which a connector is given as JSON text.
	OptionJSON OptionType = "json"
)

// Option declares one setting of a data source. Validation, help, the reference
// docs and the masking of secrets all come from it.
type Option struct {
	Name     string
	Type     OptionType
	Help     string
	Default  string
	Choices  []string
	Required bool
	Secret   bool
	// Keys declares, for help, the settings that the connector reads inside an OptionJSON.
	Keys []Option
}

// TimezoneOption is shared by the connectors that have date-times with no zone.
var TimezoneOption = Option{
	Name: "timezone", Type: OptionZone, Default: "UTC",
	Help: "The zone of date-times that have none: a name such as Europe/Berlin, or an offset such as +08:00",
}

// Options holds a data source's settings by name. Its readers assume that the
// values have passed [Driver.Resolve].
type Options map[string]string

// Bool reads an OptionBool.
func (o Options) Bool(name string) bool { return strings.EqualFold(o[name], "true") }

// Zone reads [TimezoneOption].
func (o Options) Zone() *time.Location {
	zone, err := ParseZone(o[TimezoneOption.Name])
	if err != nil {
		return time.UTC
	}
	return zone
}

// Option finds a declaration, or fails with the nearest name.
func (d Driver) Option(name string) (Option, error) {
	names := make([]string, len(d.Options))
	for i, option := range d.Options {
		if option.Name == name {
			return option, nil
		}
		names[i] = option.Name
	}
	unknown := fmt.Errorf("%s has no option %q%s", d.Name, name, spell.Hint(name, names))
	return Option{}, WithRemedy(unknown, "its options are %s", strings.Join(names, ", "))
}

// Resolve checks given against the declarations and fills in the defaults. It
// reports every problem at once.
func (d Driver) Resolve(given Options) (Options, error) {
	var findings Findings
	for _, name := range slices.Sorted(maps.Keys(given)) {
		_, err := d.Option(name)
		findings.Refuse(err)
	}
	resolved := Options{}
	for _, option := range d.Options {
		value := cmp.Or(given[option.Name], option.Default)
		if value != "" {
			findings.Refuse(option.check(value))
		} else if option.Required {
			findings.Refuse(WithRemedy(fmt.Errorf("%s needs the option %q", d.Name, option.Name), "%s: %s", option.Name, option.Help))
		}
		resolved[option.Name] = value
	}
	return resolved, findings.Err()
}

func (o Option) check(value string) error {
	var err error
	switch {
	case o.Type == OptionJSON && !isListOrDict(value):
		// The value stays out of the message, since any part of it may be a secret.
		return fmt.Errorf("option %q: want a list or a dict, or in an environment variable its JSON", o.Name)
	case o.Choices != nil && !slices.Contains(o.Choices, value):
		err = fmt.Errorf("want one of %s", strings.Join(o.Choices, ", "))
	case o.Type == OptionPort:
		if port, invalid := strconv.ParseUint(value, 10, 16); invalid != nil || port == 0 {
			err = errors.New("want a number from 1 to 65535")
		}
	case o.Type == OptionBool && !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false"):
		err = errors.New("want True or False")
	case o.Type == OptionZone:
		_, err = ParseZone(value)
	}
	if err != nil {
		return fmt.Errorf("option %q is %q: %w", o.Name, value, err)
	}
	return nil
}

func isListOrDict(text string) bool {
	v, err := ParseJSON(text)
	return err == nil && (v.Kind() == KindArray || v.Kind() == KindObject)
}

// ParseZone reads a zone's name, or an offset such as "+8", "-05:00" or "+0530".
func ParseZone(text string) (*time.Location, error) {
	offset := text
	if hours, _, _ := strings.Cut(text, ":"); len(hours) == 2 {
		offset = text[:1] + "0" + text[1:]
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, offset); err == nil {
			_, seconds := t.Zone()
			return time.FixedZone(text, seconds), nil
		}
	}
	// "Local" would give the same rows other instants on another machine.
	if zone, err := time.LoadLocation(text); err == nil && zone != time.Local {
		return zone, nil
	}
	return nil, errors.New("want a zone such as UTC, Europe/Berlin or +08:00")
}
