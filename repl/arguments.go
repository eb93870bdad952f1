package repl

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
	"tap/internal/spell"
)

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// IsUsage reports whether err is about a wrongly written command.
func IsUsage(err error) bool { return errors.As(err, new(usageError)) }

// arguments is a command as it was written.
type arguments struct {
	command command
	operand word
	// more has the words after the operand, if the command takes any.
	more []word
	// flags holds those that were given, by name.
	flags map[string]string
}

func parseArguments(c command, words []word) (arguments, error) {
	args := arguments{command: c, flags: map[string]string{}}
	var operands []word
	for len(words) > 0 {
		if w := words[0]; w.quoted || !strings.HasPrefix(w.text, "-") {
			operands, words = append(operands, w), words[1:]
			continue
		}
		var err error
		if words, err = args.takeFlag(words); err != nil {
			return args, err
		}
	}
	if c.operand == operandTopic && len(operands) > 1 {
		operands = []word{{text: joinWords(operands)}}
	}
	if c.more != "" && len(operands) > 1 {
		operands, args.more = operands[:1], operands[1:]
	}
	return args, args.takeOperand(operands)
}

func (a *arguments) takeFlag(words []word) (rest []word, err error) {
	name, value, hasValue := strings.Cut(words[0].text, "=")
	f, declared := a.declaration(name)
	switch rest = words[1:]; {
	case !declared:
		return nil, a.misuse("unknown option %s%s", name, spell.Hint(name, slices.DeleteFunc(a.command.flagNames(), isShort)))
	case f.value == "" && hasValue:
		return nil, a.misuse("%s takes no value", name)
	case f.value != "" && !hasValue && len(rest) > 0:
		value, rest = rest[0].text, rest[1:]
	}
	if f.value != "" && value == "" {
		return nil, a.misuse("%s needs a value", name)
	}
	if a.has(name) {
		return nil, a.misuse("%s is given twice", name)
	}
	a.flags[name] = value
	return rest, nil
}

// isShort picks out the flags that are all one slip apart, and so make no hint.
func isShort(flag string) bool { return !strings.HasPrefix(flag, "--") }

func (a *arguments) takeOperand(operands []word) error {
	switch c := a.command; {
	case c.operand == "" && len(operands) > 0:
		return a.misuse("unexpected argument %q", operands[0].text)
	case len(operands) > 1:
		return a.misuse("unexpected argument %q; put quotes around a name with spaces", operands[1].text)
	case len(operands) == 1 && operands[0].text == "":
		return a.misuse("%s is empty", c.operand)
	case len(operands) == 1:
		a.operand = operands[0]
	case c.operand != "" && !c.optional:
		return a.misuse("%s is missing", c.operand)
	}
	return nil
}

func (a arguments) declaration(name string) (flag, bool) {
	if i := slices.Index(a.command.flagNames(), name); i >= 0 {
		return a.command.flags[i], true
	}
	return flag{}, false
}

func (a arguments) misuse(format string, args ...any) error {
	cause := fmt.Errorf("%s: %s", a.command.name, fmt.Sprintf(format, args...))
	return usageError{connectors.WithRemedy(cause, "usage: %s", a.command.usage())}
}

func (a arguments) has(flag string) bool {
	_, given := a.flags[flag]
	return given
}

func (a arguments) json() bool { return a.has("--json") }

func (a arguments) value(flag string) string {
	if a.has(flag) {
		return a.flags[flag]
	}
	f, _ := a.declaration(flag)
	return f.fallback
}

func (a arguments) number(flag string, limit int) (int, error) {
	n, err := strconv.Atoi(a.value(flag))
	if err != nil || n < 0 || n > limit {
		return 0, a.misuse("%s is %q: want a whole number from 0 to %d", flag, a.value(flag), limit)
	}
	return n, nil
}

func (a arguments) seconds(flag string) (time.Duration, error) {
	_, notNumber := strconv.ParseFloat(a.value(flag), 64)
	duration, err := time.ParseDuration(a.value(flag) + "s")
	if notNumber != nil || err != nil || duration <= 0 {
		return 0, a.misuse("%s is %q: want a number of seconds above 0", flag, a.value(flag))
	}
	return duration, nil
}

func (a arguments) positive(flag string, limit int) (int, error) {
	n, err := a.number(flag, limit)
	if err != nil || n == 0 {
		return 0, a.misuse("%s is %q: want a whole number from 1 to %d", flag, a.value(flag), limit)
	}
	return n, nil
}
