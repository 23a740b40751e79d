package codec

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// generate is SGLang's own API. Each event repeats all the output so far, and counts it.
type generate struct{}

func (generate) Layout() Layout {
	return Layout{
		Name:      "sglang",
		Path:      "/generate",
		Words:     Wrapping{`"text":"`, `"`},
		IDs:       Wrapping{Before: `"input_ids":`},
		Messages:  joinedIn("text"),
		MaxTokens: "max_new_tokens",
		Sampling:  "sampling_params",
	}
}

func (generate) Decode(data []byte) (Event, bool) {
	return decodeObject(withoutHistory(data), func(e *Event, key string, value gjson.Result) {
		switch key {
		case "text":
			e.Opaque = value.Str != ""
		case "meta_info":
			e.RunningCount = true
			e.readUsage(value)
			e.readFinish(value.Get("finish_reason"))
		}
	})
}

// withoutHistory leaves out the output that an event repeats, where its count
// of tokens says all that is needed. Parsing it would make a reply cost the
// square of its length.
func withoutHistory(data []byte) string {
	at := bytes.LastIndex(data, []byte(`,"meta_info":{`))
	if at < 0 || !bytes.HasPrefix(data, []byte(`{"text":`)) {
		return string(data)
	}
	fromInfo := data[at+len(","):]
	if !bytes.Contains(fromInfo, []byte(`"completion_tokens":`)) {
		return string(data)
	}
	return "{" + string(fromInfo)
}
