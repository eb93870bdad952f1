package terminal

import (
	"io"
	"strings"

	prompt "github.com/c-bata/go-prompt"
)

const (
	indent = "    "
	// fastestTyping is the most bytes that fingers send in one burst.
	fastestTyping = 3
	maxUndo       = 100
)

// draft is a statement being edited, and what each key does to it.
type draft struct {
	*editor
	buffer
	prompt   Prompt
	language Language

	menu   menu
	recall recall
	search *search // nil unless Ctrl-R is in use
	// margin is the indentation that the editor has just supplied.
	margin string
	undo   [][2]string
	// typing means that the last key added to a word, which is undone as a whole.
	typing bool

	done bool
	err  error
}

func (d *draft) end(err error) { d.done, d.err = true, err }

func (d *draft) press(key string) {
	if d.search != nil && d.searchKey(key) || d.menuKey(key) {
		return
	}
	before, after, margin, wasTyping := d.before(), d.after(), d.margin, d.typing
	d.menu, d.margin, d.typing = menu{}, "", false
	switch {
	case key == "\x1f":
		d.takeBack()
		return
	case len(key) > 1 && key[0] != escape || !isControl(rune(key[0])):
		d.write(withTabs(key), margin)
	case !d.moveKey(key) && !d.cutKey(key):
		d.commandKey(key)
	}
	if d.Text() != before+after && (!wasTyping || !d.typing) {
		d.undo = append(d.undo[max(0, len(d.undo)-maxUndo+1):], [2]string{before, after})
	}
}

// write inserts text. If it was pasted or brings its own indentation, it replaces the supplied margin.
func (d *draft) write(text, margin string) {
	if len(text) <= fastestTyping && text[0] != ' ' && text[0] != '\t' && d.keyboard.idle() {
		margin = ""
	}
	d.replace(margin, text)
	d.typing, d.menu.wanted = !strings.ContainsFunc(text, outside), true
}

func (d *draft) takeBack() {
	if last := len(d.undo) - 1; last >= 0 {
		d.buffer, d.undo = newBuffer(d.undo[last][0], d.undo[last][1]), d.undo[:last]
	}
}

// keyOf adds to go-prompt's table the keys that it lacks, as their equivalents.
func keyOf(key string) prompt.Key {
	switch key {
	case "\x1bOH":
		return prompt.Home
	case "\x1bOF":
		return prompt.End
	case "\x1bb", "\x1b[1;3D":
		return prompt.ControlLeft
	case "\x1bf", "\x1b[1;3C":
		return prompt.ControlRight
	case "\x1bd":
		return prompt.ControlDelete
	}
	return prompt.GetKey([]byte(key))
}

func (d *draft) moveKey(key string) bool {
	switch keyOf(key) {
	case prompt.Left, prompt.ControlB:
		d.move(previousCharacter)
	case prompt.Right, prompt.ControlF:
		d.move(nextCharacter)
	case prompt.ControlLeft:
		d.move(previousWord)
	case prompt.ControlRight:
		d.move(nextWord)
	case prompt.Home, prompt.ControlA:
		d.move(lineStart)
	case prompt.End, prompt.ControlE:
		d.move(lineEnd)
	case prompt.Up, prompt.ControlP:
		d.vertical(d.before(), lineAbove, 1)
	case prompt.Down, prompt.ControlN:
		d.vertical(d.after(), lineBelow, -1)
	default:
		return false
	}
	return true
}

// vertical moves within the statement while there are lines ahead, and otherwise
// through history. A recalled statement is passed over whole until the cursor moves in it.
func (d *draft) vertical(ahead string, line reach, back int) {
	if strings.Contains(ahead, "\n") && !d.recall.shows(d.buffer) {
		d.move(line)
	} else {
		d.buffer = d.recall.step(d.buffer, d.language, back)
	}
}

func (d *draft) cutKey(key string) bool {
	switch k := keyOf(key); {
	case k == prompt.Backspace || k == prompt.ControlH:
		d.cut(previousStop)
		d.menu.wanted = true
	case k == prompt.Delete || k == prompt.ControlD && d.Text() != "":
		d.cut(nextCharacter)
	case k == prompt.ControlK:
		d.kill(restOfLine)
	case k == prompt.ControlU:
		d.kill(lineStart)
	case k == prompt.ControlW:
		d.kill(previousSpace)
	case k == prompt.ControlDelete:
		d.kill(nextWord)
	case key == "\x1b\x7f":
		d.kill(previousWord)
	case k == prompt.ControlY:
		d.insert(d.killed)
	default:
		return false
	}
	return true
}

func (d *draft) kill(by reach) {
	if text := d.cut(by); text != "" {
		d.killed = text
	}
}

func (d *draft) commandKey(key string) {
	switch k := keyOf(key); {
	case k == prompt.Enter:
		d.enter()
	case key == altEnter:
		d.breakLine()
	case k == prompt.Tab:
		d.insert(indent)
	case k == prompt.ControlC:
		d.end(ErrInterrupted)
	case k == prompt.ControlD:
		d.end(io.EOF)
	case k == prompt.ControlL:
		d.screen.clear()
	case k == prompt.ControlR:
		d.search = &search{entries: newestFirst(d.language.History(), ""), original: d.buffer}
	case k == prompt.ControlZ:
		d.screen.commit(d.lines())
		d.suspend()
	}
}

// enter ends the draft, unless the statement goes on. With more input queued
// behind it, the caller gathers the statement from lines that need no editing.
func (d *draft) enter() {
	switch pasted := !d.keyboard.idle(); {
	case pasted && d.keyboard.marked && d.after() != "":
		d.insert("\n")
	case !pasted && d.language.Unfinished(d.prompt.Earlier+d.Text()):
		d.breakLine()
	default:
		d.end(nil)
	}
}

func (d *draft) breakLine() {
	d.margin = d.language.Indent(d.prompt.Earlier + d.before())
	d.insert("\n" + d.margin)
}
