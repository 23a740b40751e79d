package scenarios

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/spillway-llm/spillway/scenarios/internal/dataset"
	"github.com/spillway-llm/spillway/scenarios/internal/splitmix"
)

// freshWords of 4,096 each make a start that no other run has.
const freshWords = 4

// Message is one message of a dataset's prompt. JSON is all of it as its file has it, if that is
// more than a role and a text, as with an image or a tool call.
type Message = struct{ Role, Text, JSON string }

// corpus is the conversations of a dataset. It never changes.
type corpus struct {
	*dataset.Set
	from Dataset // what was read, to tell when an override calls for reading again
}

// inFolder finds a file that a scenario in dir names.
func inFolder(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// readDataset gives st the dataset that its keys name, unless it has that already.
func (st *Stream) readDataset(ctx context.Context, dir string) error {
	d := st.Dataset
	if d.Path == "" {
		st.corpus = nil
		return nil
	}
	d.Shuffle, d.Fresh = false, false // they change nothing that is read
	if st.corpus == nil || st.corpus.from != d {
		set, err := dataset.Read(ctx, inFolder(dir, d.Path), d.MaxConversations, d.CharsPerToken)
		if err != nil {
			return err
		}
		st.corpus = &corpus{set, d}
	}
	if st.OutputTokens == (Length{}) && !st.corpus.KnowsReplies {
		return errors.New("some prompts have neither a reply nor max_tokens in the file; give the stream output_tokens")
	}
	return nil
}

// mostTurns is the requests in the stream's longest conversation.
func (st *Stream) mostTurns() int {
	if st.corpus == nil {
		return max(st.Turns, 1)
	}
	return min(cmp.Or(st.Turns, st.corpus.MostTurns), st.corpus.MostTurns)
}

// meanTurns is the requests in an average conversation.
func (st *Stream) meanTurns() float64 {
	if st.corpus == nil || st.mostTurns() == 1 {
		return float64(st.mostTurns())
	}
	turns := 0
	for i := range st.corpus.Conversations {
		turns += min(len(st.corpus.Conversations[i].Turns), st.mostTurns())
	}
	return float64(turns) / float64(len(st.corpus.Conversations))
}

// shuffled returns the order of a dataset's conversations in one draw, or nil for the file's.
func (st *Stream) shuffled(key uint64) []int {
	if st.corpus == nil || !st.Dataset.Shuffle {
		return nil
	}
	return rand.New(rand.NewPCG(key, key)).Perm(len(st.corpus.Conversations))
}

// pick returns the place of an arrival's conversation, counted on through each lap of the file. Under growth the
// communities take turns. Each has laps of its own, and starts them at another place in the file.
func (s *source) pick(arrival int) int {
	conversations, communities := len(s.corpus.Conversations), s.communities()
	community, own := arrival%communities, arrival/communities
	place := (own + community*conversations/communities) % conversations
	if s.order != nil {
		place = s.order[place]
	}
	return (own/conversations*communities+community)*conversations + place
}

// opening returns the ID of the words that come before each prompt of a lap, if any do.
func (st *Stream) opening(lap, communities int) (id uint64, has bool) {
	if !st.Dataset.Fresh {
		lap %= communities // the first community sends the file as it is
	}
	return splitmix.Combine(hashText("fresh"), uint64(lap)) &^ private, st.Dataset.Fresh || lap > 0
}

// conversationOf returns the conversation of a dataset that a is a turn of, and its lap of the file.
func (c *corpus) conversationOf(a *Attempt) (_ *dataset.Conversation, lap int) {
	return &c.Conversations[a.arrival%len(c.Conversations)], a.arrival / len(c.Conversations)
}

func (s *source) turnsOf(a *Attempt) int {
	if s.corpus == nil {
		return s.Turns
	}
	c, _ := s.corpus.conversationOf(a)
	return min(len(c.Turns), s.mostTurns())
}

// quote gives a the sizes and prefixes of its turn of a dataset. The same text has the same IDs in any
// stream, unless that asks for another model or body, whose cache or template is its own.
func (s *source) quote(a *Attempt) {
	c, lap := s.corpus.conversationOf(a)
	turn := c.Turns[a.Turn]
	a.history, a.PromptTokens, a.Priority = nil, 0, s.Priority
	key := splitmix.Combine(hashText(s.Model), hashText(s.Body))
	if opening, has := s.opening(lap, s.communities()); has {
		key = splitmix.Combine(key, opening)
		a.extend(key&^private, freshWords)
	}
	for _, segment := range c.Segments[:turn.Segments] {
		a.extend(splitmix.Combine(key, segment.ID)&^private, segment.Tokens)
	}
	output := turn.OutputTokens
	if s.OutputTokens != (Length{}) {
		output = s.OutputTokens.draw(s.dice(a, forOutputLength))
	}
	a.reply(output, s.OutputLimit)
}

// Messages returns the prompt of an attempt of s, if it is from a dataset. The caller must not change them.
func (t Text) Messages(s *Scenario, a *Attempt) []Message {
	st := &s.Streams[a.Stream]
	if st.corpus == nil {
		return nil
	}
	c, lap := st.corpus.conversationOf(a)
	messages := c.Messages[:c.Turns[a.Turn].Messages]
	opening, has := st.opening(lap, s.scale().communities())
	if !has {
		return messages
	}
	words := string(t.appendPieces(nil, wordPieces(), opening, freshWords)[len(" "):])
	if messages[0].JSON != "" {
		return slices.Concat([]Message{{Role: "system", Text: words}}, messages)
	}
	messages = slices.Clone(messages)
	messages[0].Text = words + "\n" + messages[0].Text
	return messages
}

// Files lists the traces and datasets that s names, as paths from the working folder.
// dir is the folder of the scenario's file.
func (s *Scenario) Files(dir string) (paths []string) {
	for i := range s.Streams {
		if path := cmp.Or(s.Streams[i].Trace.Path, s.Streams[i].Dataset.Path); path != "" {
			paths = append(paths, inFolder(dir, path))
		}
	}
	return paths
}

// unread reports whether st names a dataset that has not been read, as in a RUN's copy of a scenario.
func (st *Stream) unread() bool { return st.Dataset.Path != "" && st.corpus == nil }
