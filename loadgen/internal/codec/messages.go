package codec

import "strings"

// Message is a part of a real prompt. JSON is all of it in the chat API's form, if that is more than a role and a text.
type Message = struct{ Role, Text, JSON string }

func isSystem(m Message) bool { return m.Role == "system" || m.Role == "developer" }

// asGiven is a message as the chat API takes it.
func asGiven(dst []byte, m Message) []byte {
	if m.JSON != "" {
		return append(dst, m.JSON...)
	}
	dst = append(append(dst, `{"role":`...), quote(m.Role)...)
	dst = append(append(dst, `,"content":`...), quote(m.Text)...)
	return append(dst, '}')
}

// asText is for the other APIs, whose images and tool calls have other forms. A tool's result becomes the user's.
func asText(dst []byte, m Message) []byte {
	if !isSystem(m) && m.Role != "assistant" {
		m.Role = "user"
	}
	return asGiven(dst, Message{Role: m.Role, Text: m.Text})
}

func appendList(dst []byte, messages []Message, write func([]byte, Message) []byte) []byte {
	dst = append(dst, '[')
	for i, m := range messages {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = write(dst, m)
	}
	return append(dst, ']')
}

// joinedIn puts the texts of all the messages in one field, as paragraphs.
func joinedIn(field string) func([]byte, []Message) []byte {
	return func(dst []byte, messages []Message) []byte {
		texts := make([]string, len(messages))
		for i, m := range messages {
			texts[i] = m.Text
		}
		dst = append(append(dst, quote(field)...), ':')
		return append(dst, quote(strings.Join(texts, "\n\n"))...)
	}
}
