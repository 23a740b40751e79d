// Package codec writes the requests and reads the events of each API that
// takes load.
//
// An API is one file with a [Codec], and its line in the list below. chat.go is
// the shortest example. form.go turns a codec's [Layout] into request bodies, with
// messages.go for real prompts. decoder.go reads a reply's events with as little parsing as it can.
package codec

import (
	"net/http"
	"slices"
)

// codecs lists the APIs.
var codecs = []Codec{chat{}, completions{}, generate{}, responses{}, anthropic{}}

// Codec is one API.
type Codec interface {
	// Layout says where the parts of a request go.
	Layout() Layout
	// Decode reads the data of one event or of a whole reply, which it does not keep,
	// and reports whether that was a JSON object.
	Decode(data []byte) (Event, bool)
}

// Layout describes the requests of an API.
type Layout struct {
	Name string // as given to --api
	Path string

	Words Wrapping // of a prompt of words, which need no escaping
	IDs   Wrapping // of a JSON array of token ids; zero if the API takes none
	// Messages appends the fields that hold a real prompt.
	Messages func(dst []byte, messages []Message) []byte

	Model     string // the field that names the model; empty if there is none
	MaxTokens string // the field that limits the output
	// NewerMaxTokens is what to call that field where a server refuses its usual name; empty if it has no other.
	NewerMaxTokens string
	LeastTokens    int // the lowest limit that all of the API's servers take
	// Sampling names the object that holds MaxTokens and ignore_eos. If it is
	// empty, they stand at the top.
	Sampling string
	// Extras are further fields at the top, which a strict server may refuse.
	Extras Fields

	Header    http.Header // that every request needs
	KeyHeader string      // takes the API key too, beside Authorization; empty for none
}

// Wrapping is the JSON around a prompt, from its field's name on.
type Wrapping struct{ Before, After string }

// TakesIDs reports whether a prompt may be token ids.
func (l Layout) TakesIDs() bool { return l.IDs != Wrapping{} }

// All returns every API, the default first.
func All() []Codec { return slices.Clone(codecs) }

// Named finds the API of that name.
func Named(name string) (Codec, bool) {
	for _, c := range codecs {
		if c.Layout().Name == name {
			return c, true
		}
	}
	return nil, false
}
