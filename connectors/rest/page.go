package rest

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// maxListedFields bounds the fields that an error lists.
const maxListedFields = 20

// page is a response whose records have been found and counted.
type page struct {
	*response
	credentials    *credentials
	whole, records span
	last           span
	count          int
	// malformed is why the records cannot be read, or nil.
	malformed error
}

// getPage makes one try at an address.
func (c *client) getPage(ctx context.Context, s *stream, address *url.URL) (*page, error) {
	answer, err := c.attempt(ctx, s, address)
	if err != nil {
		return nil, err
	}
	p := &page{response: answer, credentials: c.credentials}
	if answer.noContent {
		return p, nil
	}
	p.whole, p.malformed = parseBody(answer.body)
	if p.malformed != nil {
		return p, nil //nolint:nilerr // the server has answered, which is all that a ping asks
	}
	p.malformed = p.countRecords(s.records)
	if !s.checksErrors {
		return p, nil
	}
	return p, p.reportedFailure(s.records)
}

func (p *page) countRecords(path string) (err error) {
	if p.records, err = p.findRecords(path); err != nil {
		return connectors.WithRemedy(err, "set the stream's records to the dotted path of the array")
	}
	if p.records.kind() == null {
		return nil
	}
	for _, record := range p.records.children() {
		p.count++
		p.last = record
		if record.kind() != anObject {
			return record.errorf("record %d is %s, not an object", p.count, record.kind())
		}
	}
	return nil
}

func (p *page) findRecords(path string) (records span, err error) {
	records, name := p.whole, "the response"
	if path != "" {
		if records, err = p.find(path); err != nil {
			return span{}, err
		}
		name = path
	}
	switch kind := records.kind(); kind {
	case anArray, null:
		return records, nil
	case anObject:
		return span{}, records.errorf("%s is an object, not an array%s", name, p.listFields(records, ""))
	default:
		return span{}, records.errorf("%s is %s, not an array", name, kind)
	}
}

func (p *page) find(path string) (span, error) { return p.findIn(p.whole, "the response", path) }

// findIn follows a dotted path. A field's own name may have dots, as in @odata.nextLink.
func (p *page) findIn(at span, name, path string) (span, error) {
	rest := path
	for rest != "" {
		if at.kind() != anObject {
			return span{}, fmt.Errorf("%s is %s, and has no field %q", name, at.kind(), rest)
		}
		var matched string
		var inner span
		for field, value := range at.children() {
			if len(field) >= max(len(matched), 1) && (field == rest || strings.HasPrefix(rest, field+".")) {
				matched, inner = field, value
			}
		}
		if matched == "" {
			wanted, _, _ := strings.Cut(rest, ".")
			return span{}, fmt.Errorf("%s has no field %q%s", name, wanted, p.listFields(at, wanted))
		}
		rest = rest[len(matched):]
		at, name, rest = inner, strings.TrimSuffix(path, rest), strings.TrimPrefix(rest, ".")
	}
	return at, nil
}

// listFields ends a message with an object's fields, and the one nearest to wanted.
func (p *page) listFields(object span, wanted string) string {
	var names []string
	for name := range object.children() {
		names = append(names, p.credentials.excerpt(name))
		if len(names) == maxListedFields {
			break
		}
	}
	list := " (it has " + strings.Join(names, ", ") + ")"
	switch {
	case names == nil:
		return ""
	case wanted == "":
		return list
	default:
		return list + spell.Hint(wanted, names)
	}
}

// flag reads the boolean that says whether more pages follow.
func (p *page) flag(path string) (bool, error) {
	found, err := p.find(path)
	if err == nil && found.kind() != aBoolean {
		err = found.errorf("%s is %s, not a boolean", path, found.kind())
	}
	if err != nil {
		return false, connectors.WithRemedy(err, "correct has_more in pagination")
	}
	return string(found.text()) == "true", nil
}

// rows decodes the records in order. An error is the last thing that it yields.
func (p *page) rows() iter.Seq2[connectors.Record, error] {
	return func(yield func(connectors.Record, error) bool) {
		if p.count == 0 {
			return
		}
		number := 0
		for _, record := range p.records.children() {
			number++
			v, err := record.value()
			if err != nil {
				yield(connectors.Record{}, record.errorf("record %d: %w", number, err))
				return
			}
			if !yield(v.Object(), nil) {
				return
			}
		}
	}
}
