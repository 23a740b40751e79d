// Package dataset reads real prompts and conversations from a file.
//
// dataset.go reads the file, and json.go knows the shapes of its rows.
// segments.go estimates lengths, and finds where prompts begin alike.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spillway-llm/spillway/internal/jsonfile"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
)

// A dataset is held in memory, where these limits keep it under 4 GB.
const (
	maxTextBytes = 1 << 30
	maxMessages  = 5_000_000
	maxTurns     = 10_000
)

// Message is as in package scenarios.
type Message = struct{ Role, Text, JSON string }

// Segment is a stretch of a prompt. Its ID stands for it and all before it.
type Segment = struct {
	ID     uint64
	Tokens int
}

// Set is the conversations of a file, of which there is at least one.
type Set struct {
	Conversations []Conversation
	MostTurns     int
	KnowsReplies  bool   // every turn has its OutputTokens
	Digest        uint64 // of all that is sent
}

// Conversation is one request, or several that each send more of the same messages.
type Conversation struct {
	Messages []Message
	Segments []Segment
	Turns    []Turn
}

// Turn is one request. Its prompt is so many of the conversation's first messages, or segments.
type Turn struct {
	Messages, Segments int
	OutputTokens       int // 0 if the file does not tell
}

// reader gathers a file's conversations.
type reader struct {
	Set
	problems        *textfile.Problems
	most            int
	tokens          estimator
	bytes, messages int
}

// Read returns the first so many conversations of a file, or all for 0. Lengths are
// estimated at charsPerToken, for which 0 picks the usual figure.
func Read(ctx context.Context, path string, most int, charsPerToken float64) (*Set, error) {
	f, err := textfile.OpenContext(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	r := &reader{
		Set: Set{KnowsReplies: true}, problems: &textfile.Problems{Path: path},
		most: cmp.Or(most, math.MaxInt), tokens: estimator(cmp.Or(charsPerToken, usualCharsPerToken)),
	}
	text, isJSON := jsonfile.Holds(f)
	switch _, err := text.Peek(1); {
	case errors.Is(err, io.EOF):
	case isJSON && extension(path) != ".txt":
		r.readJSON(jsonfile.NewObjects(text, r.problems))
	case strings.HasPrefix(extension(path), ".json"), extension(path) == ".csv", extension(path) == ".tsv":
		r.problems.Add(0, 0, "%s; for one prompt a line, name the file .txt", unknownShape)
	default:
		r.readLines(text)
	}
	if len(r.Conversations) == 0 && r.problems.Err() == nil {
		r.problems.Add(0, 0, "the file has no prompts")
	}
	if err := cmp.Or(ctx.Err(), r.problems.Err()); err != nil {
		return nil, err
	}
	return &r.Set, r.segment(ctx)
}

func extension(path string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
}

func (r *reader) readLines(text io.Reader) {
	lines := textfile.NewLines(text)
	for r.hasRoom(lines.Number) && lines.Next() {
		if !utf8.Valid(lines.Bytes()) {
			r.problems.Add(lines.Number, 0, "the line is not UTF-8; save the file as UTF-8")
		}
		r.add([]Message{{Role: user, Text: string(lines.Bytes())}}, 0)
	}
	if err := lines.Err(); err != nil {
		r.problems.Add(lines.Number+1, 0, "%v", err)
	}
}

// hasRoom reports whether to read on after that line.
func (r *reader) hasRoom(line int) bool {
	if r.bytes > maxTextBytes || r.messages > maxMessages {
		r.problems.Add(line, 0, "the limit is %d MiB of text and %s messages; set max_conversations",
			maxTextBytes>>20, units.Count(maxMessages))
		return false
	}
	return len(r.Conversations) < r.most && !r.problems.Full()
}

// The roles that decide where turns end.
const (
	system    = "system"
	user      = "user"
	assistant = "assistant"
)

// add takes messages as one request, whose reply may have so many tokens.
func (r *reader) add(messages []Message, outputTokens int) {
	r.keep(messages, []Turn{{Messages: len(messages), OutputTokens: outputTokens}})
}

// addTranscript takes messages as a conversation, with a request for each of its replies.
// A limit on the output, if it is not 0, replaces their lengths.
func (r *reader) addTranscript(messages []Message, limit int) {
	var turns []Turn
	for i := 1; i < len(messages) && len(turns) < maxTurns; i++ {
		asked := messages[i-1].Role != assistant && messages[i-1].Role != system
		if asked && messages[i].Role == assistant {
			length := r.tokens.whole(cmp.Or(messages[i].Text, messages[i].JSON))
			turns = append(turns, Turn{Messages: i, OutputTokens: cmp.Or(limit, length)})
		}
	}
	if turns != nil {
		r.keep(messages, turns)
	}
}

func (r *reader) keep(messages []Message, turns []Turn) {
	messages = messages[:turns[len(turns)-1].Messages]
	for i := range messages {
		m := &messages[i]
		m.Role, m.Text, m.JSON = strings.Clone(m.Role), strings.Clone(m.Text), strings.Clone(m.JSON) // of a whole row
		r.bytes += len(m.Text) + len(m.JSON)
	}
	r.messages += len(messages)
	r.MostTurns = max(r.MostTurns, len(turns))
	r.KnowsReplies = r.KnowsReplies && turns[0].OutputTokens > 0
	r.Conversations = append(r.Conversations, Conversation{Messages: messages, Turns: turns})
}
