package scenarios

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mailru/easyjson/jlexer"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
)

// traceObject is a Mooncake or Bailian request, or a WEKA session, sub-agent or request.
type traceObject struct {
	offset                          int
	time, input, output, blockSize  traceValue
	chat, parent, session, idsScope traceValue
	blocks                          []uint64
	nested                          bool // it has a list of requests
	requests                        []traceObject
}

// traceValue is a number or a string as written.
type traceValue struct {
	text   string
	offset int
}

// traceJSON reads one file's objects.
type traceJSON struct {
	*traceReader
	objects *textfile.Objects
}

func (r *traceReader) readJSON(objects *textfile.Objects) {
	j := traceJSON{r, objects}
	for objects.Next() {
		lex := &jlexer.Lexer{Data: objects.Bytes()}
		o := j.parse(lex)
		if lex.Consumed(); !lex.Ok() {
			var at *jlexer.LexerError
			if errors.As(lex.Error(), &at) {
				o.offset = at.Offset
			}
			j.problem(o.offset, "this is not valid JSON, or a field has the wrong type")
			continue
		}
		if o.time.text == "" && o.input.text == "" && o.output.text == "" && !o.nested {
			j.problem(0, "the format is not known: a JSON trace has timestamp, input_length and output_length on each line, or is a WEKA session with requests; for a benchmark's results, use spillway import")
			return
		}
		format := j.formatOf(&o)
		if !r.found(format, objects.Line) {
			return
		}
		if format == "weka" {
			j.addSession(&o)
		} else {
			j.addLine(&o)
		}
	}
}

// formatOf tells the two line formats apart by Bailian's chat ids. A copy
// without them can only be named by the scenario.
func (j traceJSON) formatOf(o *traceObject) string {
	switch {
	case o.nested:
		return "weka"
	case j.Format == "bailian" || j.Format == "mooncake":
		return j.Format
	case o.chat.text != "" || o.parent.text != "":
		return "bailian"
	}
	return "mooncake"
}

func (j traceJSON) problem(offset int, format string, args ...any) {
	line, column := j.objects.Place(offset)
	j.problems.Add(line, column, format, args...)
}

func (j traceJSON) parse(lex *jlexer.Lexer) (o traceObject) {
	lex.Delim('{')
	o.offset = lex.GetPos() - 1
	for ; !lex.IsDelim('}'); lex.WantComma() {
		key := strings.ToLower(lex.UnsafeFieldName(false))
		if lex.WantColon(); lex.IsNull() {
			lex.Skip()
			continue
		}
		switch key {
		case "timestamp", "t":
			o.time = traceScalar(lex)
		case "input_length", "in":
			o.input = traceScalar(lex)
		case "output_length", "out":
			o.output = traceScalar(lex)
		case "block_size":
			o.blockSize = traceScalar(lex)
		case "chat_id":
			o.chat = traceScalar(lex)
		case "parent_chat_id":
			o.parent = traceScalar(lex)
		case "session_id":
			o.session = traceScalar(lex)
		case "hash_id_scope":
			o.idsScope = traceScalar(lex)
		case "hash_ids":
			o.blocks = j.ids.read(lex)
		case "requests":
			o.nested = true
			for lex.Delim('['); !lex.IsDelim(']'); lex.WantComma() {
				o.requests = append(o.requests, j.parse(lex))
			}
			lex.Delim(']')
		default:
			lex.SkipRecursive()
		}
	}
	lex.Delim('}')
	return o
}

func traceScalar(lex *jlexer.Lexer) traceValue {
	raw := lex.Raw()
	return traceValue{string(bytes.Trim(raw, `"`)), lex.GetPos() - len(raw)}
}

func (j traceJSON) count(o *traceObject, name string, v traceValue, least int) int {
	n, err := strconv.Atoi(v.text)
	if err != nil {
		n, err = units.ParseCount(v.text)
	}
	switch {
	case v.text == "":
		j.problem(o.offset, "%s is missing, null or NaN", name)
	case err != nil || n < least || n > textfile.MaxTokens:
		j.problem(v.offset, "%s is %.40q; it must be a whole number from %d to %s", name, v.text, least, units.Count(textfile.MaxTokens))
	default:
		return n
	}
	return least
}

func (j traceJSON) moment(o *traceObject, name string, unit time.Duration) time.Duration {
	at, ok := table.Scale(o.time.text, unit)
	switch {
	case o.time.text == "":
		j.problem(o.offset, "%s is missing, null or NaN", name)
	case !ok || at < 0:
		j.problem(o.time.offset, "%s is %.40q; in a %s trace it is a number of %s, from 0 up", name, o.time.text, j.format, unit.String()[1:])
	default:
		return at
	}
	return 0
}

func (j traceJSON) addLine(o *traceObject) {
	unit, session := time.Millisecond, j.session(o.session.text)
	if j.format == "bailian" {
		// A turn names the one before it, and a first turn names -1.
		if unit = time.Second; o.parent.text == "" || o.parent.text == "-1" {
			session = j.session(o.chat.text)
		} else {
			session = j.session(o.parent.text)
			j.sessions[o.chat.text] = session
		}
	}
	j.rows = append(j.rows, traceRow{
		at: j.moment(o, "timestamp", unit), session: session, blocks: o.blocks,
		input: j.count(o, "input_length", o.input, 1), output: j.count(o, "output_length", o.output, 0),
	})
}

func (j traceJSON) addSession(o *traceObject) {
	start := time.Duration(min(float64(j.weka)*float64(j.Stagger), float64(2*table.MaxSpan)))
	j.weka++
	shared := traceRow{at: start, session: j.weka, scope: j.weka}
	if strings.EqualFold(o.idsScope.text, "global") {
		shared.scope = 0
	}
	if o.blockSize.text != "" {
		shared.blockTokens = j.count(o, "block_size", o.blockSize, 1)
	}
	j.addRequests(o.requests, shared)
}

// addRequests flattens sub-agents, whose clocks start when they are launched.
func (j traceJSON) addRequests(requests []traceObject, shared traceRow) {
	for i := range requests {
		o, row := &requests[i], shared
		row.at = min(row.at, math.MaxInt64/2) + j.moment(o, "t", time.Second)
		if o.nested {
			j.addRequests(o.requests, row)
			continue
		}
		row.input, row.output, row.blocks = j.count(o, "in", o.input, 0), j.count(o, "out", o.output, 0), o.blocks
		if row.input > 0 { // a call that failed is logged with no tokens
			j.rows = append(j.rows, row)
		}
	}
}

// blockTokens returns the size of a block for rows that do not give their own.
// Forks of a format change the size, so the usual one yields to one that
// accounts for every row's count of ids.
func (r *traceReader) blockTokens() (int, error) {
	usual := map[string]int{"mooncake": 512, "bailian": 16, "weka": 64}[r.format]
	all := func(size int, fits func(ids, input, size int) bool) *traceRow {
		for i := range r.rows {
			if row := &r.rows[i]; len(row.blocks) > 0 && !fits(len(row.blocks), row.input, cmp.Or(r.BlockTokens, row.blockTokens, size)) {
				return row
			}
		}
		return nil
	}
	exact := func(ids, input, size int) bool { return ids == (input+size-1)/size }
	whole := func(ids, input, size int) bool { return ids == input/size }
	within := func(ids, input, size int) bool { return ids <= (input+size-1)/size }

	size := usual
	if r.BlockTokens == 0 && all(usual, exact) != nil && all(usual, whole) != nil {
		for other := 1; other <= 1<<14; other *= 2 {
			if all(other, exact) == nil || all(usual, within) != nil && all(other, whole) == nil {
				size = other
				break
			}
		}
	}
	if row := all(size, within); row != nil {
		return 0, fmt.Errorf("a request of %d tokens has %d hash ids, too many for blocks of %d tokens; set block_tokens to the trace's block size",
			row.input, len(row.blocks), cmp.Or(r.BlockTokens, row.blockTokens, size))
	}
	for i := 0; r.BlockTokens > 0 && i < len(r.rows); i++ {
		r.rows[i].blockTokens = r.BlockTokens
	}
	return size, nil
}
