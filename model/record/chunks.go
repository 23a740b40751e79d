package record

// chunkItems keeps a chunk to under a megabyte, which is all that a long list wastes.
const chunkItems = 1 << 13

// chunks is a list that grows without being copied. A slice that append grows holds two copies of
// itself for a moment, and leaves four times its size for the collector.
type chunks[T any] struct {
	full [][]T
	last []T
	len  int
}

func (c *chunks[T]) at(i int) *T {
	if chunk := i / chunkItems; chunk < len(c.full) {
		return &c.full[chunk][i%chunkItems]
	}
	return &c.last[i%chunkItems]
}

// push returns the item's place.
func (c *chunks[T]) push(item T) int {
	if len(c.last) == cap(c.last) {
		c.grow()
	}
	c.last = append(c.last, item)
	c.len++
	return c.len - 1
}

// grow doubles the first chunk until it has the full size, so that a short list stays small.
func (c *chunks[T]) grow() {
	const firstItems = 8
	if len(c.last) < chunkItems {
		c.last = append(make([]T, 0, max(2*len(c.last), firstItems)), c.last...)
		return
	}
	c.full = append(c.full, c.last)
	c.last = make([]T, 0, chunkItems)
}

// appendTo appends the items to dst.
func (c *chunks[T]) appendTo(dst []T) []T {
	for _, chunk := range c.full {
		dst = append(dst, chunk...)
	}
	return append(dst, c.last...)
}
