package canvas

import (
	"io"
	"os"
)

// Colour is a way to set text off, as the parameter of a terminal's SGR sequence.
type Colour string

// The colours.
const (
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// Palette colours text. Its zero value leaves text plain.
type Palette struct{ on bool }

// PaletteOf has colours if w is a terminal and NO_COLOR is not set.
func PaletteOf(w io.Writer) Palette {
	columns, _ := Window(w)
	return Palette{on: columns > 0 && os.Getenv("NO_COLOR") == ""}
}

// Paint gives text a colour, if there is one.
func (p Palette) Paint(colour Colour, text string) string {
	if !p.on || colour == "" || text == "" {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}
