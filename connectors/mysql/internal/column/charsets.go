package column

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Charsets turns stored text into UTF-8 exactly as the server would. MySQL's
// tables differ in places from the standard ones, so they are read from the
// server, a page at a time as they are needed. It is safe for concurrent use.
type Charsets struct {
	query       Query
	byCollation map[uint64]string
	singleByte  map[string]bool

	mutex sync.RWMutex
	pages map[pageID]*page
}

// Query runs SQL and gives the rows as text.
type Query func(ctx context.Context, query string) ([][]string, error)

// pageID names the characters that differ only in their last byte.
type pageID struct{ charset, prefix string }

// page has each character in UTF-8, or nothing where the bytes are not one.
type page [256]character

type character struct {
	text string
	// duplicate means that the server stores this character under another code.
	duplicate bool
}

// Fidelity is how well decoded text stands for the stored bytes.
type Fidelity uint8

// The fidelities.
const (
	// Invalid bytes have no text.
	Invalid Fidelity = iota
	// Ambiguous text is right, but is also the text of other bytes.
	Ambiguous
	Exact
)

func exactIf(valid bool) Fidelity {
	if valid {
		return Exact
	}
	return Invalid
}

// LoadCharsets reads the server's list of character sets.
func LoadCharsets(ctx context.Context, query Query) (*Charsets, error) {
	// MariaDB lists in another table the collations that serve several character sets.
	rows, err := query(ctx, "SELECT ID, CHARACTER_SET_NAME, MAXLEN FROM (SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATIONS "+
		"/*M!101001 UNION SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY */) c "+
		"JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME)")
	if err != nil {
		return nil, err
	}
	c := &Charsets{query: query, byCollation: map[uint64]string{}, singleByte: map[string]bool{}, pages: map[pageID]*page{}}
	for _, row := range rows {
		id, _ := strconv.ParseUint(row[0], 10, 64)
		charset := CharsetOf(row[1])
		c.byCollation[id], c.singleByte[charset] = charset, row[2] == "1"
	}
	return c, nil
}

// OfCollation names the character set of a collation's number.
func (c *Charsets) OfCollation(id uint64) string { return c.byCollation[id] }

// Knows reports whether Decode can read a character set.
func (c *Charsets) Knows(charset string) bool {
	return IsUTF8(charset) || wideEncoding(charset) != nil || c.width(charset, "a") > 0
}

// Decode converts stored text. All text is Invalid in an unknown character set.
func (c *Charsets) Decode(ctx context.Context, charset, stored string) (string, Fidelity, error) {
	if IsUTF8(charset) {
		return stored, exactIf(utf8.ValidString(stored)), nil
	}
	if wide := wideEncoding(charset); wide != nil {
		text, err := wide.NewDecoder().String(stored)
		again, _ := wide.NewEncoder().String(text)
		// ucs2 has no surrogate pairs, which would make its text shorter than this.
		return text, exactIf(err == nil && again == stored && (charset != "ucs2" || len(stored) == 2*utf8.RuneCountInString(text))), nil
	}
	return c.decodeByPages(ctx, charset, stored)
}

func (c *Charsets) decodeByPages(ctx context.Context, charset, stored string) (_ string, _ Fidelity, err error) {
	var text strings.Builder
	text.Grow(len(stored))
	var current *page
	prefix, singleByte, width, fidelity := "", c.singleByte[charset], 1, Exact
	for ; stored != ""; stored = stored[width:] {
		if !singleByte {
			width = c.width(charset, stored)
			if width == 0 || width > len(stored) {
				return "", Invalid, nil
			}
		}
		if current == nil || prefix != stored[:width-1] {
			prefix = stored[:width-1]
			if current, err = c.page(ctx, pageID{charset, prefix}); err != nil {
				return "", Invalid, err
			}
		}
		character := &current[stored[width-1]]
		if character.text == "" {
			return "", Invalid, nil
		}
		if character.duplicate {
			fidelity = Ambiguous
		}
		text.WriteString(character.text)
	}
	return text.String(), fidelity, nil
}

// width is the number of bytes in the first character, or zero in an unknown character set.
func (c *Charsets) width(charset, stored string) int {
	lead := stored[0]
	switch charset {
	case "sjis", "cp932":
		if lead >= 0xA0 && lead < 0xE0 {
			return 1
		}
	case "ujis", "eucjpms":
		if lead == 0x8F {
			return 3
		}
	case "gb18030":
		if lead > 0x80 && len(stored) > 1 && stored[1] >= '0' && stored[1] <= '9' {
			return 4
		}
	case "big5", "euckr", "gb2312", "gbk":
	default:
		if c.singleByte[charset] {
			return 1
		}
		return 0
	}
	if lead > 0x80 {
		return 2
	}
	return 1
}

func (c *Charsets) page(ctx context.Context, id pageID) (*page, error) {
	c.mutex.RLock()
	known := c.pages[id]
	c.mutex.RUnlock()
	if known != nil {
		return known, nil
	}
	read, err := c.readPage(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("read character set %s: %w", id.charset, err)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.pages[pageID{id.charset, strings.Clone(id.prefix)}] = read
	return read, nil
}

// readPage converts each code to Unicode and back. It is asked only for a
// character set that width knows, so the name is safe in SQL.
func (c *Charsets) readPage(ctx context.Context, id pageID) (*page, error) {
	var characters page
	conversions := make([]string, len(characters))
	for last := range conversions {
		text := fmt.Sprintf("CONVERT(CONVERT(x'%x%02x' USING %s) USING utf8mb4)", id.prefix, last, id.charset)
		conversions[last] = fmt.Sprintf("%s c, CAST(CONVERT(%[1]s USING %s) AS BINARY) b", text, id.charset)
	}
	rows, err := c.query(ctx, "SELECT "+strings.Join(conversions, ","))
	if err != nil {
		return nil, err
	}
	for last := range characters {
		text, isRoundTrip := rows[0][2*last], rows[0][2*last+1] == id.prefix+string([]byte{byte(last)})
		// The server reads an unassigned code as one of these. Only gb18030 has U+FFFD itself.
		isLost := text == "?" && !isRoundTrip || text == string(utf8.RuneError) && id.charset != "gb18030"
		if utf8.RuneCountInString(text) == 1 && !isLost {
			characters[last] = character{text: text, duplicate: !isRoundTrip}
		}
	}
	return &characters, nil
}

func wideEncoding(charset string) encoding.Encoding {
	switch charset {
	case "ucs2", "utf16":
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case "utf16le":
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case "utf32":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	default:
		return nil
	}
}
