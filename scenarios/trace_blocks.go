package scenarios

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mailru/easyjson/jlexer"
)

// blockIDs gives each distinct hash id its own number. Plain integers stand
// for themselves; strings, negative and very long numbers are looked up, so
// that none is rounded into another.
type blockIDs struct {
	others  map[string]uint64
	scratch []uint64
}

func (b *blockIDs) read(lex *jlexer.Lexer) []uint64 {
	b.scratch = b.scratch[:0]
	for lex.Delim('['); !lex.IsDelim(']'); lex.WantComma() {
		b.scratch = append(b.scratch, b.number(lex.Raw()))
	}
	lex.Delim(']')
	return slices.Clone(b.scratch)
}

func (b *blockIDs) number(id []byte) uint64 {
	var n uint64
	for i, c := range id {
		if c < '0' || c > '9' || i == 18 {
			return b.lookUp(id)
		}
		n = n*10 + uint64(c-'0')
	}
	return n
}

func (b *blockIDs) lookUp(id []byte) uint64 {
	n, ok := b.others[string(id)]
	if !ok {
		if b.others == nil {
			b.others = map[string]uint64{}
		}
		n = 1<<63 | uint64(len(b.others))
		b.others[string(id)] = n
	}
	return n
}

// blockTree is a radix tree of a trace's prompts. Each node is a run of blocks
// within which no two prompts part and none ends, and becomes one segment.
type blockTree struct {
	nodes    []blockNode
	children map[blockEdge]int
}

type blockNode struct {
	parent int // below 0 for a root, which also tells scopes apart
	blocks []uint64
	end    int // tokens from the start of the prompt
}

type blockEdge struct {
	parent int
	block  uint64
}

// blockPrompts returns each row's chain of segments, or nil if no row has hash ids.
func blockPrompts(rows []traceRow, blockTokens int, ids *blockIDs) [][]Segment {
	if !slices.ContainsFunc(rows, func(row traceRow) bool { return len(row.blocks) > 0 }) {
		return nil
	}
	tree := blockTree{children: make(map[blockEdge]int, 2*len(rows))}
	leaves := make([]int, len(rows))
	var salt uint64 // keeps traces apart, though all number their blocks from 0
	var name []byte
	for i, row := range rows {
		salt = blockMix(salt + uint64(row.input)<<32 + uint64(row.output))
		if leaves[i] = -1; len(row.blocks) == 0 {
			continue
		}
		size := cmp.Or(row.blockTokens, blockTokens)
		end := min(len(row.blocks)*size, row.input)
		if last := &row.blocks[len(row.blocks)-1]; end%size != 0 {
			// A partial block equals only one of the same id and length.
			name = strconv.AppendUint(append(name[:0], '/'), *last, 36)
			*last = ids.lookUp(strconv.AppendInt(append(name, '/'), int64(end), 36))
		}
		leaves[i] = tree.insert(-1-(row.scope<<28|size), row.blocks, size, end)
		if end < row.input { // what the ids do not cover is shared with nobody
			tree.nodes = append(tree.nodes, blockNode{parent: leaves[i], end: row.input})
			leaves[i] = len(tree.nodes) - 1
		}
	}
	prompts := make([][]Segment, len(rows))
	for i, leaf := range leaves {
		prompts[i] = tree.path(leaf, salt)
	}
	return prompts
}

// insert adds a prompt and returns the node at which it ends. A node that is
// split keeps its end, so results of earlier calls stay true.
func (t *blockTree) insert(node int, blocks []uint64, size, end int) int {
	for done := 0; done < len(blocks); {
		edge, rest := blockEdge{node, blocks[done]}, blocks[done:]
		child, ok := t.children[edge]
		if !ok {
			return t.add(edge, blockNode{node, rest, end})
		}
		have, same := t.nodes[child].blocks, 1
		for same < len(have) && same < len(rest) && have[same] == rest[same] {
			same++
		}
		if node, done = child, done+same; same < len(have) {
			node = t.add(edge, blockNode{edge.parent, have[:same], done * size})
			t.nodes[child].parent, t.nodes[child].blocks = node, have[same:]
			t.children[blockEdge{node, have[same]}] = child
		}
	}
	return node
}

func (t *blockTree) add(edge blockEdge, node blockNode) int {
	t.children[edge] = len(t.nodes)
	t.nodes = append(t.nodes, node)
	return len(t.nodes) - 1
}

func (t *blockTree) path(leaf int, salt uint64) []Segment {
	depth := 0
	for n := leaf; n >= 0; n = t.nodes[n].parent {
		depth++
	}
	if depth == 0 {
		return nil
	}
	path := make([]Segment, depth)
	for n := leaf; n >= 0; n = t.nodes[n].parent {
		depth--
		path[depth] = Segment{ID: blockMix(salt + uint64(n)), Tokens: t.nodes[n].end}
		if depth+1 < len(path) {
			path[depth+1].Tokens -= t.nodes[n].end
		}
	}
	return path
}

// blockMix is SplitMix64's output function. It is one to one, so two nodes never get the same ID.
func blockMix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
