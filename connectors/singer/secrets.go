package singer

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
)

const (
	mask = "***"
	// secretLength is the length from which any text in a config counts as a secret.
	secretLength = 8
)

// secretsOf masks a config's values: the long ones, and any whose name suggests a secret.
func secretsOf(config connectors.Value) *strings.Replacer {
	found := secretFinder{
		secretName: regexp.MustCompile(`(?i)pass|pwd|secret|token|credential|auth|(^|_)pin$|key$`),
		columnName: regexp.MustCompile(`(?i)(replication|primary)[-_]key$`),
	}
	found.walk(config, false)
	// A replacer tries them in order, and one may start with another.
	slices.SortFunc(found.spellings, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, spelling := range found.spellings {
		pairs = append(pairs, spelling, mask)
	}
	return strings.NewReplacer(pairs...)
}

type secretFinder struct {
	secretName, columnName *regexp.Regexp
	spellings              []string
}

func (f *secretFinder) walk(v connectors.Value, named bool) {
	switch kind := v.Kind(); {
	case kind == connectors.KindObject:
		for i, name := range v.Object().Names {
			f.walk(v.Object().Values[i], named || f.secretName.MatchString(name) && !f.columnName.MatchString(name))
		}
	case kind == connectors.KindArray:
		for _, element := range v.Array() {
			f.walk(element, named)
		}
	case named && kind.IsNumber(), kind == connectors.KindText && (named || len(v.Text()) >= secretLength):
		f.addWithParts(v.String())
	}
}

// addWithParts adds what a program may print alone: a line of a key file, the
// token after "Bearer", or the password in an address.
func (f *secretFinder) addWithParts(secret string) {
	f.add(secret)
	for _, part := range strings.Fields(secret) {
		if len(part) >= secretLength {
			f.add(part)
		}
	}
	if address, err := url.Parse(secret); err == nil {
		password, _ := address.User.Password()
		f.add(password)
	}
}

func (f *secretFinder) add(secret string) {
	secret = strings.TrimSpace(secret)
	if secret == "" {
		return
	}
	f.spellings = append(f.spellings, secret, url.QueryEscape(secret), url.PathEscape(secret), strings.ReplaceAll(secret, `\`, `\\`))
	for _, quoted := range []string{strconv.QuoteToASCII(secret), string(connectors.AppendJSON(nil, connectors.Text(secret)))} {
		f.spellings = append(f.spellings, quoted[1:len(quoted)-1])
	}
}

// conceal is for an error that may quote what the program printed.
func (p *program) conceal(err error) error {
	if err == nil {
		return nil
	}
	if exit := (*exitError)(nil); errors.As(err, &exit) {
		return exit
	}
	if text := p.secrets.Replace(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}
