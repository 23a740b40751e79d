package codec

// completions is OpenAI's completions API, which applies no template.
type completions struct{}

func (completions) Layout() Layout {
	return Layout{
		Name:      "completions",
		Path:      "/v1/completions",
		Words:     Wrapping{`"prompt":"`, `"`},
		IDs:       Wrapping{Before: `"prompt":`},
		Messages:  joinedIn("prompt"),
		Model:     "model",
		MaxTokens: "max_tokens",
		Extras:    askForUsage(),
	}
}

func (completions) Decode(data []byte) (Event, bool) { return decodeChoices(data) }
