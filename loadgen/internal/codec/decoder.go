package codec

import "bytes"

// maxFrameBytes keeps what each open stream remembers small.
const maxFrameBytes = 1 << 10

// Decoder reads the events of one reply.
//
// Most servers send every token of a reply in the same frame: the events differ
// only in their text. The Decoder remembers the frame of the last token that it
// parsed. An event that is this frame around plain text is a token too, and
// costs no parsing and no allocation.
type Decoder struct {
	Codec Codec

	frame    []byte // a token's event with its text cut out
	cut      int    // where the text was; 0 until a frame is known
	reasoned bool   // the text was reasoning
}

// Decode is the Codec's.
func (d *Decoder) Decode(data []byte) (Event, bool) {
	if d.fitsFrame(data) {
		e := Event{Counts: NoCounts(), Reasoned: d.reasoned}
		if !d.reasoned {
			e.Text = data[d.cut:][:len(data)-len(d.frame)]
		}
		return e, true
	}
	e, ok := d.Codec.Decode(data)
	if e.isOnlyAToken() && len(data) <= maxFrameBytes {
		d.frame = append(d.frame[:0], data[:e.text.start]...)
		d.frame = append(d.frame, data[e.text.end:]...)
		d.cut, d.reasoned = e.text.start, e.Reasoned
	}
	return e, ok
}

// isOnlyAToken reports whether e has one piece of text or of reasoning, and says nothing else that matters.
func (e *Event) isOnlyAToken() bool {
	onePiece := e.texts == 1 && e.Reasoned != (len(e.Text) > 0) && !e.Opaque && e.Calls == nil
	ends := e.Finish != "" || e.Last || e.Fault != ""
	return onePiece && !ends && e.Counts == NoCounts() && !e.RunningCount
}

func (d *Decoder) fitsFrame(data []byte) bool {
	textBytes := len(data) - len(d.frame)
	if d.cut == 0 || textBytes <= 0 {
		return false
	}
	return bytes.HasPrefix(data, d.frame[:d.cut]) &&
		bytes.HasSuffix(data, d.frame[d.cut:]) &&
		isPlain(data[d.cut:d.cut+textBytes])
}

// isPlain reports whether text can stand inside a JSON string, and cannot end it.
func isPlain(text []byte) bool {
	for _, b := range text {
		if b == '"' || b == '\\' || b < ' ' {
			return false
		}
	}
	return true
}
