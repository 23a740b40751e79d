package demand

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/observe/internal/calls"
)

// neighbours is how many served calls, the nearest in the length of their prompts, a missing length is drawn from.
const neighbours = 20

// donors are the served calls whose lengths are known.
type donors struct {
	all           []donor // by the length of the prompt, as are a stream's
	byStream      map[uint16][]donor
	tokensPerByte float64
	random        *rand.Rand
}

type donor struct{ prompt, output int32 }

func complete(c *calls.Call) bool { return c.OK() && c.Prompt > 0 && c.Output > 0 }

// newDonors returns nil if there are none.
func newDonors(attempts []calls.Call) *donors {
	d := &donors{byStream: map[uint16][]donor{}, random: rand.New(rand.NewPCG(1, 2))}
	var tokens, bytes float64
	for i := range attempts {
		if c := &attempts[i]; complete(c) {
			d.all = append(d.all, donor{c.Prompt, c.Output})
			d.byStream[c.Stream] = append(d.byStream[c.Stream], donor{c.Prompt, c.Output})
			if c.Bytes > 0 {
				tokens, bytes = tokens+float64(c.Prompt), bytes+float64(c.Bytes)
			}
		}
	}
	if len(d.all) == 0 {
		return nil
	}
	d.tokensPerByte = tokens / max(bytes, 1)
	slices.SortStableFunc(d.all, byPrompt)
	for _, own := range d.byStream {
		slices.SortStableFunc(own, byPrompt)
	}
	return d
}

func byPrompt(a, b donor) int { return cmp.Compare(a.prompt, b.prompt) }

// fill gives all the tries of a request the same lengths. It reports whether any had to be drawn.
func (d *donors) fill(tries []*calls.Call) (drawn bool) {
	last := tries[len(tries)-1]
	lengths := donor{last.Prompt, last.Output}
	if drawn = !complete(last); drawn {
		lengths = d.draw(last)
	}
	for _, c := range tries {
		c.Prompt, c.Output = lengths.prompt, lengths.output
		if c.Cached = min(c.Cached, c.Prompt); !c.OK() {
			c.Cached = -1 // a gateway writes 0 for what it never heard
		}
	}
	return drawn
}

func (d *donors) draw(c *calls.Call) donor {
	like := d.byStream[c.Stream]
	if len(like) < neighbours {
		like = d.all
	}
	prompt := cmp.Or(c.Prompt, int32(min(float64(c.Bytes)*d.tokensPerByte, textfile.MaxTokens)))
	if prompt > 0 {
		// Many may have this very length, and then all of those are as near.
		first, _ := slices.BinarySearchFunc(like, donor{prompt: prompt}, byPrompt)
		end, _ := slices.BinarySearchFunc(like, donor{prompt: prompt + 1}, byPrompt)
		like = like[max(first-neighbours/2, 0):min(end+neighbours/2, len(like))]
	}
	picked := like[d.random.IntN(len(like))]
	output := picked.output
	if began := c.TTFT() > 0 || c.OK(); began { // otherwise a table may hold what was asked for
		output = max(output, c.Output)
	}
	if c.Limit > 0 {
		output = min(output, c.Limit)
	}
	return donor{cmp.Or(prompt, picked.prompt), output}
}
