package loadgen

import (
	"hash/fnv"
	"math/rand/v2"
	"strconv"

	"github.com/spillway-llm/spillway/scenarios"
)

// salts choose a run's text: of what conversations share, and of the rest.
type salts struct{ shared, private uint64 }

func freshSalts() salts { return salts{rand.Uint64(), rand.Uint64()} }

func (c *client) chooseSalts(s *scenarios.Scenario) salts {
	hash := func(text string) uint64 {
		h := fnv.New64a()
		_, _ = h.Write([]byte(text)) // a hash never fails
		return h.Sum64()
	}
	id := c.RunID
	if id == "" && !c.StartAt.IsZero() {
		id = strconv.FormatInt(c.StartAt.UnixNano(), 10)
	}
	switch {
	case id != "":
		return salts{hash("shared " + id), hash("private " + id)}
	case c.Shards > 1:
		c.warn("shard_text", "without --start-at or --run-id, the shards' shared prefixes have the same text in every run, and may already be cached")
		return salts{hash(s.Fingerprint() + strconv.FormatUint(s.Seed, 10)), rand.Uint64()}
	default:
		return freshSalts()
	}
}

// prompter returns what appends a prompt as the JSON value that the API takes.
// A conversation is one growing message: templates rewrite earlier turns, and a
// turn would then not extend the last.
func (c *client) prompter(s salts) func(dst []byte, prompt []scenarios.Segment) []byte {
	text := scenarios.Text{SharedSalt: s.shared, PrivateSalt: s.private, Overhead: c.overhead, TokensPerWord: c.tokensPerWord}
	if c.TokenIDs {
		return text.AppendIDs
	}
	open, end := `"`, `"`
	if c.API == Chat {
		open, end = `[{"role":"user","content":"`, `"}]`
	}
	return func(dst []byte, prompt []scenarios.Segment) []byte {
		return append(text.AppendWords(append(dst, open...), prompt), end...)
	}
}
