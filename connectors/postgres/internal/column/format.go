package column

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"tap/connectors"
)

// Format spells a value that is not null as input for the column that it was
// read from. It undoes a [Decoder].
func Format(of connectors.Column, v connectors.Value) string {
	switch kind := v.Kind(); {
	case v.IsUnreadable():
		return v.Stored()
	case of.Kind == connectors.KindAny:
		return string(connectors.AppendJSON(nil, v))
	case of.Kind == connectors.KindArray && kind == connectors.KindArray:
		return formatArray(Element(of), v)
	case kind == connectors.KindBytes:
		return `\x` + hex.EncodeToString([]byte(v.Text()))
	case kind.IsDate():
		return formatMoment(v)
	default:
		return v.String()
	}
}

func formatArray(element connectors.Column, array connectors.Value) string {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	parts := make([]string, len(array.Array()))
	for i, v := range array.Array() {
		switch {
		case v.IsNull() && (element.Kind != connectors.KindAny || v.IsSQLNull()):
			parts[i] = "NULL"
		case v.Kind() == connectors.KindArray && element.Kind != connectors.KindAny:
			parts[i] = formatArray(element, v)
		default:
			parts[i] = `"` + escaper.Replace(Format(element, v)) + `"`
		}
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func formatMoment(v connectors.Value) string {
	t, layout, era := v.Time(), "-01-02 15:04:05.999999", ""
	year := t.Year()
	if year < 1 {
		year, era = 1-year, " BC"
	}
	switch v.Kind() {
	case connectors.KindDate:
		layout = "-01-02"
	case connectors.KindInstant:
		layout += "-07"
	default:
	}
	return fmt.Sprintf("%04d%s%s", year, t.Format(layout), era)
}

// MayHold is false for text that the usual types of key would refuse as input.
func MayHold(of connectors.Column, text string) bool {
	var err error
	switch {
	case of.Kind == connectors.KindInt && of.Unsigned:
		_, err = strconv.ParseUint(text, 10, of.Bits)
	case of.Kind == connectors.KindInt:
		_, err = strconv.ParseInt(text, 10, of.Bits)
	case of.Native == "uuid":
		err = uuid.Validate(text)
	}
	return err == nil && !strings.ContainsRune(text, 0)
}
