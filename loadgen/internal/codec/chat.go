package codec

// chat is OpenAI's chat completions API.
type chat struct{}

// Layout sends a conversation of random words as one growing message: templates rewrite earlier
// turns, and a turn would then not extend the last.
func (chat) Layout() Layout {
	return Layout{
		Name:  "chat",
		Path:  "/v1/chat/completions",
		Words: Wrapping{`"messages":[{"role":"user","content":"`, `"}]`},
		Messages: func(dst []byte, messages []Message) []byte {
			return appendList(append(dst, `"messages":`...), messages, asGiven)
		},
		Model:          "model",
		MaxTokens:      "max_tokens",
		NewerMaxTokens: "max_completion_tokens",
		Extras:         askForUsage(),
	}
}

func (chat) Decode(data []byte) (Event, bool) { return decodeChoices(data) }
