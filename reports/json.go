package reports

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// WriteJSON writes v as one indented document. An object always has a "warnings" list, empty when
// v has none, so that scripts can loop over it without a check.
func WriteJSON(w io.Writer, v any) error {
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return fmt.Errorf("writing JSON: %w", err)
	}
	document, err := withWarnings(bytes.TrimSpace(compact.Bytes()))
	if err != nil {
		return fmt.Errorf("writing JSON: %w", err)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, document, "", "  "); err != nil {
		return fmt.Errorf("writing JSON: %w", err)
	}
	indented.WriteByte('\n')
	_, err = indented.WriteTo(w)
	return err
}

// withWarnings edits the encoded object in place of decoding it, to keep the order of its keys.
func withWarnings(document []byte) ([]byte, error) {
	if document[0] != '{' {
		return document, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	separator := ""
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		if key == "warnings" {
			if string(value) != "null" {
				return document, nil
			}
			end := int(decoder.InputOffset())
			return fmt.Appendf(nil, "%s[]%s", document[:end-len(value)], document[end:]), nil
		}
		separator = ","
	}
	return fmt.Appendf(nil, `%s%s"warnings":[]}`, document[:len(document)-1], separator), nil
}
