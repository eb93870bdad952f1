package terminal

// Language is what the editor knows of the text that it edits. Each text starts
// at its statement's first line. The methods run between keys, so none may block.
type Language interface {
	// Complete says what may stand at the cursor.
	Complete(beforeCursor string) Completion
	// Learned signals that Complete may now know more.
	Learned() <-chan struct{}
	// Unfinished reports whether a statement needs another line.
	Unfinished(statement string) bool
	// Indent is the margin of the line that follows text.
	Indent(text string) string
	// Highlight lists the parts of text that have a colour, in order.
	Highlight(text string) []Span
	// History lists earlier statements, oldest first.
	History() []string
}

// Completion is what may stand at the cursor.
type Completion struct {
	// Typed is the end of the text before the cursor, which a suggestion replaces.
	Typed       string
	Suggestions []Suggestion
	// Hint is shown while there is no suggestion.
	Hint string
	// Pending means that more suggestions are on their way.
	Pending bool
}

// Suggestion is one line of the menu.
type Suggestion struct{ Text, Help string }

// Span gives a style to the bytes from Start up to End.
type Span struct {
	Start, End int
	Style      Style
}

// Style is the role of a piece of text, which decides its colour.
type Style uint8

// The styles of a [Span].
const (
	Plain Style = iota
	Keyword
	Text
	Number
	Faint

	promptStyle
	menuStyle
	menuHelpStyle
	selectedStyle
)

// noLanguage serves a question's answer, which is one plain line.
type noLanguage struct{}

func (noLanguage) Complete(string) Completion { return Completion{} }
func (noLanguage) Learned() <-chan struct{}   { return nil }
func (noLanguage) Unfinished(string) bool     { return false }
func (noLanguage) Indent(string) string       { return "" }
func (noLanguage) Highlight(string) []Span    { return nil }
func (noLanguage) History() []string          { return nil }
