package node

import "slices"

// maxShapes bounds the search of a ShapeCache when documents vary in shape.
const maxShapes = 16

// ShapeCache keeps what an operator worked out for each list of field names, so
// that rows of one shape share that work and their result's names. The zero
// ShapeCache is ready for use by one goroutine.
type ShapeCache[T any] struct {
	names  [][]string
	values []T
}

// Get calls build only for names that it has not seen lately. Both may keep the
// list that build is given, which is a copy.
func (c *ShapeCache[T]) Get(names []string, build func(names []string) T) T {
	for i, known := range c.names {
		if slices.Equal(known, names) {
			return c.values[i]
		}
	}
	if len(c.names) == maxShapes {
		c.names, c.values = nil, nil
	}
	names = slices.Clip(slices.Clone(names))
	value := build(names)
	c.names, c.values = append(c.names, names), append(c.values, value)
	return value
}
