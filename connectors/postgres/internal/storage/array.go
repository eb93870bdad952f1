package storage

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

const maxDimensions = 6

// storeArray also takes the text that a PostgreSQL source gives for an array
// that does not start at index 1, or that has JSON in several dimensions.
func (c *Codec) storeArray(v connectors.Value) (connectors.Value, error) {
	if c.alike && v.Kind() == connectors.KindText && (strings.HasPrefix(v.Text(), "[") || strings.HasPrefix(v.Text(), "{{")) {
		return v, nil
	}
	if v.Kind() != connectors.KindArray {
		return v, errors.New("it is not an array")
	}
	shape := c.shapeOf(v)
	if len(shape) > maxDimensions || len(shape) > 1 && slices.Contains(shape, 0) {
		return v, fmt.Errorf("an array has at most %d dimensions, and no empty array inside it", maxDimensions)
	}
	return c.storeElements(v, shape)
}

// isDimension tells an inner array from an element, which in JSON may be an array too.
func (c *Codec) isDimension(v connectors.Value) bool {
	return v.Kind() == connectors.KindArray && c.element.Kind != connectors.KindAny
}

// shapeOf gives the length of each dimension, going by the first elements.
func (c *Codec) shapeOf(array connectors.Value) []int {
	elements := array.Array()
	if len(elements) == 0 || !c.isDimension(elements[0]) {
		return []int{len(elements)}
	}
	return append([]int{len(elements)}, c.shapeOf(elements[0])...)
}

func (c *Codec) storeElements(array connectors.Value, shape []int) (connectors.Value, error) {
	stored := make([]connectors.Value, len(array.Array()))
	for i, v := range array.Array() {
		var err error
		switch {
		case c.isDimension(v) != (len(shape) > 1) || len(shape) > 1 && len(v.Array()) != shape[1]:
			err = errors.New("its inner arrays are not all of one size")
		case len(shape) > 1:
			stored[i], err = c.storeElements(v, shape[1:])
		case !v.IsNull() || v.IsJSONNull() && c.element.IsJSON():
			stored[i], err = c.element.Store(v)
		}
		if err != nil {
			return array, err
		}
	}
	return connectors.Array(stored), nil
}

// appendArray quotes just the elements that the server would.
func (c *Codec) appendArray(dst []byte, array connectors.Value) []byte {
	dst = append(dst, '{')
	for i, v := range array.Array() {
		if i > 0 {
			dst = append(dst, ',')
		}
		start := len(dst)
		switch {
		case v.IsSQLNull():
			dst = append(dst, "NULL"...)
		case c.isDimension(v):
			dst = c.appendArray(dst, v)
		default:
			dst = c.element.appendText(dst, v)
			if needsQuotes(dst[start:]) {
				dst = append(slices.Insert(escape(dst, start, &elementEscapes), start, '"'), '"')
			}
		}
	}
	return append(dst, '}')
}

func needsQuotes(element []byte) bool {
	return len(element) == 0 || bytes.EqualFold(element, []byte("NULL")) || bytes.ContainsAny(element, "{},\"\\ \t\n\r\v\f")
}
