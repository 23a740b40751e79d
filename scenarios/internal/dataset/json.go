package dataset

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/jsonfile"
	"github.com/spillway-llm/spillway/internal/textfile"
)

const unknownShape = "the format is not known: each row needs messages, conversations, prompt, text or input, " +
	"at its top or in its body"

// roles are by ShareGPT's names for the speakers. Any other name is kept.
var roles = map[string]string{
	"human": user, "gpt": assistant, "chatgpt": assistant, "bing": assistant, "bard": assistant, "model": assistant,
}

// object is the members of a JSON object, by their keys in lower case. A null one is missing.
type object map[string]gjson.Result

func objectOf(value gjson.Result) object {
	o := object{}
	for key, member := range value.ForEach {
		if member.Type != gjson.Null {
			o[strings.ToLower(key.Str)] = member
		}
	}
	return o
}

func (o object) first(keys ...string) gjson.Result {
	for _, key := range keys {
		if value, ok := o[key]; ok {
			return value
		}
	}
	return gjson.Result{}
}

// jsonReader reads one row at a time.
type jsonReader struct {
	*reader
	objects *jsonfile.Objects
}

func (r *reader) readJSON(objects *jsonfile.Objects) {
	for j := (jsonReader{r, objects}); r.hasRoom(objects.Line) && objects.Next(); {
		row := objectOf(objects.Value())
		if body := row["body"]; body.IsObject() { // an OpenAI batch
			j.addRow(objectOf(body), true)
		} else {
			j.addRow(row, false)
		}
	}
}

// addRow takes a row for a transcript if it has ShareGPT's shape or ends with a reply, and else for one request.
func (j jsonReader) addRow(row object, isRequest bool) {
	var messages []Message
	if text := textOf(row.first("system", "instructions")); text != "" {
		messages = append(messages, Message{Role: system, Text: text})
	}
	transcript := row.first("conversations", "conversation")
	switch prompt := row.first("messages", "conversations", "conversation", "prompt", "text", "input"); {
	case prompt.IsArray():
		messages = j.appendMessages(messages, prompt)
	case prompt.Type == gjson.String:
		text := strings.TrimPrefix(row["instruction"].Str+"\n\n", "\n\n") + prompt.Str // as Alpaca has it
		messages = append(messages, Message{Role: user, Text: text})
	default:
		j.objects.Problem(0, "%s", unknownShape)
		return
	}

	limit := j.limitOf(row)
	replies := func(m Message) bool { return m.Role == assistant }
	switch {
	case len(messages) == 0: // ShareGPT has some
	case transcript.Exists() && slices.ContainsFunc(messages, replies):
		j.addTranscript(messages, limit)
	case !isRequest && replies(messages[len(messages)-1]):
		j.addTranscript(messages, limit)
	default:
		j.add(messages, limit)
	}
}

func (j jsonReader) limitOf(row object) int {
	limit := row.first("max_completion_tokens", "max_tokens", "max_output_tokens", "output_tokens", "output_length")
	if n := limit.Int(); limit.Exists() && (n < 1 || n > textfile.MaxTokens) {
		j.objects.Problem(limit.Index, "the length of the reply is %.40s; it must be from 1 to %d",
			limit.Raw, textfile.MaxTokens)
	}
	return int(limit.Int())
}

func (j jsonReader) appendMessages(messages []Message, list gjson.Result) []Message {
	for _, item := range list.ForEach {
		o := objectOf(item)
		speaker, content := strings.ToLower(o.first("role", "from").Str), o.first("content", "value", "text")
		saysNothing := !content.Exists() && !o["tool_calls"].Exists()
		if speaker == "" || saysNothing || len(messages) > 2*maxTurns {
			j.objects.Problem(item.Index, "a conversation is a list of up to %d messages, "+
				"each with role and content, or from and value", 2*maxTurns)
			return nil
		}
		m := Message{Role: cmp.Or(roles[speaker], speaker), Text: textOf(content)}
		isRich := content.IsArray() || o.first("tool_calls", "tool_call_id").Exists()
		if isRich && o["role"].Str == m.Role {
			m.JSON = item.Raw
		}
		messages = append(messages, m)
	}
	return messages
}

// textOf returns a content that is a text, or the texts among its parts.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, part := range content.ForEach {
		text.WriteString(part.Get("text").Str)
	}
	return text.String()
}
