package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// Mask hides fields of the tables that its branch reads and looks up.
type Mask struct {
	Rules []MaskRule `json:"rules"`
	// Key says where the key of the hashes is held. It is never the key itself.
	Key Setting `json:"key,omitzero"`
}

// MaskRule is what becomes of the fields that a name matches.
type MaskRule struct {
	// Name is "column" or "table.column", in which * stands for any run of characters but a dot.
	Name   string     `json:"name"`
	Method MaskMethod `json:"method"`
	// Value is the text or the literal of [MaskValue].
	Value Setting `json:"value,omitzero"`
}

// MaskMethod is a way to hide a value.
type MaskMethod string

// The methods.
const (
	MaskHash    MaskMethod = "hash"
	MaskPartial MaskMethod = "partial"
	MaskNull    MaskMethod = "null"
	MaskValue   MaskMethod = "value"
)

// IsConstant reports whether every value is given the same stand-in.
func (m MaskMethod) IsConstant() bool { return m == MaskNull || m == MaskValue }

// Hashes reports whether a rule needs the key.
func (m Mask) Hashes() bool {
	return slices.ContainsFunc(m.Rules, func(rule MaskRule) bool { return rule.Method == MaskHash })
}

// Describe lists the rules, as in "customers.email: hash".
func (m Mask) Describe() string {
	var rules []string
	for _, rule := range m.Rules {
		rules = append(rules, rule.Name+": "+string(rule.Method))
	}
	return strings.Join(rules, ", ")
}

// Validate reports the first fault that shows without looking at a table.
func (m Mask) Validate() error {
	for i, rule := range m.Rules {
		switch {
		case slices.ContainsFunc(m.Rules[:i], func(other MaskRule) bool { return strings.EqualFold(other.Name, rule.Name) }):
			return fmt.Errorf("%q is named twice, as letter case does not count", rule.Name)
		case rule.Method != MaskHash && rule.Method != MaskPartial && !rule.Method.IsConstant():
			return fmt.Errorf("%q has the unknown method %q", rule.Name, rule.Method)
		}
	}
	switch {
	case len(m.Rules) == 0:
		return errors.New("no field is named")
	case m.Hashes() && !m.Key.IsReference():
		return connectors.WithRemedy(errors.New("hash needs a key, without which anyone could hash a guess and compare"),
			`give key=env("MASK_KEY") or key=file("/run/secrets/mask_key"); openssl rand -hex 32 makes one`)
	}
	return nil
}

// HasMask reports whether any step is a mask, those of chains too.
func (f Flow) HasMask() bool {
	return slices.ContainsFunc(f.AllSteps(), func(step Step) bool { return step.Mask != nil })
}

// Redact takes the sources' values out of an error of a flow that has a mask.
func (f Flow) Redact(err error) error {
	if err == nil || !f.HasMask() {
		return err
	}
	return connectors.Redact(err)
}
