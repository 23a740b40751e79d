package engine

// node is one segment in the prefix tree. Either tier may hold just its start.
type node struct {
	id           uint64
	named        bool // findable by id; a finished request's output is not
	device, host int
	locks, uses  int
	parent       *node // right only while the node is locked
	prev, next   *node
}

// lru is a ring of nodes, oldest first. Paths are added leaf first, so the
// oldest node never has a child in the same tier.
type lru struct{ root node }

func (l *lru) oldest() *node {
	if l.root.next == &l.root {
		return nil
	}
	return l.root.next
}

func (l *lru) push(n *node) {
	if l.root.next == nil {
		l.root.prev, l.root.next = &l.root, &l.root
	}
	n.prev, n.next = l.root.prev, &l.root
	n.prev.next, l.root.prev = n, n
}

func (n *node) unlink() {
	if n.next != nil {
		n.prev.next, n.next.prev = n.next, n.prev
		n.prev, n.next = nil, nil
	}
}

// cache is one rank's KV pool, with the prefix tree in it and the host tier.
type cache struct {
	capacity, hostCapacity int // capacity 0 is unbounded
	grain                  int // nodes are evicted from their end in pieces of this size
	policy                 WritePolicy
	off                    bool

	nodes           map[uint64]*node
	idle, hostOnly  lru
	spare           *node
	device, host    int // tokens in the tree
	pinned, private int // locked tokens in the tree; tokens held outside it
}

// used is the KV that cannot be evicted.
func (c *cache) used() int { return c.pinned + c.private }

// match is what the tree holds of a prompt.
type match struct {
	tokens int
	host   int // only on the host
	pinned int // already locked by others, so free to share
}

func (c *cache) match(r *Request) (m match) {
	for _, s := range r.Prompt {
		n := c.nodes[s.ID]
		if n == nil {
			break
		}
		have := min(max(n.device, n.host), r.PromptTokens-m.tokens)
		m.tokens += have
		m.host += max(have-n.device, 0)
		if n.locks > 0 {
			m.pinned += min(n.device, have)
		}
		if have < s.Tokens {
			break
		}
	}
	return m
}

// touch makes what the tree holds of a prompt the last to be evicted.
func (c *cache) touch(prompt []Segment) {
	if len(prompt) == 0 {
		return
	}
	n := c.nodes[prompt[0].ID]
	if n == nil {
		return
	}
	if max(n.device, n.host) >= prompt[0].Tokens {
		c.touch(prompt[1:])
	}
	if n.locks > 0 {
		return
	}
	if n.unlink(); n.device > 0 {
		c.idle.push(n)
	} else {
		c.hostOnly.push(n)
	}
}

// acquire gives r the KV for its whole prompt, sharing what matched.
func (c *cache) acquire(r *Request, m match) {
	r.leaf, r.locked, r.segment, r.offset = nil, 0, 0, 0
	r.private = r.target
	c.private += r.private
	c.publish(r, m.tokens)
}

// publish makes r's first tokens visible to others, and locks them.
func (c *cache) publish(r *Request, tokens int) {
	tokens = min(tokens, r.PromptTokens)
	for !c.off && r.segment < len(r.Prompt) && r.offset < tokens {
		s := r.Prompt[r.segment]
		n := r.leaf
		if n == nil || n.id != s.ID {
			n = c.lock(r, s.ID)
		}
		want := min(s.Tokens, tokens-r.offset)
		if grow := want - n.device; grow > 0 {
			n.device = want
			c.device += grow
			c.pinned += grow
		}
		if moved := r.offset + want - r.locked; moved > 0 {
			r.locked += moved
			r.private -= moved
			c.private -= moved
		}
		if c.policy == WriteThrough || c.policy == WriteSelective && n.uses > 1 {
			c.backUp(n)
		}
		if want < s.Tokens {
			break
		}
		r.segment++
		r.offset += want
	}
	c.shrink()
}

func (c *cache) lock(r *Request, id uint64) *node {
	n := c.nodes[id]
	if n == nil {
		n = c.newNode()
		n.id, n.named = id, true
		c.nodes[id] = n
	}
	if n.locks == 0 {
		n.unlink()
		c.pinned += n.device
	}
	n.locks++
	n.uses++
	n.parent, r.leaf = r.leaf, n
	return n
}

// release ends r's hold. With keep, its output stays in the tree: no later
// prompt will match it, but it ages like the rest and crowds others out.
func (c *cache) release(r *Request, keep bool) {
	c.private -= r.private
	if keep && !c.off && c.capacity > 0 && r.private > 0 {
		n := c.newNode()
		n.device = r.private
		c.device += n.device
		if c.policy == WriteThrough {
			c.backUp(n)
		}
		c.idle.push(n)
	}
	for n := r.leaf; n != nil; n = n.parent {
		if n.locks--; n.locks == 0 {
			c.pinned -= n.device
			c.idle.push(n)
		}
	}
	r.leaf, r.private = nil, 0
}

// freedBy is the KV that r's end would make evictable.
func (c *cache) freedBy(r *Request) int {
	tokens := r.private
	for n := r.leaf; n != nil && n.locks == 1; n = n.parent {
		tokens += n.device
	}
	return tokens
}

// shrink evicts until the pool's contents fit.
func (c *cache) shrink() {
	for c.capacity > 0 && c.device+c.private > c.capacity {
		n := c.idle.oldest()
		if n == nil {
			return
		}
		if c.policy == WriteBack {
			c.backUp(n)
		}
		cut := c.cut(n.device, c.device+c.private-c.capacity)
		n.device -= cut
		c.device -= cut
		switch {
		case n.device > 0:
		case n.host > 0:
			n.unlink()
			c.hostOnly.push(n)
		default:
			c.drop(n)
		}
	}
}

// backUp copies n to the host if room can be made. The host evicts only what
// has left the GPU, which is what makes the tiers inclusive.
func (c *cache) backUp(n *node) {
	grow := n.device - n.host
	if c.hostCapacity == 0 || grow <= 0 {
		return
	}
	for c.host+grow > c.hostCapacity {
		old := c.hostOnly.oldest()
		if old == nil {
			return
		}
		cut := c.cut(old.host, c.host+grow-c.hostCapacity)
		old.host -= cut
		c.host -= cut
		if old.host == 0 {
			c.drop(old)
		}
	}
	n.host += grow
	c.host += grow
}

// cut is how much of a node goes when at least need tokens must.
func (c *cache) cut(have, need int) int {
	return have - max(have-need, 0)/c.grain*c.grain
}

func (c *cache) newNode() *node {
	n := c.spare
	if n == nil {
		return new(node)
	}
	c.spare, n.parent = n.parent, nil
	return n
}

func (c *cache) drop(n *node) {
	n.unlink()
	if n.named {
		delete(c.nodes, n.id)
	}
	*n = node{parent: c.spare}
	c.spare = n
}
